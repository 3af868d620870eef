package pgstore_test

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	osexec "os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/idempotency"
	"github.com/curfew-go/curfew/idempotency/pgstore"
	"github.com/curfew-go/curfew/internal/testserver"
)

var payments = flag.Int("payments", 400, "how many payments the two processes take")

// Every payment is sent until it is answered, a fifth of them twice at once. A
// tenth of the replies is lost, and the processes are killed in turn. Nothing in
// the table of charges would stop a second charge.
func TestTwoProcessesChargeEachPaymentOnce(t *testing.T) {
	const senders = 32
	if testing.Short() {
		*payments = min(*payments, 200)
	}
	kills := max(*payments/200, 1)
	url := testserver.Postgres(t)
	pool := connect(t, url)
	exec(t, pool, createCharges)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()

	f := &fleet{client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 2 * senders}}}
	defer f.client.CloseIdleConnections()
	for i := range f.servers {
		f.servers[i].Store(startServer(t, url))
	}
	var (
		locations = make([][2]string, *payments)
		invoices  = make(chan int)
		wg        sync.WaitGroup
	)
	for range senders {
		wg.Go(func() {
			for invoice := range invoices {
				var duplicate sync.WaitGroup
				if invoice%5 == 0 {
					duplicate.Go(func() { locations[invoice][1] = f.pay(ctx, t, invoice, 1) })
				}
				locations[invoice][0] = f.pay(ctx, t, invoice, 0)
				duplicate.Wait()
			}
		})
	}
	killed := 0
	for invoice := range *payments {
		invoices <- invoice
		if invoice > (killed+1)**payments/(kills+1) {
			next := startServer(t, url) // first, so that the victim is busy again when it dies
			f.servers[killed%2].Swap(next).kill()
			killed++
		}
	}
	close(invoices)
	wg.Wait()

	wantCount(t, pool, `charges`, *payments)
	wantCount(t, pool, `(SELECT DISTINCT invoice FROM charges) i`, *payments)
	rows, _ := pool.Query(ctx, `SELECT invoice, '/charges/' || id FROM charges`)
	var (
		invoice int
		want    string
	)
	_, err := pgx.ForEachRow(rows, []any{&invoice, &want}, func() error {
		if got := locations[invoice]; got[0] != want || invoice%5 == 0 && got[1] != want {
			return fmt.Errorf("invoice %d was answered %q, but its charge is %s", invoice, got, want)
		}
		return nil
	})
	must(t, err)

	var undone int // a sequence is not rolled back
	must(t, pool.QueryRow(ctx, `SELECT max(id) - count(*) FROM charges`).Scan(&undone))
	t.Logf("%d payments, %d kills, %d requests unanswered, %d replays, %d charges rolled back",
		*payments, killed, f.unanswered.Load(), f.replays.Load(), undone)
	if killed != kills || f.unanswered.Load() == 0 || f.replays.Load() == 0 {
		t.Error("the faults did not all happen")
	}
}

// A fleet is the two servers as a client sees them.
type fleet struct {
	client              *http.Client
	servers             [2]atomic.Pointer[server]
	unanswered, replays atomic.Int64
}

// pay sends a payment to the servers in turn, and returns its Location.
func (f *fleet) pay(ctx context.Context, t *testing.T, invoice, turn int) string {
	for turn += invoice; ctx.Err() == nil; turn++ {
		body := strings.NewReader(fmt.Sprintf(`{"invoice":%d,"cents":500}`, invoice))
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, f.servers[turn%2].Load().url, body)
		req.Header.Set(idempotency.KeyHeader, fmt.Sprint("invoice-", invoice))
		req.GetBody = nil // or net/http would hide some lost replies
		resp, err := f.client.Do(req)
		if err != nil {
			f.unanswered.Add(1)
			continue
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
		if resp.Header.Get(idempotency.ReplayedHeader) != "" {
			f.replays.Add(1)
		} else if resp.StatusCode == http.StatusConflict || resp.StatusCode >= http.StatusInternalServerError {
			time.Sleep(10 * time.Millisecond)
			continue
		}
		if resp.StatusCode != http.StatusCreated {
			t.Errorf("invoice %d was answered %s", invoice, resp.Status)
		}
		return resp.Header.Get("Location")
	}
	return ""
}

// A server is a process of this test binary that runs servePayments.
type server struct {
	url  string
	kill func()
}

const serveEnv = "PGSTORE_TEST_SERVE"

func startServer(t *testing.T, url string) *server {
	binary, err := os.Executable()
	must(t, err)
	cmd := osexec.Command(binary)
	cmd.Env = append(os.Environ(), serveEnv+"="+url, "GORACE=halt_on_error=1")
	cmd.Stderr = os.Stderr
	_, err = cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	s := &server{kill: sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // SIGKILL
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() > 1 {
			t.Errorf("a server ended by itself: %v", err)
		}
	})}
	t.Cleanup(s.kill)
	addr, err := bufio.NewReader(out).ReadString('\n')
	must(t, err)
	s.url = "http://" + strings.TrimSpace(addr)
	return s
}

// servePayments prints its address, and serves until its parent goes away.
func servePayments(url string) {
	store, err := pgstore.Open(context.Background(), url, pgstore.Options{})
	if err != nil {
		log.Panic(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Panic(err)
	}
	// So short a lease also lapses now and then under an owner that is alive.
	guard := idempotency.New(store, idempotency.Options{Lease: 100 * time.Millisecond})
	handler := curfewhttp.Handler(guard.Handler(pay(store), idempotency.HandlerOptions{Required: true}), curfew.Admission{})
	go http.Serve(listener, curfewtest.Share(0.1, rand.Uint64(), curfewtest.Reset())(handler)) //nolint:errcheck // It ends with the process.
	fmt.Println(listener.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin)
}
