package lab

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// The lab runs copies of its own program, for three reasons. Virtual time needs
// a *testing.T, which a program can get only from testing.Main, and that exits.
// Trials must not share a scheduler or a heap. And real load must come from
// outside the process that it overloads.
//
// A child reads one job from its standard input, and writes one value to its
// standard output, both as gobs, which unlike JSON can carry NaN.

// childEnv marks a process as a child.
const childEnv = "CURFEW_LAB_CHILD"

// childStartup is ample time for a child to start and read its job.
const childStartup = 400 * time.Millisecond

// A job has exactly one of Trial and Load.
type job struct {
	Protection string
	Trial      *trialJob // yields a Result
	Load       *loadJob  // yields Calls
}

type trialJob struct {
	Scenario string
	Input    []byte
	Case     int
	Clock    Clock
	Seed     uint64
}

type loadJob struct {
	Addr    string // of the queue
	Start   time.Time
	Callers Callers
	Plan    []Request
}

// spawn has a child do j, and returns what that yields.
func spawn[T any](ctx context.Context, j job) (result T, _ error) {
	program, err := os.Executable()
	if err != nil {
		return result, fmt.Errorf("finding this program, to run it again: %w", err)
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program)
	cmd.Env = append(os.Environ(), childEnv+"=1")
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	stdin, err := cmd.StdinPipe() // stays open until the child has exited
	if err != nil {
		return result, err
	}
	if err := cmd.Start(); err != nil {
		return result, err
	}
	sendErr := gob.NewEncoder(stdin).Encode(j)
	if sendErr != nil {
		_ = stdin.Close() // ends a child that is still waiting for its job
	}
	if err := errors.Join(sendErr, cmd.Wait()); err != nil {
		return result, fmt.Errorf("child process: %w\n%s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	err = gob.NewDecoder(&stdout).Decode(&result)
	return result, err
}

func (w *World) offerFromChild(start time.Time, callers Callers, plan []Request) Calls {
	load := &loadJob{Addr: w.sockets.addr(queueHost), Start: start, Callers: callers, Plan: plan}
	calls, err := spawn[Calls](context.Background(), job{Protection: w.protection.Name, Load: load})
	w.fail(err)
	return calls
}

// RunIfChild does a child's job and exits, if the lab started this process, and
// otherwise returns at once. A program that calls [Run], or runs a [Queue] on
// the real clock, must call it first in main or TestMain, with every scenario
// and protection that it uses.
func RunIfChild(scenarios []Scenario, protections ...Protection) {
	if os.Getenv(childEnv) == "" {
		return
	}
	c := child{scenarios: scenarios, protections: protections, out: gob.NewEncoder(os.Stdout)}
	os.Stdout = os.Stderr // keeps the "PASS" of testing.Main out of the result
	if err := c.run(os.Stdin); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

type child struct {
	scenarios   []Scenario
	protections []Protection
	out         *gob.Encoder
}

func (c child) run(in io.Reader) error {
	var j job
	if err := gob.NewDecoder(in).Decode(&j); err != nil {
		return fmt.Errorf("%s is set, but no job came: %w", childEnv, err)
	}
	go func() {
		// The input ends only if the parent dies, and no load may outlive it.
		_, _ = io.Copy(io.Discard, in)
		os.Exit(1)
	}()

	known := append([]Protection{{}}, c.protections...)
	i := slices.IndexFunc(known, func(p Protection) bool { return p.Name == j.Protection })
	switch {
	case i < 0:
		return fmt.Errorf("protection %q was not given to RunIfChild", j.Protection)
	case j.Load != nil:
		return c.load(*j.Load, known[i])
	default:
		return c.trial(*j.Trial, known[i])
	}
}

func (c child) load(j loadJob, p Protection) error {
	w := newWorld(p, Real, 0)
	defer w.close()
	w.sockets.route(queueHost, j.Addr)
	return c.out.Encode(offerFrom(j.Start, j.Callers.client(w), j.Plan))
}

func (c child) trial(j trialJob, p Protection) error {
	i := slices.IndexFunc(c.scenarios, func(s Scenario) bool { return s.Name == j.Scenario })
	if i < 0 {
		return fmt.Errorf("scenario %q was not given to RunIfChild", j.Scenario)
	}
	s := c.scenarios[i]
	if s.Build != nil {
		var err error
		if s.Cases, err = s.Build(j.Input); err != nil {
			return err
		}
	}
	run := func() error {
		result, err := Trial{Case: s.Cases[j.Case], Protection: p, Clock: j.Clock, Seed: j.Seed}.Run()
		if err != nil {
			return err
		}
		return c.out.Encode(result)
	}

	if j.Clock == Virtual {
		exitAfterBubble(run)
	}
	if s.Needs == Processor {
		runtime.GOMAXPROCS(1)
	}
	return run()
}

// exitAfterBubble calls run in virtual time, and exits with a status that says
// whether it succeeded.
func exitAfterBubble(run func() error) {
	runtime.GOMAXPROCS(1)   // a bubble hands over so often that one thread is fastest
	debug.SetGCPercent(300) // trades memory for time in a short life
	test := testing.InternalTest{Name: "Trial", F: func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			if err := run(); err != nil {
				t.Fatal(err)
			}
		})
	}}
	matchAll := func(_, _ string) (bool, error) { return true, nil }
	testing.Main(matchAll, []testing.InternalTest{test}, nil, nil)
}
