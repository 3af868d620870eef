package curfew_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/curfew-go/curfew"
)

func ExampleGather() {
	ctx := context.Background()
	fetchTitle := func(context.Context) (string, error) { return "Kettle", nil }
	fetchRelated := func(context.Context) ([]string, error) { return nil, errors.New("index offline") }

	var (
		title   string
		related []string
	)
	got, err := curfew.Gather(ctx, curfew.GatherOptions{Timeout: 2 * time.Second},
		curfew.Required("title", &title, fetchTitle),
		curfew.Optional("related", &related, fetchRelated),
	)
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(title, related)
	for _, part := range got.Missing {
		fmt.Printf("without %s: %v\n", part.Name, part.Err)
	}
	// Output:
	// Kettle []
	// without related: index offline
}

func ExampleGather_counted() {
	ctx := context.Background()
	fetchReviews := func(context.Context) (int, error) { return 0, errors.New("reviews offline") }
	reviews := -1

	pages := curfew.NewDegradation("product page", curfew.DegradationOptions{})

	got, err := curfew.Gather(ctx, curfew.GatherOptions{Degradation: pages},
		curfew.Optional("reviews", &reviews, fetchReviews),
	)
	fmt.Println(reviews, got.Err("reviews"), err)
	fmt.Printf("%+v\n", pages.Stats())
	// Output:
	// -1 reviews offline <nil>
	// {Name:product page Full:0 Degraded:1 Failed:0}
}

func ExampleGather_quorum() {
	ctx := context.Background()
	replicas := []string{"a", "b", "c"}
	readVersion := func(ctx context.Context, replica string) (int, error) {
		if replica == "b" {
			return hang(ctx)
		}
		return 7, nil
	}

	versions := make([]int, len(replicas))
	parts := make([]curfew.Part, len(replicas))
	for i, replica := range replicas {
		parts[i] = curfew.Optional(replica, &versions[i], func(ctx context.Context) (int, error) {
			return readVersion(ctx, replica)
		})
	}
	got, err := curfew.Gather(ctx, curfew.GatherOptions{Quorum: 2}, parts...)
	fmt.Println(versions, got.Arrived, err)
	// Output: [7 0 7] 2 <nil>
}

func ExampleFallback() {
	ctx := context.Background()
	carrier := curfew.NewDependency("carrier", curfew.Policy{})
	carrier.ForceOpen()
	askCarrier := func(context.Context) (int, error) { return 2, nil }

	delivery := curfew.NewDegradation("delivery estimate", curfew.DegradationOptions{})

	days, err := curfew.Fallback(ctx, delivery,
		func(ctx context.Context) (int, error) { return curfew.DoIdempotent(ctx, carrier, askCarrier) },
		func(context.Context, error) (int, error) { return 5, nil },
	)
	fmt.Println(days.Value, days.Degraded, err)
	// Output: 5 true <nil>
}

func ExampleLastGood() {
	ctx := context.Background()
	pricing := curfew.NewDependency("pricing", curfew.Policy{})
	quote := func(context.Context, string, string) (int, error) { return 2500, nil }

	type priceKey struct{ customer, item string }
	prices := curfew.NewLastGood("prices", curfew.LastGoodOptions{MaxAge: 10 * time.Minute},
		func(ctx context.Context, key priceKey) (int, error) {
			return curfew.DoIdempotent(ctx, pricing, func(ctx context.Context) (int, error) {
				return quote(ctx, key.customer, key.item)
			})
		})

	price, err := prices.Get(ctx, priceKey{customer: "c1", item: "kettle"})
	fmt.Println(price.Value, price.Degraded, err)

	pricing.ForceOpen()
	price, err = prices.Get(ctx, priceKey{customer: "c1", item: "kettle"})
	fmt.Println(price.Value, price.Degraded, err)
	// Output:
	// 2500 false <nil>
	// 2500 true <nil>
}
