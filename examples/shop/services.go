package main

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewgrpc"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/idempotency"
)

// This file stands in for the services of other teams.

const (
	quoteMethod  = "/shop.Pricing/Quote"
	keyRetention = 24 * time.Hour // how long payments remembers a key
	cardLimit    = 50_000         // cents
)

var catalog = map[string]int64{"kettle": 2500, "teapot": 1800, "samovar": 89_900}

// newPricing registers its method by hand, where a real service would use the
// code that protoc generates.
func newPricing(o *outage) *grpc.Server {
	quote := func(ctx context.Context, request any) (any, error) {
		if o.strikes(ctx) {
			return nil, status.Error(codes.Unavailable, "out of order")
		}
		cents, ok := catalog[request.(*wrapperspb.StringValue).GetValue()]
		if !ok {
			return nil, status.Error(codes.NotFound, "no such item")
		}
		return wrapperspb.Int64(cents), nil
	}
	handler := func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		item := new(wrapperspb.StringValue)
		if err := decode(item); err != nil {
			return nil, err
		}
		return intercept(ctx, item, &grpc.UnaryServerInfo{FullMethod: quoteMethod}, quote)
	}

	server := grpc.NewServer(curfewgrpc.ServerOptions(curfew.Admission{})...)
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "shop.Pricing",
		Methods:     []grpc.MethodDesc{{MethodName: "Quote", Handler: handler}},
	}, nil)
	return server
}

func newRecommendations(o *outage) http.Handler {
	others := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		items := slices.Sorted(maps.Keys(catalog))
		writeJSON(w, http.StatusOK, slices.DeleteFunc(items, func(item string) bool { return item == r.FormValue("item") }))
	})
	return curfewhttp.Handler(o.wrap(others), curfew.Admission{})
}

// newPayments books every charge that reaches it. The guard keeps duplicates away.
func newPayments(o *outage, l ledger) http.Handler {
	charge := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cents, err := strconv.ParseInt(r.FormValue("cents"), 10, 64)
		if err != nil || cents <= 0 || cents > cardLimit {
			w.WriteHeader(http.StatusPaymentRequired)
			return
		}
		if err := l.book(r.Context(), r.FormValue("order"), cents); err != nil {
			curfewhttp.WriteError(w, r, err)
			return
		}
		w.WriteHeader(http.StatusCreated)
	})
	guard := idempotency.New(l.keys(), idempotency.Options{Retention: keyRetention})
	return curfewhttp.Handler(o.wrap(guard.Handler(charge, idempotency.HandlerOptions{Required: true})), curfew.Admission{})
}
