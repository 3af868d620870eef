package lab

import (
	"context"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
)

// ReplicatedURL is the URL under which [World.Balance] reaches its replicas.
const ReplicatedURL = "http://" + replicatedHost + "/"

const replicatedHost = "replicated"

// Balance makes client send its requests for [ReplicatedURL] to the named
// services: by its protection if that can, and otherwise in turn.
func (w *World) Balance(client *http.Client, names ...string) *http.Client {
	type balancer interface {
		SetReplicas(string, curfew.Replicas) error
	}
	if b, ok := client.Transport.(balancer); ok {
		w.fail(b.SetReplicas(replicatedHost, curfew.Replicas{Addresses: names}))
		return client
	}
	var turn atomic.Uint64
	return &http.Client{Transport: roundTripperFunc(func(r *http.Request) (*http.Response, error) {
		return client.Transport.RoundTrip(addressedTo(r.Context(), r, names[turn.Add(1)%uint64(len(names))]))
	})}
}

func addressedTo(ctx context.Context, r *http.Request, name string) *http.Request {
	r = r.Clone(ctx)
	r.URL.Host = name
	return r
}

// AskAll is the habit of sending each request to all the named services, and
// taking the first answer. It is for requests and answers that have no body.
func AskAll(names ...string) Habit {
	type answer struct {
		resp *http.Response
		err  error
	}
	return func(next http.RoundTripper) http.RoundTripper {
		return roundTripperFunc(func(r *http.Request) (*http.Response, error) {
			answers := make(chan answer, len(names))
			for _, name := range names {
				go func() {
					resp, err := next.RoundTrip(addressedTo(context.WithoutCancel(r.Context()), r, name))
					answers <- answer{resp, err}
				}()
			}
			first := <-answers
			return first.resp, first.err
		})
	}
}

// DistantPool is like [World.Pool], with a round trip of the given length in
// virtual time, where there would otherwise be none.
func (w *World) DistantPool(roundTrip time.Duration) *http.Transport {
	pool := w.Pool()
	if dial := pool.DialContext; w.clock == Virtual {
		pool.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return &distantConn{conn, roundTrip / 2}, nil
		}
	}
	return pool
}

type distantConn struct {
	net.Conn
	oneWay time.Duration
}

func (c *distantConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		time.Sleep(c.oneWay)
	}
	return n, err
}

func (c *distantConn) Write(p []byte) (int, error) {
	time.Sleep(c.oneWay)
	return c.Conn.Write(p)
}

func (c *distantConn) Close() error {
	time.AfterFunc(c.oneWay, func() { _ = c.Conn.Close() })
	return nil
}

// ShortcutTo returns a client of the given services. In virtual time it calls
// their handlers with no HTTP in between, which a scenario of hundreds of
// thousands of calls cannot afford.
func (w *World) ShortcutTo(services []*Service, p curfew.Policy) *http.Client {
	if w.clock == Real {
		return w.Client(p)
	}
	byURL := make(map[string]*Service, len(services))
	for _, s := range services {
		byURL[s.URL] = s
	}
	var transport http.RoundTripper = roundTripperFunc(func(r *http.Request) (*http.Response, error) {
		recorder := httptest.NewRecorder()
		byURL[urlOf(r.URL.Host)].ServeHTTP(recorder, r)
		if err := r.Context().Err(); err != nil {
			return nil, err
		}
		return &http.Response{StatusCode: recorder.Code, Header: recorder.Header(), Body: http.NoBody, Request: r}, nil
	})
	if w.Protected() {
		p.Logger = silent
		transport = w.protection.Transport(transport, p)
	}
	return &http.Client{Transport: transport}
}

// Latency delays each attempt of a planned request by a draw of its own, unlike
// [WorkOf], which is the same for all of them.
func (w *World) Latency(d Distribution) curfewtest.Fault {
	seed := w.Seed()
	return curfewtest.LatencyFunc(func(r *http.Request) time.Duration {
		attempt, _ := strconv.Atoi(r.Header.Get("Curfew-Attempt")) // zero for the first
		return d(rand.New(rand.NewPCG(seed+uint64(attempt), uint64(IDOf(r)))))
	})
}
