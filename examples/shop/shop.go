package main

import (
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
)

// maxPriceAge is the age beyond which a price is worse than an error.
const maxPriceAge = 10 * time.Minute

// A shop shows products and takes orders.
type shop struct {
	clients
	timeout time.Duration // for a request
	orders  orderStore
	sales   counter

	prices   *curfew.LastGood[string, int64]
	pages    *curfew.Degradation
	checkout *curfew.Degradation
}

// clients reach the services of other teams.
type clients struct {
	pricing *grpc.ClientConn

	recommendations, payments       *http.Client
	recommendationsURL, paymentsURL string
}

func newShop(c clients, timeout time.Duration, orders orderStore, sales counter) *shop {
	s := &shop{
		clients:  c,
		timeout:  timeout,
		orders:   orders,
		sales:    sales,
		pages:    curfew.NewDegradation("product page", curfew.DegradationOptions{}),
		checkout: curfew.NewDegradation("checkout", curfew.DegradationOptions{}),
	}
	s.prices = curfew.NewLastGood("prices", curfew.LastGoodOptions{MaxAge: maxPriceAge}, s.quote)
	return s
}

// handler answers each request within the timeout. Every call inherits that
// deadline, so none has a timeout of its own.
func (s *shop) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /products/{item}", s.getProduct)
	mux.HandleFunc("PUT /orders/{id}", s.putOrder)
	mux.HandleFunc("GET /orders/{id}", s.getOrder)
	return curfewhttp.Handler(mux, curfew.Admission{Timeout: s.timeout})
}

var validName = regexp.MustCompile(`^[\w-]{1,64}$`)

// checkNames answers 400 unless each name fits an item or an order's ID.
func checkNames(w http.ResponseWriter, names ...string) bool {
	for _, name := range names {
		if !validName.MatchString(name) {
			http.Error(w, "an item or an ID is 1 to 64 letters, digits, _ or -", http.StatusBadRequest)
			return false
		}
	}
	return true
}

func writeJSON(w http.ResponseWriter, code int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(v) // it fails only if the caller has left
}

func writeError(w http.ResponseWriter, r *http.Request, err error) {
	if status.Code(err) == codes.NotFound || errors.Is(err, errNoOrder) {
		http.NotFound(w, r)
		return
	}
	curfewhttp.WriteError(w, r, err)
}
