package pgstore_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/curfew-go/curfew/curfewpgx"
	"github.com/curfew-go/curfew/idempotency"
	"github.com/curfew-go/curfew/idempotency/pgstore"
	"github.com/curfew-go/curfew/internal/adaptertest"
	"github.com/curfew-go/curfew/internal/testserver"
)

const (
	createCharges = `CREATE TABLE charges (id serial PRIMARY KEY, invoice int, cents int)`
	insertCharge  = `INSERT INTO charges (invoice, cents) VALUES (1, 500)`
)

// A bank is a service with a table of charges, and a proxy before its database.
type bank struct {
	*testing.T
	direct *pgxpool.Pool
	proxy  *testserver.Proxy
	store  *pgstore.Store
	guard  *idempotency.Guard

	// charge inserts a charge in a serializable transaction, and then calls more in it.
	charge func(ctx context.Context, more func() error) error
}

// withBothDrivers runs f with Transact and with TransactSQL, each on pgx's own
// pool and on that of curfewpgx.
func withBothDrivers(t *testing.T, f func(*bank)) {
	t.Parallel()
	url := testserver.Postgres(t)
	direct := connect(t, url)
	for _, driver := range []string{"pgx", "sql", "curfew-pgx", "curfew-sql"} {
		t.Run(driver, func(t *testing.T) {
			exec(t, direct, `DROP TABLE IF EXISTS charges, curfew_idempotency; `+createCharges)
			b := &bank{T: t, direct: direct, proxy: testserver.NewProxy(t, url)}
			var (
				pool pgstore.DB // whose Close would hang on a transaction left open
				db   *sql.DB
			)
			if strings.HasPrefix(driver, "curfew") {
				guarded := connectUnderPolicy(t, b.proxy.URL())
				pool, db = guarded, curfewpgx.OpenDB(guarded)
			} else {
				bare := connect(t, b.proxy.URL())
				pool, db = bare, stdlib.OpenDBFromPool(bare)
			}
			defer db.Close()
			b.store = newStore(t, pool, pgstore.Options{})
			b.guard = idempotency.New(b.store, idempotency.Options{})
			b.charge = func(ctx context.Context, more func() error) error {
				return b.store.Transact(ctx, pgx.TxOptions{IsoLevel: pgx.Serializable}, func(tx pgx.Tx) error {
					_, err := tx.Exec(ctx, insertCharge)
					return errors.Join(err, more())
				})
			}
			if strings.HasSuffix(driver, "sql") {
				b.charge = func(ctx context.Context, more func() error) error {
					return b.store.TransactSQL(ctx, db, &sql.TxOptions{Isolation: sql.LevelSerializable}, func(tx *sql.Tx) error {
						_, err := tx.ExecContext(ctx, insertCharge)
						return errors.Join(err, more())
					})
				}
			}
			f(b)
		})
	}
}

func nothing() error { return nil }

var request = idempotency.Request{Key: "k1"}

// pay makes a keyed charge. It calls inside in the transaction, and after once that is ready.
func (b *bank) pay(inside, after func() error) (idempotency.Result, error) {
	return b.guard.Do(b.Context(), request, func(ctx context.Context) ([]byte, error) {
		if err := b.charge(ctx, inside); err != nil {
			return nil, err
		}
		return []byte("paid"), after()
	})
}

// wantPaid checks that a retry is answered, and that there is one charge after it.
func (b *bank) wantPaid(replayed bool) {
	b.Helper()
	if got, err := b.pay(nothing, nothing); err != nil || string(got.Value) != "paid" || got.Replayed != replayed {
		b.Errorf("Do = %q, replayed %t, %v; want paid, replayed %t", got.Value, got.Replayed, err, replayed)
	}
	b.wantCharges(1)
}

func (b *bank) wantCharges(n int) {
	b.Helper()
	wantCount(b.T, b.direct, "charges", n)
}

func TestChargeAndRecordCommitTogether(t *testing.T) {
	withBothDrivers(t, func(b *bank) {
		_, err := b.pay(nothing, func() error { b.wantCharges(0); return nil })
		must(b.T, err)
		wantCount(b.T, b.direct, `charges c, curfew_idempotency k WHERE c.xmin = k.xmin`, 1)
		b.wantPaid(true)
	})
}

