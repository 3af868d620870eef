package main

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// The cores, as taskset names them.
const (
	proxyCore = "0"
	loadCore  = "1"
)

func (b *bench) build() error {
	const module = "github.com/curfew-go/curfew"
	root, err := exec.CommandContext(b.ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return fmt.Errorf("run this in the bench directory: %w", err)
	}
	for dir, program := range map[string]string{strings.TrimSpace(string(root)): "/cmd/curfew", ".": "/bench/proxy/bare"} {
		if out, err := exec.CommandContext(b.ctx, "go", "build", "-C", dir, "-o", b.dir, module+program).CombinedOutput(); err != nil {
			return fmt.Errorf("building %s: %w\n%s", program, err, out)
		}
	}
	return nil
}

// A process is a contender that is ready for requests.
type process struct {
	*exec.Cmd
	addr string
}

func (b *bench) start(c contender, core, backend string) (*process, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	addr := free.Addr().(*net.TCPAddr)
	_ = free.Close()

	file := filepath.Join(b.dir, fmt.Sprintf("%d.yaml", addr.Port)) // Traefik goes by the extension
	fill := strings.NewReplacer("LISTEN", addr.String(), "BACKEND", backend, "DIR", b.dir, "FILE", file).Replace
	if err := os.WriteFile(file, []byte(fill(c.file)), 0o600); err != nil {
		return nil, err
	}
	args := []string{"-c", core}
	for _, arg := range c.command {
		args = append(args, fill(arg))
	}
	p := &process{Cmd: exec.CommandContext(b.ctx, "taskset", args...), addr: addr.String()}
	var output bytes.Buffer
	p.Stdout, p.Stderr = &output, &output
	if err := p.Start(); err != nil {
		return nil, err
	}
	client := http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	for until := time.Now().Add(15 * time.Second); time.Now().Before(until) && b.ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if resp, err := client.Get(p.url()); err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK {
			return p, nil
		}
	}
	p.stop()
	return nil, fmt.Errorf("%s did not start:\n%s", c.name, &output)
}

func (p *process) url() string { return "http://" + p.addr + "/" }

func (p *process) stop() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

// cpu returns the time that p has used, in user space and in the kernel.
func (p *process) cpu() (time.Duration, error) {
	const tick, userField, kernelField = 10 * time.Millisecond, 13, 14
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.Process.Pid))
	if err != nil {
		return 0, err
	}
	fields := strings.Fields(string(stat))
	var user, kernel time.Duration
	_, err = fmt.Sscan(fields[userField]+" "+fields[kernelField], &user, &kernel)
	return (user + kernel) * tick, err
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMiB returns the most memory that p has had resident.
func (p *process) peakMiB() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	match := peakLine.FindSubmatch(status)
	if match == nil {
		return 0, fmt.Errorf("no peak memory for %s: %w", p.addr, err)
	}
	kib, err := strconv.ParseFloat(string(match[1]), 64)
	return kib / 1024, err
}
