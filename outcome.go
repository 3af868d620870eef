package curfew

import (
	"cmp"
	"database/sql"
	"errors"
	"io/fs"
	"strconv"
	"time"
)

// An Outcome is what became of one attempt. It decides whether the attempt is
// repeated, and what the breaker counts. Zero means not yet classified.
type Outcome uint8

const (
	// OutcomeAnswered is a success, or an error that is a proper answer, such
	// as "not found". It is not repeated, and the breaker counts a success.
	OutcomeAnswered Outcome = iota + 1

	// OutcomeNotRun means that the operation certainly did not start. Any
	// operation is repeated, and the breaker counts a failure.
	OutcomeNotRun

	// OutcomeRefused means that the callee asked for less traffic. It is
	// repeated if that is safe, and the breaker counts nothing.
	OutcomeRefused

	// OutcomeFailed is any other error. It is repeated if that is safe, and
	// the breaker counts a failure.
	OutcomeFailed

	// OutcomeUnknown means that no answer came. It is treated as a failure.
	OutcomeUnknown

	// OutcomeAbandoned means that the cause lies on the calling side. It is
	// not repeated, and the breaker counts nothing.
	OutcomeAbandoned
)

func (o Outcome) String() string {
	return nameOf(o, "", "answered", "not-run", "refused", "failed", "unknown", "abandoned")
}

func nameOf[E ~uint8](e E, names ...string) string {
	if int(e) < len(names) {
		return names[e]
	}
	return strconv.Itoa(int(e))
}

// Permanent marks err as a proper answer, which a repeat would not change.
// Like the other marks, it keeps err's text, unwraps to it, and is nil for nil.
func Permanent(err error) error { return newMark(mark{err: err, outcome: OutcomeAnswered}) }

// NotRun marks err as proof that the function returning it has had no effect,
// so that even [Do] may repeat it.
func NotRun(err error) error { return newMark(mark{err: err, outcome: OutcomeNotRun}) }

// RetryAfter marks err as the callee's request to wait for at least d. If d
// does not fit before the deadline, the call ends at once.
func RetryAfter(err error, d time.Duration) error {
	return newMark(mark{err: err, after: max(d, 0)})
}

type mark struct {
	err     error
	outcome Outcome // zero for RetryAfter
	after   time.Duration
}

func newMark(m mark) error {
	if m.err == nil {
		return nil
	}
	return &m
}

func (m *mark) Error() string { return m.err.Error() }
func (m *mark) Unwrap() error { return m.err }

// marks is what the marks on an error add up to.
type marks struct {
	outcome Outcome
	paced   bool // there was a RetryAfter
	after   time.Duration
}

// marksOf reads the marks on err. Those inside an [Error] were made for another
// call, and are not read.
func marksOf(err error) (m marks) {
	for ; err != nil; err = errors.Unwrap(err) {
		switch e := err.(type) { //nolint:errorlint // This is the walk that errors.As does, with a stop.
		case *Error:
			return m
		case *mark:
			m.merge(marks{outcome: e.outcome, paced: e.outcome == 0, after: e.after})
		case interface{ Unwrap() []error }:
			for _, part := range e.Unwrap() {
				inner := marksOf(part)
				if inner.outcome == OutcomeNotRun {
					inner.outcome = 0 // the other parts may have run
				}
				m.merge(inner)
			}
		}
	}
	return m
}

func (m *marks) merge(inner marks) {
	m.outcome = cmp.Or(m.outcome, inner.outcome)
	m.paced = m.paced || inner.paced
	m.after = max(m.after, inner.after)
}

// A Verdict is an adapter's account of an attempt. The zero value is a success.
type Verdict struct {
	// Err is the cause of a failure, or an error that is a proper answer.
	Err error

	// Outcome is the adapter's reading of Err. Marks and [Policy].Classify come
	// first. Zero leaves it to the rules of [Do].
	Outcome Outcome

	// Unsent says that the operation certainly did not run, which
	// OutcomeNotRun implies.
	Unsent bool

	// Final says that a repeat cannot help.
	Final bool

	// Spent says that a hop below has spent its retries or is overloaded, so
	// that neither this hop nor any above should repeat.
	Spent bool

	// Late says that the callee refused for lack of time.
	Late bool

	// RetryAfter is the shortest pause that the callee allows.
	RetryAfter time.Duration

	// Open says that the attempt's value is still to be read, so that the
	// attempt lasts until [Attempt.End].
	Open bool
}

// classify fills in v.Outcome, for a v with an error.
func (s *settings) classify(v *Verdict) {
	m := marksOf(v.Err)
	v.RetryAfter = max(v.RetryAfter, m.after)
	v.Unsent = v.Unsent || v.Outcome == OutcomeNotRun
	if m.outcome == 0 && s.Classify != nil {
		m.outcome = s.Classify(v.Err)
	}
	switch v.Outcome = cmp.Or(m.outcome, v.Outcome); {
	case v.Outcome != 0:
	case m.paced:
		v.Outcome = OutcomeRefused
	case errors.Is(v.Err, sql.ErrNoRows), errors.Is(v.Err, fs.ErrNotExist):
		v.Outcome = OutcomeAnswered
	default:
		v.Outcome = OutcomeFailed
	}
	v.Unsent = v.Unsent || v.Outcome == OutcomeNotRun
}
