package curfewpgx_test

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewpgx"
	"github.com/curfew-go/curfew/internal/adaptertest"
	"github.com/curfew-go/curfew/internal/testserver"
)

// script returns a transaction's work, which stores id, runs the statements and
// counts its runs.
func script(runs *int, id string, statements ...string) func(context.Context, execFunc) error {
	return func(ctx context.Context, exec execFunc) error {
		*runs++
		err := exec(ctx, insert, id)
		for _, statement := range statements {
			if err == nil {
				err = exec(ctx, statement)
			}
		}
		return err
	}
}

// Case C48.
func TestAConflictRerunsTheWholeTransaction(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		d := newDatabase(t)
		c := via(t, newPool(t, d.url, curfew.Policy{}))
		for id, second := range map[string]string{
			"cannot serialize": "SELECT fail(1, '40001')",
			"deadlocks":        "SELECT fail(1, '40P01')",
			"fails at commit":  "SELECT 1",
		} {
			d.exec("ALTER SEQUENCE tries RESTART")
			runs := 0
			must(t, c.transact(t.Context(), script(&runs, id, second)))
			if d.wantRuns(id, 1); runs != 2 {
				t.Errorf("%s: the work ran %d times, want 2", id, runs)
			}
		}
		if made := c.Unwrap().Stat().NewConnsCount(); made != 1 {
			t.Errorf("the pool made %d connections, want 1", made)
		}
	})
}

func TestLastingConflictsDidNotRunAndLeaveTheBreakerClosed(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		d := newDatabase(t)
		c := via(t, newPool(t, d.url, curfew.Policy{Breaker: curfew.Breaker{FailuresInARow: 1}}))
		err := c.transact(t.Context(), script(new(int), "never", "SELECT fail(99, '40001')"))
		adaptertest.WantError(t, err, curfew.ReasonRefused, "did not run", "3 attempts", "40001")
		must(t, c.Ping(t.Context()))
		d.wantRuns("never", 0)
	})
}

func TestARealDeadlockIsResolved(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		d := newDatabase(t)
		c := via(t, newPool(t, d.url, curfew.Policy{}))
		var (
			rivals, locked sync.WaitGroup
			runs           atomic.Int32
		)
		locked.Add(2)
		for i := range 2 {
			meet := sync.OnceFunc(func() { locked.Done(); locked.Wait() })
			rivals.Go(func() {
				defer meet()
				err := c.transact(t.Context(), func(ctx context.Context, exec execFunc) error {
					runs.Add(1)
					if err := exec(ctx, "SELECT pg_advisory_xact_lock($1)", i); err != nil {
						return err
					}
					meet()
					return script(new(int), "rival", []string{"SELECT pg_advisory_xact_lock(1)", "SELECT pg_advisory_xact_lock(0)"}[i])(ctx, exec)
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		rivals.Wait()
		if d.wantRuns("rival", 2); runs.Load() < 3 {
			t.Errorf("the work ran %d times, so there was no deadlock", runs.Load())
		}
	})
}

// Case C49.
func TestALostCommitMayHaveRun(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		d := newDatabase(t)
		proxy := testserver.NewProxy(t, d.url)
		c := via(t, newPool(t, proxy.URL(), curfew.Policy{}))

		proxy.Once(testserver.LoseReply, "commit")
		err := c.transact(t.Context(), script(new(int), "helper"))
		adaptertest.WantError(t, err, curfew.ReasonFailed, "may have run", "1 attempt", "not safe to repeat")
		d.wantRuns("helper", 1)

		// Nothing can repeat a part of a transaction, whatever the context says.
		tx, err := c.begin(curfewpgx.Idempotent(t.Context()))
		must(t, err)
		must(t, tx.exec(t.Context(), insert, "by hand"))
		proxy.Once(testserver.LoseReply, "commit")
		adaptertest.WantError(t, tx.commit(), curfew.ReasonFailed, "may have run", "1 attempt")
		d.wantRuns("by hand", 1)

		proxy.Once(testserver.LoseReply, "commit")
		must(t, c.transact(curfewpgx.Idempotent(t.Context()), script(new(int), "declared safe")))
		d.wantRuns("declared safe", 2)

		proxy.Once(testserver.LoseReply, "begin")
		must(t, c.transact(t.Context(), script(new(int), "lost begin")))
		d.wantRuns("lost begin", 1)
	})
}

func TestATransactionNeverMovesToAnotherConnection(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		d := newDatabase(t)
		proxy := testserver.NewProxy(t, d.url)
		c := via(t, newPool(t, proxy.URL(), curfew.Policy{}))
		ctx := curfewpgx.Idempotent(t.Context())
		tx, err := c.begin(ctx)
		must(t, err)
		proxy.Once(testserver.Reset, "orphan")
		for range 2 {
			adaptertest.WantError(t, tx.exec(ctx, insert, "orphan"), curfew.ReasonFailed, "1 attempt")
		}
		adaptertest.WantError(t, tx.commit(), curfew.ReasonFailed, "did not run")
		d.wantRuns("orphan", 0)
	})
}

func TestWorkThatCommitsItselfIsNotRerun(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		d := newDatabase(t)
		c := via(t, newPool(t, d.url, curfew.Policy{}))
		wantAnswer(t, c.transact(t.Context(), script(new(int), "once", "COMMIT", "SELECT fail(1, '40001')")), "40001")
		d.wantRuns("once", 1)
	})
}

