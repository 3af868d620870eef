// Soak runs a chain of services behind real curfew proxy processes, on loopback,
// through hangs, resets, kill -9, reloads and overload.
//
//	go run -C bench ./soak [-for 15m] [-seed 1]
//
// It needs Linux. The exit status is 1 if a check fails, and the logs are then kept.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

var (
	length = flag.Duration("for", 15*time.Minute, "how long the faults go on, rests apart")
	seed   = flag.Uint64("seed", 1, "what fixes the arrivals and the faults")
	slack  = flag.Duration("slack", 500*time.Millisecond, "how late the scheduler may make an answer")
)

// After each round the chain rests, and what the proxies still hold is counted.
const rounds = 10

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 && os.Args[1] == applicationCommand {
		log.Fatal(serveApplication(os.Args[2:]))
	}
	flag.Parse()
	if *length < time.Minute || flag.NArg() > 0 {
		log.Fatal("soak takes only flags, and -for at least 1m")
	}
	dir, err := os.MkdirTemp("", "curfew-soak")
	if err != nil {
		log.Fatal(err)
	}
	if err := soak(dir); err != nil {
		log.Fatalf("%v; the logs are in %s", err, dir)
	}
	_ = os.RemoveAll(dir)
}

func soak(dir string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	c, err := newChain(ctx, dir)
	if err != nil {
		return err
	}
	defer c.stop()
	if err := c.start(ctx); err != nil {
		return err
	}

	callers := newCallers(c.entrance().proxy.addr, rand.New(rand.NewPCG(*seed, 1)))
	faults := &chaos{chain: c, callers: callers, done: map[string]int{}}
	watches, err := watchSteady(c)
	if err != nil {
		return err
	}
	fmt.Println("Each proxy that is never killed, at rest: goroutines, descriptors, MiB of heap, MiB resident.")
	unrecovered := 0
	for round := range uint64(rounds) {
		if err := runRound(ctx, faults, watches, rand.New(rand.NewPCG(*seed, 2+round))); err != nil {
			return err
		}
		if !callers.recovered(ctx) {
			unrecovered++
		}
		callers.closeIdle()
		fmt.Printf("round %2d, %6d requests:", round+1, len(callers.visits))
		for _, w := range watches {
			if err := w.rest(ctx); err != nil {
				return err
			}
			fmt.Printf("   %s %v", w.name, w.rests[round])
		}
		fmt.Println()
	}

	e := evidence{visits: callers.visits, watches: watches, unrecovered: unrecovered, slack: *slack}
	if e.counters, err = scrape(c.entrance().admin); err != nil {
		return err
	}
	if e.runs, err = readRuns(c.ledger()); err != nil {
		return err
	}
	if e.panics, err = c.panics(); err != nil {
		return err
	}
	fmt.Printf("\nfaults: %s\nanswers: %s\n\n", tally(faults.done), tally(e.answers()))
	if !report(os.Stdout, e.judge()) {
		return errors.New("a check failed")
	}
	return nil
}

// runRound returns when every fault has healed and every caller has left.
func runRound(ctx context.Context, faults *chaos, watches []*watch, random *rand.Rand) error {
	round, end := context.WithTimeout(ctx, *length/rounds)
	var all sync.WaitGroup
	defer all.Wait()
	defer end()
	all.Go(func() { faults.callers.arrive(round) })
	for _, w := range watches {
		all.Go(func() { w.follow(round) })
	}
	for round.Err() == nil {
		if err := faults.strike(ctx, random); err != nil {
			return err
		}
		pause(round, between(random, 0, 3*time.Second))
	}
	return ctx.Err()
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// eventually reports whether ok came true within patience.
func eventually(ctx context.Context, patience time.Duration, ok func() bool) bool {
	for end := time.Now().Add(patience); ctx.Err() == nil && time.Now().Before(end); pause(ctx, 100*time.Millisecond) {
		if ok() {
			return true
		}
	}
	return false
}