func TestFailureRollsBackAndFreesTheKey(t *testing.T) {
	withBothDrivers(t, func(b *bank) {
		ran := 0
		fail := func() error { ran++; return errors.New("no") }
		crash := func() error { ran++; panic("no") }
		for _, steps := range [][2]func() error{{fail, nothing}, {nothing, fail}, {crash, nothing}, {nothing, crash}} {
			func() {
				defer func() { _ = recover() }()
				if _, err := b.pay(steps[0], steps[1]); err == nil {
					b.Error("Do succeeded")
				}
			}()
		}
		if ran != 4 {
			b.Errorf("%d of 4 tries ran", ran)
		}
		b.wantPaid(false)
	})
}

func TestRetryFindsOutWhatBecameOfACommit(t *testing.T) {
	for name, fault := range map[string]testserver.Fault{"Committed": testserver.LoseReply, "NeverArrived": testserver.Reset} {
		t.Run(name, func(t *testing.T) {
			withBothDrivers(t, func(b *bank) {
				got, err := b.pay(nothing, func() error { b.proxy.Once(fault, "commit"); return nil })
				if !errors.Is(err, idempotency.ErrUncommitted) || got.Value != nil {
					b.Errorf("Do = %q, %v; want no value and ErrUncommitted", got.Value, err)
				}
				b.wantPaid(fault == testserver.LoseReply)
			})
		})
	}
}

func TestOwnerThatLostItsLeaseCannotCommit(t *testing.T) {
	withBothDrivers(t, func(b *bank) {
		_, err := b.pay(nothing, func() error {
			exec(b.T, b.direct, `UPDATE curfew_idempotency SET expires_at = now()`)
			rival := *b
			rival.guard = idempotency.New(b.store, idempotency.Options{})
			rival.wantPaid(false)
			return nil
		})
		if !errors.Is(err, idempotency.ErrUncommitted) {
			b.Errorf("Do = %v, want ErrUncommitted", err)
		}
		b.wantPaid(true)
	})
}

func TestRenewalsDoNotSpoilASerializableTransaction(t *testing.T) {
	withBothDrivers(t, func(b *bank) {
		b.guard = idempotency.New(b.store, idempotency.Options{Lease: 600 * time.Millisecond})
		_, err := b.pay(func() (err error) {
			for renewed := false; !renewed && err == nil; time.Sleep(20 * time.Millisecond) {
				err = b.direct.QueryRow(b.Context(), `SELECT count(*) > 1 FROM curfew_idempotency`).Scan(&renewed)
			}
			return err
		}, nothing)
		must(b.T, err)
		b.wantPaid(true)
	})
}

