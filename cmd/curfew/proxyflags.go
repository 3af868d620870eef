package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"time"

	"github.com/spf13/cobra"

	"github.com/curfew-go/curfew/curfewconfig"
	"github.com/curfew-go/curfew/internal/proxy"
)

type proxyFlags struct {
	config, service            string
	listen, admin, idempotency string
	cert, key                  string
	to, trusted                []string
	timeout, stale, grace      time.Duration
	logFormat                  choice

	given func(name string) bool
}

func (f *proxyFlags) declare(cmd *cobra.Command) {
	set := cmd.Flags()
	set.SortFlags, f.given = false, set.Changed
	f.logFormat = choice{value: "text", among: []string{"text", "json"}}
	set.StringVar(&f.listen, "listen", "", "accept callers at `ADDR`")
	set.StringArrayVar(&f.to, "to", nil, "the application's `URL`; repeat it for replicas")
	set.DurationVar(&f.timeout, "timeout", 0, "the most that a request gets, to its last byte")
	set.StringSliceVar(&f.trusted, "trusted", nil, "believe the headers of callers in `CIDR`")
	set.StringVar(&f.idempotency, "idempotency", "", "keep idempotency keys in `memory|URL`")
	set.DurationVar(&f.stale, "stale", 0, "cover a failure with an answer up to this old")
	set.StringVar(&f.admin, "admin", "", "serve metrics, health and status at `ADDR`")
	set.DurationVar(&f.grace, "grace", proxy.DefaultGrace, "the time to drain in")
	set.StringVar(&f.cert, "tls-cert", "", "speak TLS, with the certificate in `FILE`")
	set.StringVar(&f.key, "tls-key", "", "the `FILE` of the certificate's key")
	set.StringVar(&f.config, "config", "", "read the settings from `FILE`")
	set.StringVar(&f.service, "service", "", "the `NAME` of this service in that file")
	set.Var(&f.logFormat, "log-format", "how to write the log")
}

// check finds the mistakes that a look at the help would cure.
func (f *proxyFlags) check() error {
	switch {
	case (f.config == "") != (f.service == ""):
		return errors.New("--config and --service go together")
	case f.config == "" && (f.listen == "" || len(f.to) == 0):
		return errors.New("give --listen and --to, or --config and --service")
	case f.timeout < 0:
		return errors.New("--timeout cannot be negative")
	case f.grace <= 0:
		return errors.New("--grace must be more than zero")
	}
	return nil
}

// load reads the file, if there is one, and lays the flags over it.
func (f *proxyFlags) load() (proxy.Config, error) {
	var c proxy.Config
	if f.config != "" {
		service, err := curfewconfig.LoadService(f.config, f.service)
		if err != nil {
			return c, err
		}
		c = proxy.ConfigOf(service)
	}
	trusted, err := parseNetworks(f.trusted)
	for name, set := range map[string]func(){
		"listen":      func() { c.Listen = f.listen },
		"to":          func() { c.Application.URLs = f.to },
		"timeout":     func() { c.Admission.Timeout = f.timeout },
		"trusted":     func() { c.Admission.Trusted = trusted },
		"idempotency": func() { c.Idempotency = f.idempotency },
		"stale":       func() { c.Application.Stale = f.stale },
		"admin":       func() { c.Admin = f.admin },
		"grace":       func() { c.Grace = f.grace },
		"tls-cert":    func() { c.CertFile = f.cert },
		"tls-key":     func() { c.KeyFile = f.key },
	} {
		if f.given(name) {
			set()
		}
	}
	return c, err
}

// parseNetworks takes a single address for a network of its own.
func parseNetworks(texts []string) ([]netip.Prefix, error) {
	var networks []netip.Prefix
	for _, text := range texts {
		network, err := netip.ParsePrefix(text)
		if addr, notOne := netip.ParseAddr(text); notOne == nil {
			network, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("--trusted takes an address or a network such as 10.0.0.0/8, not %q", text)
		}
		networks = append(networks, network)
	}
	return networks, nil
}

func (f *proxyFlags) logger(w io.Writer) *slog.Logger {
	if f.logFormat.value == "json" {
		return slog.New(slog.NewJSONHandler(w, nil))
	}
	return slog.New(slog.NewTextHandler(w, nil))
}
