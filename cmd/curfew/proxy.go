package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/curfew-go/curfew/internal/proxy"
)

const proxyHelp = `Stand in front of a service in any language. Requests get a deadline, and are
refused in good time under overload. With --config, the service's own calls get
their policies too, each through a listener on loopback.

A flag replaces the file's setting of the same name. SIGHUP reloads the file and
the certificate. SIGTERM and Ctrl-C drain, and a second one cuts that short.

The exit status is 0 after a shutdown, and 2 for bad usage or a failure to run.`

const proxyExamples = `  curfew proxy --listen 127.0.0.1:8080 --to http://127.0.0.1:9000
  curfew proxy --listen :8080 --to http://10.0.0.1:9000 --to http://10.0.0.2:9000
  curfew proxy --config curfew.yaml --service shop --admin 127.0.0.1:9090`

func newProxyCommand() *cobra.Command {
	var flags proxyFlags
	cmd := &cobra.Command{
		Use:     "proxy --listen ADDR --to URL",
		Short:   "Protect a service in any language, as its sidecar",
		Long:    proxyHelp,
		Example: proxyExamples,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flags.check(); err != nil {
				return err
			}
			if err := runProxy(cmd.Context(), flags.load, flags.logger(cmd.ErrOrStderr())); err != nil {
				return runError{err}
			}
			return nil
		},
	}
	flags.declare(cmd)
	return cmd
}

// runProxy serves until it is told to stop.
func runProxy(ctx context.Context, load func() (proxy.Config, error), logger *slog.Logger) error {
	defer runtime.KeepAlive(proxy.Ballast())

	// Before anything listens, or an early SIGHUP would end the process.
	reloads, stops := make(chan os.Signal, 1), make(chan os.Signal, 2)
	signal.Notify(reloads, syscall.SIGHUP)
	signal.Notify(stops, syscall.SIGTERM, os.Interrupt)
	defer signal.Stop(reloads)
	defer signal.Stop(stops)

	config, err := load()
	if err != nil {
		return err
	}
	p, err := proxy.Start(ctx, config, proxy.Options{Logger: logger})
	if err != nil {
		return err
	}
	for {
		select {
		case <-reloads:
			reloadProxy(p, load, logger)
		case sig := <-stops:
			logger.Info("curfew: draining", "signal", sig.String())
			drainProxy(ctx, p, sig == syscall.SIGTERM, stops)
			logger.Info("curfew: stopped")
			return nil
		case err := <-p.Failed():
			drainProxy(ctx, p, false, stops)
			return err
		}
	}
}

func reloadProxy(p *proxy.Proxy, load func() (proxy.Config, error), logger *slog.Logger) {
	config, err := load()
	if err == nil {
		err = p.Reload(config)
	}
	if err != nil {
		logger.Error("curfew: not reloaded; the old settings stay in force", "error", err)
		return
	}
	logger.Info("curfew: reloaded")
}

// drainProxy shuts p down, and hurries at a further signal.
func drainProxy(ctx context.Context, p *proxy.Proxy, linger bool, stops <-chan os.Signal) {
	ctx, hurry := context.WithCancel(ctx)
	defer hurry()
	go func() {
		select {
		case <-stops:
			hurry()
		case <-ctx.Done():
		}
	}()
	p.Shutdown(ctx, linger)
}