func TestAnErrorOrAPanicRollsBack(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		d := newDatabase(t)
		c := via(t, newPool(t, d.url, curfew.Policy{}))
		own := errors.New("out of stock")
		err := c.transact(t.Context(), func(ctx context.Context, exec execFunc) error {
			must(t, exec(ctx, insert, "undone"))
			return own
		})
		if err != own { //nolint:errorlint // It must not be wrapped.
			t.Errorf("got %v, want the work's own error", err)
		}
		err = c.transact(t.Context(), func(ctx context.Context, exec execFunc) error {
			_ = script(new(int), "undone", "SELECT 1/0")(ctx, exec)
			return nil
		})
		if !errors.Is(err, pgx.ErrTxCommitRollback) {
			t.Errorf("after a swallowed error got %v, want ErrTxCommitRollback", err)
		}

		defer func() {
			if got := recover(); got != "bug" {
				t.Errorf("recovered %v, want the work's panic", got)
			}
			d.awaitIdle()
			d.wantRuns("undone", 0)
			if made := c.Unwrap().Stat().NewConnsCount(); made != 1 {
				t.Errorf("the pool made %d connections, want 1", made)
			}
		}()
		_ = c.transact(t.Context(), func(ctx context.Context, exec execFunc) error {
			must(t, exec(ctx, insert, "undone"))
			panic("bug")
		})
	})
}

func TestOneDeadlineCoversATransaction(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		d := newDatabase(t)
		c := via(t, newPool(t, d.url, curfew.Policy{}))
		must(t, c.Ping(t.Context()))
		c.use(t, curfew.Policy{Timeout: short})
		err := c.transact(t.Context(), func(_ context.Context, exec execFunc) error {
			return script(new(int), "late", sleep)(context.Background(), exec)
		})
		adaptertest.WantError(t, err, curfew.ReasonTimeout, "Policy.Timeout")
		d.awaitIdle()
		d.wantRuns("late", 0)
	})
}

func TestSlowWorkLosesItsLocksAndDoesNotBlameTheServer(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		d := newDatabase(t)
		c := via(t, newPool(t, d.url, curfew.Policy{}))
		must(t, c.Ping(t.Context()))
		c.use(t, curfew.Policy{Timeout: 2 * short, Breaker: curfew.Breaker{FailuresInARow: 1}})
		err := c.transact(t.Context(), func(ctx context.Context, exec execFunc) error {
			must(t, exec(ctx, insert, "late"))
			d.awaitIdle() // stuck elsewhere until the transaction is gone
			return nil
		})
		adaptertest.WantError(t, err, curfew.ReasonTimeout)
		d.wantRuns("late", 0)
		if state := c.Dependency().Stats().Breaker; state != curfew.BreakerClosed {
			t.Errorf("the breaker is %v", state)
		}
		c.use(t, curfew.Policy{})
		must(t, c.exec(t.Context(), insert, "next"))
	})
}

func TestAnOpenBreakerKeepsNoTransactionOpen(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		d := newDatabase(t)
		c := via(t, newPool(t, d.url, curfew.Policy{}))
		var txs [2]handTx
		for i := range txs {
			var err error
			txs[i], err = c.begin(t.Context())
			must(t, err)
			must(t, txs[i].exec(t.Context(), insert, "undone"))
		}
		c.Dependency().ForceOpen()
		must(t, txs[0].rollback())
		adaptertest.WantError(t, txs[1].commit(), curfew.ReasonBreakerOpen, "did not run")
		d.awaitIdle()
		d.wantRuns("undone", 0)
	})
}

func TestATransactionByHandOutlastsTheTimeoutOfACall(t *testing.T) {
	both(t, func(t *testing.T, via through) {
		d := newDatabase(t)
		c := via(t, newPool(t, d.url, curfew.Policy{}))
		must(t, c.Ping(t.Context()))
		c.use(t, curfew.Policy{Timeout: 2 * short})
		tx, err := c.begin(t.Context())
		must(t, err)
		c.use(t, curfew.Policy{})
		time.Sleep(3 * short)
		must(t, tx.exec(t.Context(), insert, "kept"))
		must(t, tx.commit())
		d.wantRuns("kept", 1)
	})
}

func TestSavepoints(t *testing.T) {
	t.Parallel()
	d, ctx := newDatabase(t), t.Context()
	var outer pgx.Tx
	must(t, pgx.BeginFunc(ctx, newPool(t, d.url, curfew.Policy{}), func(tx pgx.Tx) error {
		outer = tx
		wantAnswer(t, pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
			return script(new(int), "undone", "SELECT 1/0")(ctx, execWith(tx.Exec))
		}), "22012")
		return pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
			_, err := tx.Prepare(ctx, "store", insert)
			return errors.Join(err, execWith(tx.Exec)(ctx, "store", "kept"))
		})
	}))
	if _, err := outer.Exec(ctx, insert, "undone"); !errors.Is(err, pgx.ErrTxClosed) {
		t.Errorf("after the commit got %v, want ErrTxClosed", err)
	}
	d.wantRuns("undone", 0)
	d.wantRuns("kept", 1)
}

func TestTransactSQLEndsRowsThatAreLeftOpen(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	db := openDB(t, newPool(t, d.url, curfew.Policy{}))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := curfewpgx.TransactSQL(ctx, db, nil, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.QueryContext(ctx, stallingRows)
		cancel()
		return err
	})
	adaptertest.WantError(t, err, curfew.ReasonCanceled)
	d.awaitIdle()
}

func TestTransactSQLRefusesAnotherDriver(t *testing.T) {
	t.Parallel()
	db := stdlib.OpenDBFromPool(newPool(t, newDatabase(t).url, curfew.Policy{}).Unwrap())
	defer db.Close()
	err := curfewpgx.TransactSQL(t.Context(), db, nil, func(context.Context, *sql.Tx) error { return nil })
	if err == nil {
		t.Error("it ran without a policy")
	}
}
