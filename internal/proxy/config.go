package proxy

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
)

// A Config is what a proxy does. All of it can be reloaded, except Idempotency
// and whether there is a certificate.
type Config struct {
	// Listen is where the application's callers connect. Empty means that it
	// has none, as with a worker that only calls out.
	Listen string

	// Application is where requests to Listen go.
	Application Target

	// Admission says how they are let in. The X-Forwarded headers of the
	// callers that it trusts are kept.
	Admission curfew.Admission

	// Idempotency turns keys on: "memory", or the URL of PostgreSQL or Redis.
	Idempotency string

	// CertFile and KeyFile name PEM files, and turn on TLS at Listen.
	CertFile, KeyFile string

	// Dependencies are what the application calls.
	Dependencies []Dependency

	// Admin is the address for health, metrics and status. Empty means none.
	Admin string

	// Grace is the most time that [Proxy.Shutdown] takes. Zero means [DefaultGrace].
	Grace time.Duration
}

// DefaultGrace ends a shutdown before Kubernetes kills the process, at 30 s.
const DefaultGrace = 25 * time.Second

// A Dependency is a service that the application calls through the proxy.
type Dependency struct {
	Name   string
	Listen string // on loopback
	Target Target
	Policy curfew.Policy
}

// A Target is where requests are forwarded to.
type Target struct {
	// URLs are the replicas. Each has a host and no path, and all have the same
	// scheme: http, https, or h2c for HTTP/2 without TLS.
	URLs []string

	// DNS is a "name:port" whose addresses are the replicas of the only URL.
	DNS string

	// Stale is the age up to which an earlier answer stands in for a failure.
	// Zero means never.
	Stale time.Duration
}

// Options are a proxy's surroundings. The zero value is the real network.
type Options struct {
	// Logger is nil for [slog.Default].
	Logger *slog.Logger

	// Listen and Dial replace TCP.
	Listen func(addr string) (net.Listener, error)
	Dial   func(ctx context.Context, network, addr string) (net.Conn, error)

	// Roots are the authorities for https targets. Nil means the system's.
	Roots *x509.CertPool
}

// Validate returns an error that names the first wrong setting, if there is one.
func (c Config) Validate() error {
	switch {
	case c.Listen == "" && len(c.Application.URLs) > 0:
		return errors.New("there is an application to forward to, but no address to listen on")
	case c.Listen == "" && len(c.Dependencies) == 0:
		return errors.New("nothing to do: there is no address to listen on, for the application or for any of its calls")
	case c.Grace < 0:
		return fmt.Errorf("grace is %v, and cannot be negative", c.Grace)
	case (c.CertFile == "") != (c.KeyFile == ""):
		return errors.New("TLS needs both a certificate and its key")
	}
	// Only a server knows which route patterns it can use.
	if err := curfewhttp.NewServer(http.NotFoundHandler(), curfew.Admission{}).SetAdmission(c.Admission); err != nil {
		return err
	}
	taken := addresses{}
	if c.Listen != "" {
		if err := taken.claim(c.Listen, c.Application, "the application"); err != nil {
			return err
		}
	}
	names := map[string]bool{applicationName: true}
	for _, d := range c.Dependencies {
		if names[d.Name] || d.Name == "" {
			return fmt.Errorf("each dependency needs a name of its own, and %q is not one", d.Name)
		}
		names[d.Name] = true
		if err := d.validate(taken); err != nil {
			return err
		}
	}
	if c.Admin != "" {
		return taken.take(c.Admin, "the admin listener")
	}
	return nil
}

func (d Dependency) validate(taken addresses) error {
	owner := "the call to " + d.Name
	if err := taken.claim(d.Listen, d.Target, owner); err != nil {
		return err
	}
	if host, port, _ := net.SplitHostPort(d.Listen); !isLoopback(host) {
		return fmt.Errorf("%s: anyone could make it through %q; listen on loopback, as in 127.0.0.1:%s", owner, d.Listen, port)
	}
	if err := d.Policy.Validate(); err != nil {
		return fmt.Errorf("%s: %w", owner, err)
	}
	return nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

// addresses maps each address that is listened on to its owner.
type addresses map[string]string

func (a addresses) take(listen, owner string) error {
	_, port, err := net.SplitHostPort(listen)
	if err != nil || !isPort(port) {
		return fmt.Errorf("%s: cannot listen on %q; give a host and a port, as in 127.0.0.1:8080", owner, listen)
	}
	if other, ok := a[listen]; ok && port != "0" {
		return fmt.Errorf("%s and %s both listen on %s", other, owner, listen)
	}
	a[listen] = owner
	return nil
}

// claim checks one listener together with the target that it forwards to.
func (a addresses) claim(listen string, t Target, owner string) error {
	if err := a.take(listen, owner); err != nil {
		return err
	}
	place, err := t.locate()
	if err != nil {
		return fmt.Errorf("%s: %w", owner, err)
	}
	for _, replica := range place.addresses {
		if reaches(replica, listen) {
			return fmt.Errorf("%s: %s is the proxy's own address, so requests would go round for ever", owner, replica)
		}
	}
	return nil
}

// reaches reports whether a connection to addr plainly arrives at listen.
func reaches(addr, listen string) bool {
	host, port, _ := net.SplitHostPort(addr)
	ownHost, ownPort, _ := net.SplitHostPort(listen)
	everywhere := ownHost == "" || net.ParseIP(ownHost).IsUnspecified()
	alias := host == "localhost" && ownHost == "127.0.0.1" || host == "127.0.0.1" && ownHost == "localhost"
	return port == ownPort && (host == ownHost || alias || everywhere && isLoopback(host))
}

func isPort(s string) bool {
	_, err := strconv.ParseUint(s, 10, 16)
	return err == nil
}
