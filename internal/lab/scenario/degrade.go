package scenario

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/internal/lab"
)

func degrade() lab.Scenario {
	losing := func(name string, fault curfewtest.Fault) lab.Case {
		return lab.Case{Name: name, Run: func(w *lab.World) []lab.Figure { return runDegrade(w, fault) }}
	}
	return lab.Scenario{
		Name:    "degrade",
		Summary: "One lost dependency need not lose the page or the order",
		System:  "A shop loses recommendations, prices and payments in turn, for 3 s each. Its callers wait 1 s.",
		Without: "Every page or order that needs the lost dependency is a 500.",
		With:    "Gather gives a partial page, LastGood a price with its age, and Fallback stores the payment for later.",
		Needs:   lab.Room,
		Cases: []lab.Case{
			losing("each fails fast", curfewtest.Fail(http.StatusInternalServerError)),
			losing("each hangs", curfewtest.Hang()),
		},
	}
}

func runDegrade(w *lab.World, fault curfewtest.Fault) []lab.Figure {
	const latency, outage, gap = 20 * ms, 3 * time.Second, 2 * time.Second
	start := time.Now()
	noRecommendations := lab.Span{To: gap}.Then(outage)
	noPrices := noRecommendations.Then(gap).Then(outage)
	noPayments := noPrices.Then(gap).Then(outage)
	whole := lab.Span{To: noPayments.To + gap}

	backend := func(name string, lost lab.Span, h http.HandlerFunc) string {
		healthy, faulty := curfewtest.Inject(h, curfewtest.Latency(latency)), curfewtest.Inject(h, fault)
		return w.Serve(name, curfew.Admission{}, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if at := time.Since(start); at >= lost.From && at < lost.To {
				faulty.ServeHTTP(rw, r)
			} else {
				healthy.ServeHTTP(rw, r)
			}
		})).URL
	}
	var charged sync.Map
	s := &degradingShop{
		client:          w.Client(curfew.Policy{}, lab.Timeout(deadline/2)),
		recommendations: backend("recommendations", noRecommendations, func(rw http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(rw, "toaster") }),
		// A price is the time at which it was quoted, so that a caller can check its age.
		prices:   backend("prices", noPrices, func(rw http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(rw, time.Since(start)) }),
		payments: backend("payments", noPayments, func(_ http.ResponseWriter, r *http.Request) { charged.Store(r.URL.RawQuery, true) }),
	}
	shop := w.Serve("shop", curfew.Admission{}, s.handler(w.Protected()))

	// A caller counts only an answer that tells the truth about itself.
	var partial, stale, pending, untrue atomic.Int64
	page, order, caller := shop.URL+"page", shop.URL+"order", w.Client(curfew.Policy{})
	calls := lab.Send(w.Context(), start, w.Plan(
		lab.Traffic{URL: page, During: whole, Rate: 100, Deadline: lab.Fixed(deadline)},
		lab.Traffic{URL: order, During: whole, Rate: 50, Deadline: lab.Fixed(deadline)},
	), func(ctx context.Context, r lab.Request) bool {
		id, sent := strconv.Itoa(r.ID), time.Since(start)
		var a shopAnswer
		if body, err := postFor(ctx, caller, r.URL+"?"+id); err != nil || json.Unmarshal(body, &a) != nil {
			return false
		}
		var honest bool
		switch {
		case r.URL == page:
			quoted, err := time.ParseDuration(a.Price)
			honest = err == nil && (quoted+a.PriceAge+latency >= sent) && (a.Recommended == "") == a.Partial
		case a.Pending:
			_, honest = s.pending.Load(id)
		default:
			_, honest = charged.Load(id)
		}
		for counter, applies := range map[*atomic.Int64]bool{&partial: a.Partial, &stale: a.PriceAge > 0, &pending: a.Pending, &untrue: !honest} {
			if applies {
				counter.Add(1)
			}
		}
		return honest
	})

	w.Chart(calls, shop.Load, lab.Span{From: noRecommendations.From, To: noPayments.To})
	return []lab.Figure{
		lab.Percent("no recommendations: pages served", calls.To(page).Begun(noRecommendations).Success()).AtLeast(100),
		lab.Percent("no prices: pages served", calls.To(page).Begun(noPrices).Success()).AtLeast(100),
		lab.Percent("no payments: orders accepted", calls.To(order).Begun(noPayments).Success()).AtLeast(100),
		lab.Count("pages marked as partial", int(partial.Load())).AtLeast(1),
		lab.Count("prices marked with their age", int(stale.Load())).AtLeast(1),
		lab.Count("payments stored for later", int(pending.Load())).AtLeast(1),
		lab.Count("lesser answers unmarked or unstored", int(untrue.Load())).Exactly(0),
		lab.Millis("slowest answer", calls.Answered().Took(1)).AtMost(lab.Ms(deadline)),
	}
}

