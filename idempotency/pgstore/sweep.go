package pgstore

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	sweepEvery = time.Minute
	sweepRows  = 1000 // at a time, so that no lock is held for long
)

// Sweep deletes the expired rows now. They count as absent even before that.
func (s *Store) Sweep(ctx context.Context) error {
	for {
		if more, err := s.sweepBatch(ctx); err != nil || !more {
			return err
		}
	}
}

func (s *Store) sweepBatch(ctx context.Context) (more bool, err error) {
	tag, err := s.db.Exec(ctx, s.sql.sweep, sweepRows)
	return tag.RowsAffected() == sweepRows, err
}

// A sweeper sweeps in the background when it is poked and a sweep is due, so
// that nothing runs while the store is idle.
type sweeper struct {
	sweep  func(context.Context) error
	logger *slog.Logger

	mu      sync.Mutex
	due     time.Time
	stopped bool
	cancel  context.CancelFunc // of the latest sweep
	running sync.WaitGroup
}

func (s *sweeper) start(sweep func(context.Context) error, logger *slog.Logger) {
	s.sweep, s.logger, s.due, s.cancel = sweep, logger, time.Now().Add(sweepEvery), func() {}
}

func (s *sweeper) poke() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped || time.Now().Before(s.due) {
		return
	}
	s.due = time.Now().Add(sweepEvery)
	ctx, cancel := context.WithDeadline(context.Background(), s.due)
	s.cancel = cancel
	s.running.Go(func() {
		defer cancel()
		if err := s.sweep(ctx); err != nil && ctx.Err() == nil {
			cmp.Or(s.logger, slog.Default()).Warn("pgstore: expired rows could not be deleted", "error", err)
		}
	})
}

func (s *sweeper) stop() {
	s.mu.Lock()
	s.stopped = true
	s.cancel()
	s.mu.Unlock()
	s.running.Wait()
}
