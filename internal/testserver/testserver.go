// Package testserver gives tests real PostgreSQL and Redis servers on loopback,
// and a [Proxy] that breaks the connections to them.
//
// A test binary starts each server once, when it is first asked for. Its
// TestMain must go through [Main]:
//
//	func TestMain(m *testing.M) { testserver.Main(m) }
//
// To look for leaked goroutines as well:
//
//	func TestMain(m *testing.M) { goleak.VerifyTestMain(testserver.Wrap(m)) }
//
// A test is skipped if its server is not installed, but fails if CI=true.
package testserver

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"
)

// Main runs the tests, stops the servers that they started, and exits.
func Main(m *testing.M) { os.Exit(Wrap(m).Run()) }

// A Runner runs tests and returns their exit status, as [testing.M] does.
type Runner interface{ Run() int }

// Wrap returns a Runner that runs m and then stops the servers.
func Wrap(m Runner) Runner { return wrapped{m} }

type wrapped struct{ tests Runner }

var inMain atomic.Bool

func (w wrapped) Run() int {
	inMain.Store(true)
	defer postgres.stop()
	defer redis.stop()
	return w.tests.Run()
}

var errNotInstalled = errors.New("not installed")

// A shared server is started for the first test that needs it.
type shared struct {
	start func() (*process, error)

	once    sync.Once
	process *process
	err     error
}

// addr returns the address of the running server, or ends the test.
func (s *shared) addr(t testing.TB) string {
	t.Helper()
	if !inMain.Load() {
		t.Fatal("testserver: TestMain must call testserver.Main or testserver.Wrap")
	}
	s.once.Do(func() { s.process, s.err = s.start() })
	switch {
	case errors.Is(s.err, errNotInstalled) && os.Getenv("CI") != "true":
		t.Skipf("testserver: %v", s.err)
	case s.err != nil:
		t.Fatalf("testserver: %v", s.err)
	}
	return s.process.addr
}

func (s *shared) stop() {
	if s.process != nil {
		s.process.stop()
	}
}