// A shopAnswer is a page or the receipt of an order.
type shopAnswer struct {
	Recommended string
	Partial     bool
	Price       string
	PriceAge    time.Duration
	Pending     bool
}

type degradingShop struct {
	client                            *http.Client
	recommendations, prices, payments string   // URLs
	pending                           sync.Map // of the orders whose payment is to be checked
}

func (s *degradingShop) handler(degrades bool) http.Handler {
	page, order := s.wholePage, s.paidOrder
	if degrades {
		page, order = s.degradingPage(), s.degradingOrder()
	}
	mux := http.NewServeMux()
	for path, answer := range map[string]shopRoute{"/page": page, "/order": order} {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			if a, err := answer(r.Context(), r.URL.RawQuery); err != nil {
				w.WriteHeader(http.StatusInternalServerError)
			} else {
				_ = json.NewEncoder(w).Encode(a)
			}
		})
	}
	return mux
}

type shopRoute = func(ctx context.Context, id string) (shopAnswer, error)

func (s *degradingShop) wholePage(ctx context.Context, _ string) (a shopAnswer, err error) {
	if a.Price, err = s.get(ctx, s.prices); err == nil {
		a.Recommended, err = s.get(ctx, s.recommendations)
	}
	return a, err
}

func (s *degradingShop) degradingPage() shopRoute {
	prices := curfew.NewLastGood("prices", curfew.LastGoodOptions{}, s.get)
	return func(ctx context.Context, _ string) (a shopAnswer, err error) {
		var price curfew.Answer[string]
		got, err := curfew.Gather(ctx, curfew.GatherOptions{},
			curfew.Required("price", &price, func(ctx context.Context) (curfew.Answer[string], error) { return prices.Get(ctx, s.prices) }),
			curfew.Optional("recommendations", &a.Recommended, func(ctx context.Context) (string, error) { return s.get(ctx, s.recommendations) }),
		)
		a.Price, a.PriceAge, a.Partial = price.Value, price.Age, len(got.Missing) > 0
		return a, err
	}
}

func (s *degradingShop) paidOrder(ctx context.Context, id string) (shopAnswer, error) {
	_, err := postFor(ctx, s.client, s.payments+"?"+id)
	return shopAnswer{}, err
}

func (s *degradingShop) degradingOrder() shopRoute {
	later := curfew.NewDegradation("payment", curfew.DegradationOptions{})
	return func(ctx context.Context, id string) (shopAnswer, error) {
		a, err := curfew.Fallback(ctx, later,
			func(ctx context.Context) (shopAnswer, error) { return s.paidOrder(ctx, id) },
			func(context.Context, error) (shopAnswer, error) {
				s.pending.Store(id, true)
				return shopAnswer{Pending: true}, nil
			})
		return a.Value, err
	}
}

var errNoAnswer = errors.New("no successful answer")

func (s *degradingShop) get(ctx context.Context, url string) (string, error) {
	reply := lab.Get(ctx, s.client, url)
	if !reply.OK() {
		return "", errors.Join(errNoAnswer, reply.Err)
	}
	return reply.Body, nil
}

// postFor returns the body of a successful answer to a POST, which is never repeated.
func postFor(ctx context.Context, client *http.Client, url string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, errNoAnswer
	}
	return io.ReadAll(resp.Body)
}
