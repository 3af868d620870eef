// Proxy compares curfew proxy with other proxies, on loopback, in about two minutes.
//
//	go run ./proxy [-only speed|goodput] [-traefik PATH]
//	go run ./proxy -profile cpu.pprof
//
// It needs Linux with two cores, taskset, wrk, nginx, haproxy and traefik. Each
// proxy has the first core, and its callers and its backend share the second.
// The exit status is 1 if curfew misses a target.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"
)

var (
	only    = flag.String("only", "", "measure only `speed or goodput`")
	rounds  = flag.Int("rounds", 5, "how often the speed of each proxy is measured, for 2 s")
	traefik = flag.String("traefik", "traefik", "the `path` of Traefik")
	profile = flag.String("profile", "", "write a CPU profile of curfew to `file`, and compare nothing")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if *rounds < 1 || *only != "" && *only != "speed" && *only != "goodput" {
		return errors.New("-only takes speed or goodput, and -rounds at least 1")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "curfew-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	b := &bench{ctx: ctx, dir: dir}
	if *profile != "" {
		return b.profile(*profile)
	}
	if err := b.build(); err != nil {
		return err
	}
	if *only != "goodput" {
		err = b.speed()
	}
	if *only != "speed" && err == nil {
		err = b.goodput()
	}
	if err == nil && b.missed {
		err = errors.New("a target was missed")
	}
	return err
}

type bench struct {
	ctx    context.Context
	dir    string
	missed bool
}

func (b *bench) target(met bool, format string, args ...any) {
	verdict := "met   "
	if !met {
		verdict, b.missed = "MISSED", true
	}
	fmt.Println(verdict, fmt.Sprintf(format, args...))
}
