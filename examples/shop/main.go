// Shop is a small system that gives a lesser answer rather than none: a partial
// page, a stale price, and an order whose payment is checked later.
//
//	go run ./examples/shop                          # a tour of the outages
//	go run ./examples/shop -listen 127.0.0.1:8080   # try them yourself
//
// It keeps its data in memory, unless it is given -postgres or -redis.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"
)

type config struct {
	listen, postgres, redis string
	timeout                 time.Duration
}

func main() {
	var c config
	flag.StringVar(&c.listen, "listen", "", "serve at this `address` instead of giving a tour")
	flag.StringVar(&c.postgres, "postgres", "", "keep orders and charges at this `URL`")
	flag.StringVar(&c.redis, "redis", "", "count sales at this `URL`")
	flag.DurationVar(&c.timeout, "timeout", time.Second, "the time that a request gets")
	flag.Parse()
	if c.timeout <= 0 {
		log.Fatalf("-timeout is %v, but must be positive", c.timeout)
	}
	if err := run(c); err != nil {
		log.Fatal(err)
	}
}

func run(c config) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	s := &system{config: c}
	defer s.close()
	if err := s.start(ctx); err != nil {
		return err
	}
	if c.listen == "" {
		return tour(ctx, os.Stdout, s.url, hung)
	}
	fmt.Printf("The shop is at %s/products/kettle\n", s.url)
	<-ctx.Done()
	return nil
}
