// Package storetest checks an implementation of [idempotency.Store].
package storetest

import (
	"bytes"
	"crypto/rand"
	"sync"
	"testing"
	"time"

	"github.com/curfew-go/curfew/idempotency"
)

// A check waits out a brief lifetime, and never a long one, so that a slow
// machine cannot fail it.
const (
	brief = 20 * time.Millisecond
	long  = time.Hour
)

// Run checks store in subtests of t. It uses ids of its own, and leaves records
// that expire within an hour.
func Run(t *testing.T, store idempotency.Store) {
	for _, c := range []struct {
		name  string
		check func(*slot)
	}{
		{"FirstClaimWins", firstClaimWins},
		{"OneOfManyClaimsWins", oneOfManyClaimsWins},
		{"IDsAreSeparate", idsAreSeparate},
		{"ResultIsKeptExactly", resultIsKeptExactly},
		{"ResultIsFinal", resultIsFinal},
		{"ResultOutlivesTheLease", resultOutlivesTheLease},
		{"ResultExpires", resultExpires},
		{"ReleaseFrees", releaseFrees},
		{"RenewalSetsTheLease", renewalSetsTheLease},
		{"DuplicatesDoNotProlong", duplicatesDoNotProlong},
		{"FormerOwnerChangesNothing", formerOwnerChangesNothing},
		{"LapsedOwnerMayGoOn", lapsedOwnerMayGoOn},
	} {
		t.Run(c.name, func(t *testing.T) { c.check(newSlot(t, store)) })
	}
}

func firstClaimWins(s *slot) {
	a := record()
	s.claim(a, long, a)
	s.holds(a)
	s.claim(a, long, a) // as after a lost reply
}

func oneOfManyClaimsWins(s *slot) {
	for round := range 10 {
		s := newSlot(s.T, s.store)
		if round%2 == 1 {
			s.lapsed()
		}
		var claims, seen [16][]byte
		var wg sync.WaitGroup
		for i := range claims {
			claims[i] = record()
			wg.Go(func() {
				var err error
				if seen[i], err = s.store.Claim(s.Context(), s.id, claims[i], long); err != nil {
					s.Errorf("Claim: %v", err)
				}
			})
		}
		wg.Wait()
		winners := 0
		for i := range claims {
			s.holds(seen[i])
			if bytes.Equal(seen[i], claims[i]) {
				winners++
			}
		}
		if winners != 1 {
			s.Fatalf("%d of %d simultaneous claims won, want 1", winners, len(claims))
		}
	}
}

func idsAreSeparate(s *slot) {
	other := newSlot(s.T, s.store)
	a, b := s.take(long), other.take(long)
	s.release(a)
	other.holds(b)
}

func resultIsKeptExactly(s *slot) {
	a, result := s.take(long), make([]byte, 1<<20+100)
	rand.Read(result)
	s.complete(a, result, long, true)
	s.holds(result)
	s.complete(a, result, long, true) // as after a lost reply
}

func resultIsFinal(s *slot) {
	a, result := s.take(long), record()
	s.complete(a, result, long, true)
	s.isBeyond(a, result)
}

func resultOutlivesTheLease(s *slot) {
	a, result := s.take(brief), record()
	s.complete(a, result, long, true)
	lapse()
	s.holds(result)
}

func resultExpires(s *slot) {
	a := s.take(long)
	s.renew(a, long, true)
	s.complete(a, record(), brief, true)
	lapse()
	s.take(long)
}

func releaseFrees(s *slot) {
	a := s.take(long)
	s.renew(a, long, true)
	s.release(a)
	s.release(a) // as after a lost reply
	s.take(long)
}

func renewalSetsTheLease(s *slot) {
	a := s.take(brief)
	s.renew(a, long, true)
	lapse()
	s.holds(a)

	s = newSlot(s.T, s.store)
	s.renew(s.take(brief), brief, true)
	lapse()
	s.take(long)
}

func duplicatesDoNotProlong(s *slot) {
	s.take(brief)
	b := record()
	if _, err := s.store.Claim(s.Context(), s.id, b, long); err != nil {
		s.Fatalf("Claim: %v", err)
	}
	lapse()
	s.claim(b, long, b)
}

func formerOwnerChangesNothing(s *slot) {
	a := s.lapsed()
	b, result := s.take(brief), record()
	s.renew(b, long, true)
	lapse()
	s.isBeyond(a, b)
	s.complete(b, result, long, true)
	s.isBeyond(a, result)
}

func lapsedOwnerMayGoOn(s *slot) {
	a := s.lapsed()
	s.renew(a, long, true)
	s.holds(a)

	s = newSlot(s.T, s.store)
	result := record()
	s.complete(s.lapsed(), result, long, true)
	s.holds(result)
}

// A slot is one id in a store. Its methods fail the test on a wrong answer.
type slot struct {
	*testing.T
	store idempotency.Store
	id    string
}

func newSlot(t *testing.T, store idempotency.Store) *slot {
	return &slot{T: t, store: store, id: rand.Text()}
}

// record returns a new record that is not valid text.
func record() []byte { return []byte("\x00\xff" + rand.Text()) }

func lapse() { time.Sleep(2 * brief) }

func (s *slot) claim(claim []byte, lease time.Duration, want []byte) {
	s.Helper()
	if got, err := s.store.Claim(s.Context(), s.id, claim, lease); err != nil || !bytes.Equal(got, want) {
		s.Fatalf("Claim(%q) = %.40q, %v; want %.40q", claim, got, err, want)
	}
}

// take claims the slot, which must be free.
func (s *slot) take(lease time.Duration) []byte {
	s.Helper()
	claim := record()
	s.claim(claim, lease, claim)
	return claim
}

// lapsed returns a claim whose lease has run out.
func (s *slot) lapsed() []byte {
	s.Helper()
	defer lapse()
	return s.take(brief)
}

func (s *slot) holds(want []byte) {
	s.Helper()
	s.claim(record(), long, want)
}

// isBeyond checks that the owner of claim can do nothing about current.
func (s *slot) isBeyond(claim, current []byte) {
	s.Helper()
	s.renew(claim, brief, false)
	s.complete(claim, record(), brief, false)
	s.release(claim)
	lapse()
	s.holds(current)
}

func (s *slot) renew(claim []byte, lease time.Duration, want bool) {
	s.Helper()
	if got, err := s.store.Renew(s.Context(), s.id, claim, lease); err != nil || got != want {
		s.Fatalf("Renew = %t, %v; want %t", got, err, want)
	}
}

func (s *slot) complete(claim, result []byte, retention time.Duration, want bool) {
	s.Helper()
	if got, err := s.store.Complete(s.Context(), s.id, claim, result, retention); err != nil || got != want {
		s.Fatalf("Complete = %t, %v; want %t", got, err, want)
	}
}

func (s *slot) release(claim []byte) {
	s.Helper()
	if err := s.store.Release(s.Context(), s.id, claim); err != nil {
		s.Fatalf("Release: %v", err)
	}
}
