package idempotency

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"
)

// Options configures a [Guard]. The zero value is the recommended setting.
type Options struct {
	// Namespace keeps apart the keys of services that share a store. All
	// processes of one service need the same.
	Namespace string

	// Timeout limits the work, which goes on when its caller leaves.
	// Zero means 15 seconds, or the time that the caller has left if that is
	// more. Over HTTP, that default does not cut a transfer that keeps moving.
	Timeout time.Duration

	// Lease is how long a key stays taken after its owner has crashed. A live
	// owner renews it. Zero means 10 seconds: long enough to ride out a pause,
	// and short enough for a caller with the default timeout to see it end.
	Lease time.Duration

	// Retention is how long a result is kept. After that its key runs again.
	// Zero means 24 hours.
	Retention time.Duration

	// Wait is how long a duplicate waits for the first run to end. It never
	// takes more than nine tenths of its caller's time. Zero means one Lease.
	Wait time.Duration

	// NoWait refuses such a duplicate at once.
	NoWait bool

	// MaxResultBytes is the largest result that is kept. A larger one reaches
	// the first caller only. Zero means 1 MiB.
	MaxResultBytes int

	// StoreTimeout limits each operation on the store. Zero means 3 seconds.
	StoreTimeout time.Duration

	// Logger is told when the store fails, and of each key whose work could run
	// twice. Nil means [slog.Default].
	Logger *slog.Logger
}

const (
	defaultTimeout = 15 * time.Second

	// minLifetime is the finest expiry that stores must support.
	minLifetime = time.Millisecond
)

// Validate returns an error that names the first wrong field, if there is one.
func (o Options) Validate() error {
	const lifetime = "must be zero or at least 1ms"
	return cmp.Or(
		require(o.Timeout >= 0, "Options.Timeout", o.Timeout, notNegative),
		require(o.Lease == 0 || o.Lease >= minLifetime, "Options.Lease", o.Lease, lifetime),
		require(o.Retention == 0 || o.Retention >= minLifetime, "Options.Retention", o.Retention, lifetime),
		require(o.Wait >= 0, "Options.Wait", o.Wait, notNegative),
		require(o.Wait == 0 || !o.NoWait, "Options.Wait", o.Wait, "must be zero when NoWait is set"),
		require(o.MaxResultBytes >= 0, "Options.MaxResultBytes", o.MaxResultBytes, notNegative),
		require(o.StoreTimeout >= 0, "Options.StoreTimeout", o.StoreTimeout, notNegative),
	)
}

func (o Options) withDefaults() Options {
	o.Lease = cmp.Or(o.Lease, 10*time.Second)
	o.Retention = cmp.Or(o.Retention, 24*time.Hour)
	o.MaxResultBytes = cmp.Or(o.MaxResultBytes, 1<<20)
	o.StoreTimeout = cmp.Or(o.StoreTimeout, 3*time.Second)
	if !o.NoWait {
		o.Wait = cmp.Or(o.Wait, o.Lease)
	}
	return o
}

const notNegative = "must not be negative"

func require(ok bool, field string, value any, rule string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("idempotency: %s is %v, but %s", field, value, rule)
}
