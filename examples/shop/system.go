package main

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewgrpc"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/idempotency"
)

const anyLoopbackPort = "127.0.0.1:0"

// A system is the shop and the services that it calls, each on its own port.
type system struct {
	config
	url     string // the shop's
	closers []func()
}

// start opens the storage and starts every service. Even after an error, close
// ends what it has begun.
func (s *system) start(ctx context.Context) error {
	data, err := openStorage(ctx, s.config, s.atClose)
	if err != nil {
		return err
	}
	switches := outages{"pricing": {}, "recommendations": {}, "payments": {}}

	c := clients{
		recommendations: curfewhttp.NewClient(curfew.Policy{}),
		payments:        idempotency.NewClient(curfew.Policy{HonorsKeys: true}),
	}
	if c.recommendationsURL, err = s.serveHTTP(anyLoopbackPort, newRecommendations(switches["recommendations"])); err != nil {
		return err
	}
	if c.paymentsURL, err = s.serveHTTP(anyLoopbackPort, newPayments(switches["payments"], data.ledger)); err != nil {
		return err
	}
	if c.pricing, err = s.serveGRPC(newPricing(switches["pricing"])); err != nil {
		return err
	}
	shop := newShop(c, s.timeout, data.orders, data.sales)

	ctx, cancel := context.WithCancel(ctx)
	var settling sync.WaitGroup
	settling.Go(func() { shop.settle(ctx) })
	s.atClose(func() { cancel(); settling.Wait() })

	s.url, err = s.serveHTTP(cmp.Or(s.listen, anyLoopbackPort), switches.around(shop.handler()))
	return err
}

// serveHTTP returns the URL at which it serves h.
func (s *system) serveHTTP(addr string, h http.Handler) (string, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: h, ReadHeaderTimeout: 5 * time.Second}
	go server.Serve(listener) //nolint:errcheck // It ends with Close.
	s.atClose(func() { _ = server.Close() })
	return "http://" + listener.Addr().String(), nil
}

// serveGRPC returns a connection to server.
func (s *system) serveGRPC(server *grpc.Server) (*grpc.ClientConn, error) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return nil, err
	}
	go server.Serve(listener) //nolint:errcheck // It ends with Stop.
	s.atClose(server.Stop)

	plain := grpc.WithTransportCredentials(insecure.NewCredentials())
	conn, err := grpc.NewClient(listener.Addr().String(), append(curfewgrpc.DialOptions(curfew.Policy{}), plain)...)
	if err == nil {
		s.atClose(func() { _ = conn.Close() })
	}
	return conn, err
}

func (s *system) atClose(f func()) { s.closers = append(s.closers, f) }

func (s *system) close() {
	for _, f := range slices.Backward(s.closers) {
		f()
	}
	s.closers = nil
}