// Case C40, with more transactions than the pool has connections.
func TestOpenTransactionsLeaveAConnectionForRenewals(t *testing.T) {
	t.Parallel()
	const size, works = 2, 3
	url := testserver.Postgres(t)
	direct, small := connect(t, url), url+"&pool_max_conns="+strconv.Itoa(size)
	for _, pool := range []pgstore.DB{connect(t, small), connectUnderPolicy(t, small)} {
		exec(t, direct, `DROP TABLE IF EXISTS curfew_idempotency`)
		store := newStore(t, pool, pgstore.Options{})
		guard := idempotency.New(store, idempotency.Options{Lease: 600 * time.Millisecond, Timeout: time.Minute})
		var running sync.WaitGroup
		held, letGo := context.WithCancel(t.Context())
		for i := range works {
			running.Go(func() {
				_, err := guard.Do(t.Context(), idempotency.Request{Key: strconv.Itoa(i)}, func(ctx context.Context) ([]byte, error) {
					return nil, store.Transact(ctx, pgx.TxOptions{}, func(pgx.Tx) error { <-held.Done(); return nil })
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		t.Cleanup(running.Wait)
		adaptertest.Eventually(t, "every lease is renewed", func() (renewed bool) {
			must(t, direct.QueryRow(t.Context(), `SELECT count(*) = $1 FROM curfew_idempotency WHERE record = ''`, works).Scan(&renewed))
			return renewed
		})
		letGo()
		running.Wait()
	}
}

func TestTransactOutsideKeyedWorkCommitsAtOnce(t *testing.T) {
	withBothDrivers(t, func(b *bank) {
		must(b.T, b.charge(b.Context(), nothing))
		b.wantCharges(1)
	})
}

func TestMisusedTransactionIsAnError(t *testing.T) {
	withBothDrivers(t, func(b *bank) {
		_, err := b.guard.Do(b.Context(), request, func(ctx context.Context) ([]byte, error) {
			return nil, errors.Join(b.charge(ctx, nothing), b.charge(ctx, nothing))
		})
		if err == nil || !strings.Contains(err.Error(), "only one transaction") {
			b.Errorf("two transactions: %v", err)
		}
		b.guard = idempotency.New(&idempotency.MemoryStore{}, idempotency.Options{})
		if _, err := b.pay(nothing, nothing); err == nil || !strings.Contains(err.Error(), "store") {
			b.Errorf("a guard with another store: %v", err)
		}
		b.wantCharges(0)
	})
}

func TestWorkThatCommitsByItselfIsNotChargedTwice(t *testing.T) {
	t.Parallel()
	pool := connect(t, testserver.Postgres(t))
	exec(t, pool, createCharges)
	store, db := newStore(t, pool, pgstore.Options{}), stdlib.OpenDBFromPool(pool)
	defer db.Close()
	guard := idempotency.New(store, idempotency.Options{})
	twice := func(key, want string, work func(context.Context) error) {
		t.Helper()
		for i := range 2 {
			_, err := guard.Do(t.Context(), idempotency.Request{Key: key}, func(ctx context.Context) ([]byte, error) { return nil, work(ctx) })
			if err == nil || i == 0 && !strings.Contains(err.Error(), want) {
				t.Errorf("%s: Do = %v, want an error that says %q", key, err, want)
			}
		}
	}

	twice("pgx", "must not call Commit", func(ctx context.Context) error {
		return store.Transact(ctx, pgx.TxOptions{}, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, insertCharge)
			return errors.Join(err, tx.Commit(ctx))
		})
	})
	wantCount(t, pool, "charges", 0)
	twice("sql", "ended its transaction itself", func(ctx context.Context) error {
		return store.TransactSQL(ctx, db, nil, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, insertCharge)
			return errors.Join(err, tx.Commit())
		})
	})
	wantCount(t, pool, "charges", 1)
}

// Case C38, in a transaction: neither a flush nor its size lets an answer out early.
func TestAnswerWaitsForTheCommit(t *testing.T) {
	withBothDrivers(t, func(b *bank) {
		large := bytes.Repeat([]byte("receipt "), 3<<20/8)
		status := http.StatusInternalServerError
		h := b.guard.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			must(b.T, b.charge(r.Context(), nothing))
			w.WriteHeader(status)
			w.(http.Flusher).Flush()
			_, _ = w.Write(large[:100])
			_, _ = w.Write(large[100:])
		}), idempotency.HandlerOptions{})
		post := func(wantStatus, wantCharges int) *httptest.ResponseRecorder {
			b.Helper()
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil)
			r.Header.Set(idempotency.KeyHeader, "k1")
			if h.ServeHTTP(w, r); w.Code != wantStatus {
				b.Errorf("status %d, want %d", w.Code, wantStatus)
			}
			b.wantCharges(wantCharges)
			return w
		}

		if post(http.StatusInternalServerError, 0).Header().Get("Curfew-Retry") != "" {
			b.Error("a failure that was rolled back forbids a retry")
		}
		status = http.StatusCreated
		b.proxy.Once(testserver.Reset, "commit")
		post(http.StatusServiceUnavailable, 0)
		if got := post(http.StatusCreated, 1).Body.Bytes(); !bytes.Equal(got, large) {
			b.Errorf("the first caller got %d bytes that differ from the %d written", len(got), len(large))
		}
		post(http.StatusGone, 1)
	})
}
