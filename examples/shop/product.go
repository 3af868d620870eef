package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewgrpc"
)

// A page says in what way it is less than it should be.
type page struct {
	Item     string   `json:"item"`
	Cents    int64    `json:"cents"`
	PriceAge string   `json:"priceAge,omitempty"` // set if the price is stale
	Related  []string `json:"related,omitempty"`
	Sold     int64    `json:"sold,omitempty"`
	Missing  []string `json:"missing,omitempty"`
}

// getProduct needs a price, if only an old one. It can do without the rest.
func (s *shop) getProduct(w http.ResponseWriter, r *http.Request) {
	p := page{Item: r.PathValue("item")}
	if !checkNames(w, p.Item) {
		return
	}
	var price curfew.Answer[int64]
	got, err := curfew.Gather(r.Context(), curfew.GatherOptions{Degradation: s.pages},
		curfew.Required("price", &price, with(p.Item, s.prices.Get)),
		curfew.Optional("related", &p.Related, with(p.Item, s.related)),
		curfew.Optional("sold", &p.Sold, with(p.Item, s.sales.count)),
	)
	if err != nil {
		writeError(w, r, err)
		return
	}
	p.Cents = price.Value
	if price.Degraded {
		p.PriceAge = price.Age.Round(time.Millisecond).String()
	}
	for _, part := range got.Missing {
		p.Missing = append(p.Missing, part.Name)
	}
	writeJSON(w, http.StatusOK, p)
}

// with gives fn its argument.
func with[A, T any](arg A, fn func(context.Context, A) (T, error)) func(context.Context) (T, error) {
	return func(ctx context.Context) (T, error) { return fn(ctx, arg) }
}

// quote asks for the current price, in cents.
func (c clients) quote(ctx context.Context, item string) (int64, error) {
	var cents wrapperspb.Int64Value
	err := c.pricing.Invoke(ctx, quoteMethod, wrapperspb.String(item), &cents, curfewgrpc.Idempotent())
	return cents.GetValue(), err
}

func (c clients) related(ctx context.Context, item string) (items []string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.recommendationsURL+"?item="+url.QueryEscape(item), nil)
	if err != nil {
		return nil, err
	}
	resp, err := c.recommendations.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("recommendations answered %s", resp.Status)
	}
	err = json.NewDecoder(resp.Body).Decode(&items)
	return items, err
}
