package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/idempotency"
)

// The states of an order's payment.
const (
	pending  = "pending"
	paid     = "paid"
	declined = "declined"
)

type order struct {
	ID      string    `json:"id"`
	Item    string    `json:"item"`
	Cents   int64     `json:"cents"`
	Payment string    `json:"payment"`
	Placed  time.Time `json:"-"`
}

// putOrder takes an order whose ID the customer has chosen, so that a repeat
// finds the first one.
func (s *shop) putOrder(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	wanted := order{ID: r.PathValue("id"), Item: r.FormValue("item"), Payment: pending, Placed: time.Now()}
	if !checkNames(w, wanted.ID, wanted.Item) {
		return
	}
	o, err := s.orders.get(ctx, wanted.ID)
	if errors.Is(err, errNoOrder) {
		o, err = s.place(ctx, wanted)
	}
	switch {
	case err != nil:
		writeError(w, r, err)
	case o.Item != wanted.Item:
		http.Error(w, "this ID belongs to an order for another item", http.StatusConflict)
	case o.Payment == pending:
		writeJSON(w, http.StatusAccepted, o)
	case o.Payment == declined:
		writeJSON(w, http.StatusPaymentRequired, o)
	default:
		writeJSON(w, http.StatusOK, o)
	}
}

func (s *shop) getOrder(w http.ResponseWriter, r *http.Request) {
	id := r.PathValue("id")
	if !checkNames(w, id) {
		return
	}
	o, err := s.orders.get(r.Context(), id)
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, o)
}

// place stores o as pending before it asks for the money. Whatever fails after
// that, even this process, settle finds the order.
func (s *shop) place(ctx context.Context, o order) (_ order, err error) {
	// An old price will do for a page, but not for a bill.
	if o.Cents, err = s.quote(ctx, o.Item); err != nil {
		return order{}, err
	}
	if o, err = s.orders.add(ctx, o); err != nil {
		return order{}, err
	}
	answer, err := curfew.Fallback(ctx, s.checkout,
		func(ctx context.Context) (order, error) { return s.pay(ctx, o) },
		func(context.Context, error) (order, error) { return o, nil }, // still pending
	)
	return answer.Value, err
}

// pay charges for o and records the result. It is safe to repeat.
func (s *shop) pay(ctx context.Context, o order) (_ order, err error) {
	if o.Payment, err = s.charge(ctx, o); err != nil {
		return order{}, err
	}
	first, err := s.orders.resolve(ctx, o)
	if first && o.Payment == paid {
		if err := s.sales.increment(ctx, o.Item); err != nil {
			slog.WarnContext(ctx, "a sale may not have been counted", "error", err)
		}
	}
	return o, err
}

// charge returns paid or declined. The key makes every charge for one order the
// same charge.
func (c clients) charge(ctx context.Context, o order) (string, error) {
	form := url.Values{"order": {o.ID}, "cents": {strconv.FormatInt(o.Cents, 10)}}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.paymentsURL, strings.NewReader(form.Encode()))
	if err != nil {
		return "", err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.Header.Set(idempotency.KeyHeader, o.ID)
	resp, err := c.payments.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusCreated:
		return paid, nil
	case http.StatusPaymentRequired:
		return declined, nil
	}
	return "", fmt.Errorf("payments answered %s", resp.Status)
}

// settle pays for pending orders, once a second until ctx ends.
func (s *shop) settle(ctx context.Context) {
	ctx = curfew.WithPriority(ctx, curfew.PriorityLow) // customers who wait come first
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		// Once payments has forgotten a key, a repeat could charge twice. So an
		// order of anywhere near that age is left for a person to look into.
		orders, err := s.orders.pendingSince(ctx, time.Now().Add(-keyRetention/2))
		for _, o := range orders {
			ctx, cancel := context.WithTimeout(ctx, s.timeout)
			_, failure := s.pay(ctx, o)
			cancel()
			err = cmp.Or(err, failure)
		}
		if err != nil && ctx.Err() == nil {
			slog.WarnContext(ctx, "orders are still pending", "error", err)
		}
	}
}
