package idempotency

import "errors"

// The errors of [Guard.Do], to be matched with [errors.Is]. Their texts are fit
// to send to a caller; what they are wrapped with may not be.
var (
	// ErrBadKey means that the key is missing or malformed.
	ErrBadKey = errors.New("idempotency: a key must be 1 to 255 printable ASCII characters; the request did not run")

	// ErrOtherRequest means that the key was first used with another fingerprint.
	ErrOtherRequest = errors.New("idempotency: the key was first used for a different request; this one did not run")

	// ErrOtherCredentials means that the key was first used with other
	// credentials, and no caller was named.
	ErrOtherCredentials = errors.New("idempotency: the key was first used with other credentials; " +
		"that request may have run, and this one did not")

	// ErrInProgress means that the work for the key has not ended yet.
	ErrInProgress = errors.New("idempotency: the first request with this key is still running; repeat this one unchanged")

	// ErrUnavailable means that the store is down, full, or holds a record that
	// this version cannot read. The work was not started.
	ErrUnavailable = errors.New("idempotency: the key could not be checked, so the request was not started; repeat it unchanged")

	// ErrUncommitted means that the work's transaction failed to commit, or that
	// the answer to its commit was lost. A repeat finds out which.
	ErrUncommitted = errors.New("idempotency: the transaction was not confirmed, and may have run; repeat the request unchanged")

	// ErrFailed means that the first run for the key gave an error or panicked.
	ErrFailed = errors.New("idempotency: the first request with this key failed and may have run; it is not run again")

	// ErrNotKept means that the first run for the key succeeded, with a result
	// beyond [Options].MaxResultBytes.
	ErrNotKept = errors.New("idempotency: the first request with this key has already completed, " +
		"but its answer was too large to keep; it is not run again")
)

// ErrFull is what a [Store] returns that has no room for another key.
var ErrFull = errors.New("idempotency: the store is full of live keys")

// ErrLeaseLost is the cause of a work's context ending because its lease lapsed
// and a duplicate took the key.
var ErrLeaseLost = errors.New("idempotency: the lease on the key lapsed, and a duplicate has taken it")
