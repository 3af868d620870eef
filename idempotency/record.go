package idempotency

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// A record is what a store holds for a key:
//
//	version (1) | state (1) | owner (16) | credentials (32) | fingerprint (32) | value
//
// The version also covers the layout of a recorded HTTP answer.
type record []byte

const (
	formatVersion = 1

	stateAt       = 1
	ownerAt       = stateAt + 1
	credentialsAt = ownerAt + 16
	fingerprintAt = credentialsAt + sha256.Size
	valueAt       = fingerprintAt + sha256.Size
)

type state byte

const (
	stateRunning state = iota + 1
	stateSucceeded
	stateFailed
	stateNotKept
)

// newClaim returns the record of work in progress for req, under a new owner.
// The key, which no store sees, salts the digests.
func newClaim(req Request) record {
	if req.Caller != "" {
		req.Credentials = ""
	}
	credentials, fingerprint := digest(req.Key, req.Credentials), digest(req.Key, req.Fingerprint)
	claim := make(record, valueAt)
	claim[0], claim[stateAt] = formatVersion, byte(stateRunning)
	rand.Read(claim[ownerAt:credentialsAt])
	copy(claim[credentialsAt:], credentials[:])
	copy(claim[fingerprintAt:], fingerprint[:])
	return claim
}

// ended returns the record that takes the place of the claim r.
func (r record) ended(s state, value []byte) record {
	result := slices.Concat(r, value)
	result[stateAt] = byte(s)
	return result
}

var errUnreadable = errors.New("its record is unreadable")

// answer returns what r has to say to the duplicate that wanted claim.
func (r record) answer(claim record) (Result, error) {
	switch {
	case len(r) > 0 && r[0] != formatVersion:
		return Result{}, unavailable(fmt.Errorf("%w: it has format %d, and this program reads format %d", errUnreadable, r[0], formatVersion))
	case len(r) < valueAt:
		return Result{}, unavailable(errUnreadable)
	case !bytes.Equal(r[credentialsAt:fingerprintAt], claim[credentialsAt:fingerprintAt]):
		return Result{}, ErrOtherCredentials // first, so that a stranger cannot test guesses at the request
	case !bytes.Equal(r[fingerprintAt:valueAt], claim[fingerprintAt:]):
		return Result{}, ErrOtherRequest
	}
	result := Result{Value: append([]byte(nil), r[valueAt:]...), Replayed: true}
	switch state(r[stateAt]) {
	case stateRunning:
		return Result{}, ErrInProgress
	case stateSucceeded:
		return result, nil
	case stateFailed:
		return result, ErrFailed
	case stateNotKept:
		return result, ErrNotKept
	default:
		return Result{}, unavailable(errUnreadable)
	}
}

func unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }

// digest hashes parts so that no other list of parts gives the same input.
func digest(parts ...string) [sha256.Size]byte {
	input := make([]byte, 0, 256)
	for _, part := range parts {
		input = appendString(input, part)
	}
	return sha256.Sum256(input)
}

func appendString(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}
