//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A runningProxy is the program in a process of its own.
type runningProxy struct {
	*testing.T
	cmd *exec.Cmd
	log *bufio.Scanner
	url string
}

func startProxyProcess(t *testing.T, args ...string) *runningProxy {
	p := &runningProxy{T: t, cmd: exec.CommandContext(t.Context(), "curfew", append([]string{"proxy"}, args...)...)}
	log, err := p.cmd.StderrPipe()
	p.check(err)
	p.check(p.cmd.Start())
	watchdog := time.AfterFunc(time.Minute, func() { _ = p.cmd.Process.Kill() })
	t.Cleanup(func() {
		watchdog.Stop()
		_ = p.cmd.Wait()
	})
	p.log = bufio.NewScanner(log)
	_, addr, _ := strings.Cut(p.await(`for="the application"`), "address=")
	p.url = "http://" + addr
	return p
}

func (p *runningProxy) check(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

// await returns the next line of the log that holds text.
func (p *runningProxy) await(text string) string {
	p.Helper()
	for p.log.Scan() {
		if strings.Contains(p.log.Text(), text) {
			return p.log.Text()
		}
	}
	p.Fatalf("the log ended without %q", text)
	return ""
}

func (p *runningProxy) signal(s syscall.Signal, logged string) string {
	p.Helper()
	p.check(p.cmd.Process.Signal(s))
	return p.await(logged)
}

// get returns the body of the answer, or the text of the error.
func (p *runningProxy) get() string {
	resp, err := http.Get(p.url)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return string(body)
}

func serveForProxy(t *testing.T, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func TestProxyReloadsAtSIGHUP(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "curfew.yaml")
	write := func(name, timeout string) {
		to := serveForProxy(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, name) })
		text := fmt.Sprintf("services:\n  shop:\n    timeout: %s\n    proxy: {listen: 'shop.invalid:1', to: %q}\n", timeout, to)
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("old", "30s")
	p := startProxyProcess(t, "--config", file, "--service", "shop", "--listen", "127.0.0.1:0") // the flag wins

	write("wrong", "30")
	if line := p.signal(syscall.SIGHUP, "not reloaded"); !strings.Contains(line, "curfew.yaml:3:14") {
		t.Errorf("no line and column in %s", line)
	}
	if got := p.get(); got != "old" {
		t.Errorf("after a bad file, got %q", got)
	}
	write("new", "30s")
	p.signal(syscall.SIGHUP, "curfew: reloaded")
	if got := p.get(); got != "new" {
		t.Errorf("after a reload, got %q", got)
	}
}

func TestProxyDrainsAtSIGTERM(t *testing.T) {
	t.Parallel()
	for _, hurried := range []bool{false, true} {
		begun, finish, answer := make(chan struct{}), make(chan struct{}), make(chan string)
		to := serveForProxy(t, func(w http.ResponseWriter, r *http.Request) {
			close(begun)
			select {
			case <-finish:
				fmt.Fprint(w, "whole")
			case <-r.Context().Done():
			}
		})
		p := startProxyProcess(t, "--listen", "127.0.0.1:0", "--to", to, "--timeout", "1h", "--grace", "1h")
		go func() { answer <- p.get() }()
		<-begun
		p.signal(syscall.SIGTERM, "draining")
		if hurried {
			p.signal(syscall.SIGTERM, "cutting")
		} else {
			close(finish)
		}
		if got := <-answer; (got == "whole") == hurried {
			t.Errorf("with a second signal %v, got %q", hurried, got)
		}
		p.await("stopped")
		p.check(p.cmd.Wait())
	}
}

func TestProxyNamesAMistakeAndExitsWith2(t *testing.T) {
	t.Parallel()
	const good = "--listen 127.0.0.1:0 --to http://127.0.0.1:9000 "
	for args, want := range map[string]string{
		"":                                  "give --listen and --to",
		"--config curfew.yaml":              "--config and --service go together",
		"--config none.yaml --service shop": "none.yaml",
		"--listen 8080 --to http://app":     "give a host and a port",
		good + "--to app:9000":              "give an http, https or h2c URL",
		good + "--stale 5":                  `must be a duration like "30s"`,
		good + "--trusted everyone":         "--trusted takes an address or a network",
		good + "--idempotency disk":         `must be "memory"`,
		good + "--tls-cert cert.pem":        "needs both",
	} {
		cmd := exec.CommandContext(t.Context(), "curfew", strings.Fields("proxy "+args)...)
		out, _ := cmd.CombinedOutput()
		if status := cmd.ProcessState.ExitCode(); status != 2 || !strings.Contains(string(out), want) {
			t.Errorf("%s: status %d and %q, want 2 and %q", args, status, out, want)
		}
	}
}
