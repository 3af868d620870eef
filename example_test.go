package curfew_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/curfew-go/curfew"
)

func ExampleDoIdempotent() {
	ctx, tries := context.Background(), 0
	countStock := func(context.Context) (int, error) {
		if tries++; tries == 1 {
			return 0, errors.New("connection reset")
		}
		return 7, nil
	}

	stock := curfew.NewDependency("stock", curfew.Policy{Timeout: 2 * time.Second})
	count, err := curfew.DoIdempotent(ctx, stock, countStock)

	fmt.Println(count, err, "after", stock.Stats().Attempts, "attempts")
	// Output: 7 <nil> after 2 attempts
}

func ExampleDo() {
	ctx := context.Background()
	charge := func(context.Context) (string, error) { return "", errors.New("connection reset") }
	payments := curfew.NewDependency("payments", curfew.Policy{})

	receipt, err := curfew.Do(ctx, payments, charge)
	switch failure, ok := errors.AsType[*curfew.Error](err); {
	case err == nil:
		fmt.Println("paid:", receipt)
	case ok && failure.MayHaveRun:
		fmt.Println("ask the bank before charging again")
	default:
		fmt.Println("not paid:", err)
	}
	// Output: ask the bank before charging again
}

func ExamplePolicy_classify() {
	errSoldOut := errors.New("sold out")

	stock := curfew.NewDependency("stock", curfew.Policy{
		Classify: func(err error) curfew.Outcome {
			if errors.Is(err, errSoldOut) {
				return curfew.OutcomeAnswered
			}
			return 0 // the usual rules
		},
	})

	_, err := curfew.DoIdempotent(context.Background(), stock, func(context.Context) (int, error) { return 0, errSoldOut })
	fmt.Println(err, "after", stock.Stats().Attempts, "attempt")
	// Output: sold out after 1 attempt
}

// The hop next to a failure retries, unless its retries are off.
func ExampleRetry_onlyAtTheTop() {
	top := curfew.NewDependency("shop", curfew.Policy{Timeout: 2 * time.Second})
	below := curfew.NewDependency("stock", curfew.Policy{Retry: curfew.Retry{Off: true}})

	_, _ = curfew.DoIdempotent(context.Background(), top, func(ctx context.Context) (int, error) {
		return curfew.DoIdempotent(ctx, below, func(context.Context) (int, error) { return 0, errors.New("down") })
	})
	fmt.Println("retries at the top:", top.Stats().Retries, "and below:", below.Stats().Retries)
	// Output: retries at the top: 2 and below: 0
}

func ExampleNeed() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()

	if err := curfew.Need(ctx, 3*time.Second); err != nil {
		fmt.Println("no time for the report")
	}
	// Output: no time for the report
}

func ExampleDetach() {
	ctx, hangUp := context.WithCancel(context.Background())
	hangUp()
	writeAuditLog := func(ctx context.Context) { fmt.Println("interrupted:", ctx.Err() != nil) }

	ctx, cancel := curfew.Detach(ctx, 5*time.Second)
	defer cancel()
	writeAuditLog(ctx)
	// Output: interrupted: false
}

func ExampleDependency_ForceOpen() {
	stock := curfew.NewDependency("stock", curfew.Policy{})
	stock.ForceOpen()

	_, err := curfew.Do(context.Background(), stock, func(context.Context) (int, error) { return 7, nil })
	fmt.Println(err)
	// Output: curfew: call to stock was refused by the open breaker (Dependency.ForceOpen); it did not run
}

func ExampleDependency_SetReplicas() {
	ctx := context.Background()
	read := func(_ context.Context, address string) (string, error) {
		if address == "10.0.0.1:7000" {
			return "", curfew.NotRun(errors.New("connection refused"))
		}
		return "read from " + address, nil
	}

	index := curfew.NewDependency("index", curfew.Policy{Hedge: &curfew.Hedge{}})
	if err := index.SetReplicas(curfew.Replicas{Addresses: []string{"10.0.0.1:7000", "10.0.0.2:7000"}}); err != nil {
		log.Fatal(err)
	}
	page, err := curfew.DoIdempotent(ctx, index, func(ctx context.Context) (string, error) {
		return read(ctx, curfew.Replica(ctx))
	})

	fmt.Println(page, err)
	// Output: read from 10.0.0.2:7000 <nil>
}

// A Gate also serves what is not a network server, such as a queue's consumer.
func ExampleGate() {
	type message struct {
		topic   string
		expires time.Time
	}
	process := func(context.Context, message) error { return nil }

	gate := curfew.NewGate(curfew.Admission{})
	consume := func(ctx context.Context, m message) (err error) {
		ticket, err := gate.Admit(ctx, curfew.Request{Kind: m.topic, Timeout: time.Until(m.expires), HasTimeout: true})
		if err != nil {
			return err // it did not run
		}
		defer func() { ticket.End(err == nil) }()
		return process(ticket.Context(), m)
	}

	fmt.Println(consume(context.Background(), message{"orders", time.Now().Add(time.Minute)}))
	fmt.Println(consume(context.Background(), message{"orders", time.Now().Add(-time.Minute)}))
	// Output:
	// <nil>
	// curfew: work was refused for lack of time (the caller's deadline: expired); it did not run
}
