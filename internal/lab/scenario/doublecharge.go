package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/idempotency"
	"github.com/curfew-go/curfew/internal/lab"
)

func doubleCharge() lab.Scenario {
	return lab.Scenario{
		Name:    "double-charge",
		Summary: "Retrying a payment whose reply was lost charges it twice",
		System:  "1,000 payments go to a bank, which makes each charge. One reply in ten is lost on the way back.",
		Without: "The caller cannot tell a lost reply from a lost request, and each retry is a second charge.",
		With: `With no key, a payment is never repeated, and its error says "may have run". ` +
			"With a key it is repeated, and the bank replays its first answer.",
		Cases: []lab.Case{
			{Name: "no key", Run: func(w *lab.World) []lab.Figure { return runDoubleCharge(w, false) }},
			{Name: "with a key", Run: func(w *lab.World) []lab.Figure { return runDoubleCharge(w, true) }},
		},
	}
}

func runDoubleCharge(w *lab.World, keyed bool) []lab.Figure {
	const payments, gap = 1000, 2 * ms
	books := &bankBooks{receipts: map[string][]string{}}
	guarded := idempotency.New(&idempotency.MemoryStore{}, idempotency.Options{}).Handler(books, idempotency.HandlerOptions{})
	bank := w.Serve("bank", curfew.Admission{}, curfewtest.Share(0.1, w.Seed(), curfewtest.Reset())(guarded))
	client := w.Client(curfew.Policy{HonorsKeys: keyed}, lab.Retry(3, nil), sendingNoKey)

	outcomes := make([]paymentOutcome, payments)
	var wg sync.WaitGroup
	for invoice := range outcomes {
		time.Sleep(gap)
		wg.Go(func() { outcomes[invoice] = payInvoice(client, bank.URL, strconv.Itoa(invoice), keyed) })
	}
	wg.Wait()
	w.Settle()

	var extra, uncharged, answered, replayed, wrong, inDoubt int
	for invoice, o := range outcomes {
		receipts := books.receipts[strconv.Itoa(invoice)]
		if len(receipts) == 0 {
			uncharged++
			continue
		}
		extra += len(receipts) - 1
		if failure, ok := errors.AsType[*curfew.Error](o.err); ok && failure.MayHaveRun {
			inDoubt++
			w.Quote(o.err.Error())
		}
		if o.err == nil {
			answered++
			if o.replayed {
				replayed++
			}
			if o.receipt != receipts[0] {
				wrong++
			}
		}
	}
	answers, replays := lab.Count("payments answered", answered), lab.Count("first answers replayed", replayed).Exactly(0)
	if keyed {
		answers, replays = answers.AtLeast(0.99*payments), replays.AtLeast(0.05*payments)
	}
	return []lab.Figure{
		lab.Count("charges too many", extra).Exactly(0),
		lab.Count("payments never charged", uncharged).Exactly(0),
		answers,
		replays,
		lab.Count("answers that are not the first", wrong).Exactly(0),
		lab.Count(`reported as "may have run"`, inDoubt),
		lab.Count("neither answered nor so reported", payments-answered-inDoubt).Exactly(0),
	}
}

// bankBooks makes a charge for every request, and answers with its receipt.
type bankBooks struct {
	mu       sync.Mutex
	charges  int
	receipts map[string][]string // by invoice
}

func (b *bankBooks) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	b.charges++
	invoice, receipt := r.URL.Query().Get("invoice"), fmt.Sprint("charge ", b.charges)
	b.receipts[invoice] = append(b.receipts[invoice], receipt)
	b.mu.Unlock()
	_, _ = io.WriteString(w, receipt) // fails only if the caller has left
}

type paymentOutcome struct {
	receipt  string
	replayed bool
	err      error
}

func payInvoice(client *http.Client, bank, invoice string, keyed bool) paymentOutcome {
	req, err := http.NewRequestWithContext(context.Background(), http.MethodPost, bank+"?invoice="+invoice, nil)
	if err != nil {
		return paymentOutcome{err: err}
	}
	if keyed {
		req.Header.Set(idempotency.KeyHeader, "invoice-"+invoice)
	}
	resp, err := client.Do(req)
	if err != nil {
		return paymentOutcome{err: err}
	}
	defer func() { _ = resp.Body.Close() }()
	receipt, err := io.ReadAll(resp.Body)
	return paymentOutcome{string(receipt), resp.Header.Get(idempotency.ReplayedHeader) != "", err}
}

// sendingNoKey is the habit of a team that has no keys, so the bank's guard lets
// each of its requests through.
func sendingNoKey(next http.RoundTripper) http.RoundTripper { return keyless{next} }

type keyless struct{ next http.RoundTripper }

func (k keyless) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Del(idempotency.KeyHeader)
	return k.next.RoundTrip(r)
}
