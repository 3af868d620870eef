package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// The hops, from the top. Each but the first has two replicas.
const (
	shop  = "shop"
	stock = "stock"
	bank  = "bank"
)

// longest is the shop's timeout, which runs to an answer's last byte.
const longest = 2 * time.Second

// A service is one replica of a hop: an application with its sidecar.
type service struct {
	name, hop, below string
	app, proxy       *process
	admin, door      string // where its sidecar has metrics, and takes its calls

	// steady sidecars are never killed or stopped, so a leak in them adds up.
	steady bool
}

type chain struct {
	dir      string
	services []*service
}

func newChain(ctx context.Context, dir string) (*chain, error) {
	curfew, err := buildCurfew(ctx, dir)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := &chain{dir: dir, services: []*service{
		{name: "shop", hop: shop, below: stock, steady: true},
		{name: "stock-a", hop: stock, below: bank, steady: true},
		{name: "stock-b", hop: stock, below: bank},
		{name: "bank-a", hop: bank, steady: true},
		{name: "bank-b", hop: bank},
	}}
	var free ports
	for _, s := range c.services {
		s.app = &process{name: s.name, log: filepath.Join(dir, s.name+".log")}
		s.proxy = &process{name: "the sidecar of " + s.name, log: filepath.Join(dir, s.name+"-proxy.log")}
		for _, addr := range []*string{&s.app.addr, &s.proxy.addr, &s.admin, &s.door} {
			if *addr, err = free.next(); err != nil {
				return nil, err
			}
		}
		s.app.command = []string{self, applicationCommand, s.hop, s.app.addr, s.door, c.ledger()}
		s.proxy.command = []string{curfew, "proxy", "--config", c.file(), "--service", s.name}
	}
	return c, nil
}

func buildCurfew(ctx context.Context, dir string) (string, error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/curfew-go/curfew").Output()
	if err != nil {
		return "", fmt.Errorf("run this in the bench directory: %w", err)
	}
	program := filepath.Join(dir, "curfew")
	build := exec.CommandContext(ctx, "go", "build", "-C", strings.TrimSpace(string(root)), "-o", program, "./cmd/curfew")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building curfew: %w\n%s", err, out)
	}
	return program, nil
}

func (c *chain) entrance() *service { return c.services[0] }
func (c *chain) file() string       { return filepath.Join(c.dir, "curfew.yaml") }
func (c *chain) ledger() string     { return filepath.Join(c.dir, "runs") }

// configure writes curfew.yaml, with policy as a line in each call.
func (c *chain) configure(policy string) error {
	text := []byte("services:\n")
	for _, s := range c.services {
		text = fmt.Appendf(text, `  %s:
    timeout: %v
    routes: {%s: {}, %s: {}}
    proxy: {listen: %q, to: "http://%s", admin: %q, grace: 2s}
`, s.name, longest, patientRoute, impatientRoute, s.proxy.addr, s.app.addr, s.admin)
		if s.below == "" {
			continue
		}
		var replicas []string
		for _, replica := range c.services {
			if replica.hop == s.below {
				replicas = append(replicas, `"http://`+replica.proxy.addr+`"`)
			}
		}
		text = fmt.Appendf(text, `    calls:
      - to: %s-a
        proxy: {listen: %q, to: [%s]}
        %s
`, s.below, s.door, strings.Join(replicas, ", "), policy)
	}
	// In one step, since a sidecar may be reading it.
	if err := os.WriteFile(c.file()+".new", text, 0o600); err != nil {
		return err
	}
	return os.Rename(c.file()+".new", c.file())
}

func (c *chain) start(ctx context.Context) error {
	if err := c.configure(""); err != nil {
		return err
	}
	for _, s := range slices.Backward(c.services) {
		for _, p := range []*process{s.app, s.proxy} {
			if err := p.start(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *chain) stop() {
	for _, s := range c.services {
		_ = s.proxy.end(syscall.SIGKILL)
		_ = s.app.end(syscall.SIGKILL)
	}
}

// logged counts the times that the sidecars have logged text.
func (c *chain) logged(text string) (int, error) {
	n := 0
	for _, s := range c.services {
		log, err := os.ReadFile(s.proxy.log)
		if err != nil {
			return 0, err
		}
		n += bytes.Count(log, []byte(text))
	}
	return n, nil
}

// panics counts by their traces, which fatal errors have too.
func (c *chain) panics() (int, error) { return c.logged("[running]") }
