package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewgrpc"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/idempotency"
	"github.com/curfew-go/curfew/internal/testserver"
)

// patient is the timeout of tests in real time, which never wait for it.
const patient = 5 * time.Second

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	testserver.Main(m)
}

func bothWays(t *testing.T, test func(*testing.T, config)) {
	t.Parallel()
	t.Run("memory", func(t *testing.T) {
		t.Parallel()
		test(t, config{timeout: patient})
	})
	t.Run("servers", func(t *testing.T) {
		t.Parallel()
		test(t, config{timeout: patient, postgres: testserver.Postgres(t), redis: testserver.Redis(t)})
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A customer is a plain client of a shop.
type customer struct {
	*testing.T
	visitor
}

// want checks the status of an answer, and that its body has each phrase.
func (c *customer) want(request string, code int, phrases ...string) {
	c.Helper()
	method, path, _ := strings.Cut(request, " ")
	got, body := c.send(c.Context(), method, path)
	must(c.T, c.err)
	if got != code {
		c.Fatalf("%s = %d %s, want %d", request, got, body, code)
	}
	for _, phrase := range phrases {
		if !strings.Contains(body, phrase) {
			c.Fatalf("%s = %s, want it to have %s", request, body, phrase)
		}
	}
}

// onLoopback starts the system as the program does.
func onLoopback(t *testing.T, c config) (*system, *customer) {
	s := &system{config: c}
	t.Cleanup(s.close)
	must(t, s.start(t.Context()))
	return s, &customer{t, visitor{client: http.DefaultClient, url: s.url}}
}

// A model is the shop on a network in memory, which also works in virtual time.
type model struct {
	*shop
	*customer
	storage storage
	replies *curfewtest.Injector // in front of payments
}

func newModel(t *testing.T, c config) model {
	data, err := openStorage(t.Context(), c, t.Cleanup)
	must(t, err)
	network := curfewtest.NewNetwork()
	t.Cleanup(network.Close)
	switches := outages{"pricing": {}, "recommendations": {}, "payments": {}}
	replies := curfewtest.Inject(newPayments(switches["payments"], data.ledger))
	network.Serve("payments", replies)
	network.Serve("recommendations", newRecommendations(switches["recommendations"]))

	listener, err := network.Listen("pricing")
	must(t, err)
	pricing := newPricing(switches["pricing"])
	go pricing.Serve(listener) //nolint:errcheck // It ends with Stop.
	t.Cleanup(pricing.Stop)
	conn, err := grpc.NewClient("passthrough:///pricing", append(curfewgrpc.DialOptions(curfew.Policy{}),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			return network.DialContext(ctx, "tcp", addr)
		}))...)
	must(t, err)
	t.Cleanup(func() { conn.Close() })

	s := newShop(clients{
		pricing:            conn,
		recommendations:    &http.Client{Transport: curfewhttp.NewTransport(network.Transport(), curfew.Policy{})},
		payments:           &http.Client{Transport: idempotency.NewTransport(network.Transport(), curfew.Policy{HonorsKeys: true})},
		recommendationsURL: "http://recommendations",
		paymentsURL:        "http://payments",
	}, c.timeout, data.orders, data.sales)
	network.Serve("shop", switches.around(s.handler()))
	return model{s, &customer{t, visitor{client: &http.Client{Transport: network.Transport()}, url: "http://shop"}}, data, replies}
}

func (m model) startSettling() {
	var settling sync.WaitGroup
	settling.Go(func() { m.settle(m.Context()) })
	m.Cleanup(settling.Wait)
}

// wantCharged checks the sum of all charges.
func wantCharged(t *testing.T, l ledger, want int64) {
	t.Helper()
	var got int64
	switch l := l.(type) {
	case *postgres:
		must(t, l.pool.QueryRow(t.Context(), `SELECT coalesce(sum(cents), 0) FROM shop_charges`).Scan(&got))
	case *memory:
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, cents := range l.charged {
			got += cents
		}
	}
	if got != want {
		t.Errorf("%d cents were charged, want %d", got, want)
	}
}

func TestTourPrintsWhatTheReadmeShows(t *testing.T) {
	readme, err := os.ReadFile("README.md")
	must(t, err)
	varying := regexp.MustCompile(`\b[A-Z2-7]{8}\b|[\d.]+m?s\b|hung|failing`)
	bothWays(t, func(t *testing.T, c config) {
		s, _ := onLoopback(t, c)
		var out strings.Builder
		must(t, tour(t.Context(), &out, s.url, failing))
		if want := "```text\n" + out.String() + "```"; !strings.Contains(varying.ReplaceAllString(string(readme), "_"), varying.ReplaceAllString(want, "_")) {
			t.Errorf("README.md lacks:\n%s", want)
		}
	})
}

func TestHungServiceCostsNineTenthsOfTheDeadline(t *testing.T) {
	for _, c := range []struct {
		service, request string
		code             int
		phrase           string
	}{
		{"recommendations", "GET /products/kettle", 200, `"missing":["related"]`},
		{"pricing", "GET /products/kettle", 200, `"cents":2500,"priceAge":"1m0.9s"`},
		{"payments", "PUT /orders/1?item=kettle", 202, `"payment":"pending"`},
	} {
		t.Run(c.service, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := newModel(t, config{timeout: time.Second})
				m.want("GET /products/kettle", 200)
				m.want("PUT /services/"+c.service+"/hung", 200)
				time.Sleep(time.Minute)
				start := time.Now()
				m.want(c.request, c.code, c.phrase)
				if took := time.Since(start); took > 900*time.Millisecond {
					t.Errorf("took %v", took)
				}
				if n := m.pages.Stats().Degraded + m.prices.Stats().Degraded + m.checkout.Stats().Degraded; n != 1 {
					t.Errorf("%d answers were counted as degraded", n)
				}
			})
		})
	}
}

func TestStalePriceHasLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel(t, config{timeout: time.Second})
		m.want("GET /products/kettle", 200)
		m.want("PUT /services/pricing/failing", 200)
		m.want("GET /products/teapot", 502)
		m.want("PUT /orders/1?item=kettle", 502)
		time.Sleep(maxPriceAge)
		m.want("GET /products/kettle", 502)
	})
}

func TestOrders(t *testing.T) {
	bothWays(t, func(t *testing.T, c config) {
		m := newModel(t, c)
		var repeats sync.WaitGroup
		for range 8 {
			repeats.Go(func() {
				var o order
				_, body, err := send(t.Context(), m.client, http.MethodPut, m.url+"/orders/1?item=kettle")
				if err != nil || json.Unmarshal([]byte(body), &o) != nil || o.Cents != 2500 {
					t.Errorf("got %s, %v", body, err)
				}
			})
		}
		repeats.Wait()
		m.want("PUT /orders/1?item=kettle", 200, `"payment":"paid"`)
		m.want("PUT /orders/1?item=teapot", 409)
		m.want("PUT /orders/2?item=samovar", 402, `"payment":"declined"`)
		m.want("PUT /orders/3?item=anvil", 404)
		m.want("GET /orders/3", 404)
		m.want("GET /products/anvil", 404)
		for _, request := range []string{"PUT /orders/4", "GET /orders/%00", "GET /products/%ff"} {
			m.want(request, 400)
		}
		m.want("GET /products/kettle", 200, `"sold":1`)
		wantCharged(t, m.storage.ledger, 2500)
	})
}

func TestOrderWhoseRepliesAreLostIsChargedOnce(t *testing.T) {
	bothWays(t, func(t *testing.T, c config) {
		m := newModel(t, c)
		m.replies.Set(curfewtest.Reset())
		m.want("PUT /orders/1?item=kettle", 202)
		m.want("GET /orders/1", 200, `"payment":"pending"`)
		wantCharged(t, m.storage.ledger, 2500)

		m.replies.Set()
		m.startSettling()
		m.awaitPayment(t.Context(), "/orders/1")
		m.want("GET /orders/1", 200, `"payment":"paid"`)
		wantCharged(t, m.storage.ledger, 2500)
	})
}

func TestOrderIsNotChargedOnceItsKeyMayBeForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel(t, config{timeout: time.Second})
		m.replies.Set(curfewtest.Reset())
		m.want("PUT /orders/1?item=kettle", 202)
		m.replies.Set()
		time.Sleep(keyRetention + time.Minute)
		m.startSettling()
		time.Sleep(time.Minute)
		m.want("PUT /orders/1?item=kettle", 202)
		wantCharged(t, m.storage.ledger, 2500)
	})
}

func TestPendingOrdersSurviveARestart(t *testing.T) {
	t.Parallel()
	c := config{timeout: patient, postgres: testserver.Postgres(t)}
	first, before := onLoopback(t, c)
	before.want("PUT /services/payments/failing", 200)
	before.want("PUT /orders/1?item=kettle", 202)
	before.want("PUT /orders/2?item=samovar", 202)
	first.close()

	_, after := onLoopback(t, c)
	after.awaitPayment(t.Context(), "/orders/1")
	after.awaitPayment(t.Context(), "/orders/2")
	after.want("GET /orders/1", 200, `"payment":"paid"`)
	after.want("GET /orders/2", 200, `"payment":"declined"`)
}

func TestStorageOutages(t *testing.T) {
	t.Parallel()
	database, cache := testserver.NewProxy(t, testserver.Postgres(t)), testserver.NewProxy(t, testserver.Redis(t))
	m := newModel(t, config{timeout: patient, postgres: database.URL(), redis: cache.URL()})

	database.Always(testserver.Reset, "INSERT INTO shop_orders")
	m.want("PUT /orders/1?item=kettle", 502) // neither accepted nor charged, since it was not stored
	database.Heal()
	wantCharged(t, m.storage.ledger, 0)

	cache.Down()
	m.want("GET /products/kettle", 200, `"missing":["sold"]`)
	m.want("PUT /orders/1?item=kettle", 200, `"payment":"paid"`)
}
