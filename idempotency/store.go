package idempotency

import (
	"context"
	"time"
)

// A Store holds one record for each id, until the record expires. Records are
// opaque, and neither side changes one that it has passed or returned. A claim
// is the record of work in progress; no two owners have the same.
//
// Each method is atomic, is safe to repeat, and should cost one round trip. An
// expired record counts as none, and a live one is never dropped to make room.
// Package storetest checks an implementation.
type Store interface {
	// Claim stores claim for the time of lease, unless id has a record. It
	// returns the record that id has afterwards.
	Claim(ctx context.Context, id string, claim []byte, lease time.Duration) ([]byte, error)

	// Renew stores claim for the time of lease from now, and reports true,
	// unless id has a different record.
	Renew(ctx context.Context, id string, claim []byte, lease time.Duration) (bool, error)

	// Complete stores result for the time of retention, and reports true,
	// unless id has a record that is neither claim nor result.
	Complete(ctx context.Context, id string, claim, result []byte, retention time.Duration) (bool, error)

	// Release removes the record of id if it is claim.
	Release(ctx context.Context, id string, claim []byte) error
}
