package polyglot_test

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/curfew-go/curfew/curfewconfig"
	"github.com/curfew-go/curfew/internal/proxy"
	"github.com/curfew-go/curfew/internal/proxy/crowd"
)

var long = flag.Bool("long", false, "also measure goodput, which takes a minute and a quiet machine")

var services = [...]struct {
	name    string
	command []string
}{
	{"shop", []string{"python3", "-B", "shop.py"}},
	{"stock", []string{"node", "stock.js"}},
	{"warehouse", []string{"python3", "-B", "warehouse.py"}},
}

type chain struct {
	*testing.T
	entrance     string
	applications [len(services)]string
}

// startChain starts the services from the bottom up, on free ports in place of
// those in curfew.yaml.
func startChain(t *testing.T, sidecars bool) *chain {
	const anyPort = "127.0.0.1:0"
	file, err := curfewconfig.Load("curfew.yaml")
	check(t, err)
	c := &chain{T: t}
	for i := len(services) - 1; i >= 0; i-- {
		if !sidecars {
			c.applications[i] = run(t, services[i].command, c.entrance)
			c.entrance = c.applications[i]
			continue
		}
		config, below := proxy.ConfigOf(file.Services[services[i].name]), ""
		config.Listen = anyPort
		for j := range config.Dependencies {
			d := &config.Dependencies[j]
			d.Listen, d.Target.URLs, below = anyPort, []string{c.entrance}, d.Name
		}
		p, err := proxy.Start(t.Context(), config, proxy.Options{Logger: slog.New(slog.DiscardHandler)})
		check(t, err)
		t.Cleanup(func() { p.Shutdown(t.Context(), false) })
		c.applications[i] = run(t, services[i].command, "http://"+p.CallAddr(below))
		config.Application.URLs = []string{c.applications[i]}
		check(t, p.Reload(config))
		c.entrance = "http://" + p.Addr()
	}
	return c
}

// run starts a service, and returns its URL.
func run(t *testing.T, command []string, below string) string {
	if _, err := exec.LookPath(command[0]); err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	cmd := exec.CommandContext(t.Context(), command[0], append(command[1:], "0", below)...)
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	addr, err := bufio.NewReader(out).ReadString('\n')
	check(t, err)
	return "http://" + strings.TrimSpace(addr)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (c *chain) get(url string, deadline time.Duration) (status int, body string) {
	req, _ := http.NewRequestWithContext(c.Context(), http.MethodGet, url, nil)
	req.Header.Set("Curfew-Timeout-Ms", fmt.Sprint(deadline.Milliseconds()))
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		c.Error(err)
		return 0, ""
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, strings.TrimSpace(string(text))
}

// started returns how many requests each service has begun, by its own count.
func (c *chain) started() (counts [len(services)]int) {
	for i, url := range c.applications {
		_, text := c.get(url+"/count", time.Minute)
		n, err := strconv.Atoi(text)
		check(c.T, err)
		counts[i] = n
	}
	return counts
}

func TestChain(t *testing.T) {
	for _, c := range []struct {
		name     string
		sidecars bool
		status   int
		started  [3]int
	}{
		{"without sidecars all three work", false, http.StatusOK, [3]int{1, 1, 1}},
		{"with them only the first does", true, http.StatusGatewayTimeout, [3]int{1, 0, 0}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			chain := startChain(t, c.sidecars)
			start := time.Now()
			status, body := chain.get(chain.entrance+"/slow", 500*time.Millisecond)
			t.Logf("%d after %v: %s", status, time.Since(start).Round(time.Millisecond), body)
			time.Sleep(500 * time.Millisecond) // for work that should not go on
			if started := chain.started(); status != c.status || started != c.started {
				t.Errorf("status %d, started %v; want %d and %v", status, started, c.status, c.started)
			}
		})
	}
}

func TestAmplification(t *testing.T) {
	t.Parallel()
	c := startChain(t, true)
	// Five hops could retry, which would make 243 requests of one.
	c.get(c.entrance+"/broken", 5*time.Second)
	if started := c.started(); started != [3]int{1, 1, 3} {
		t.Errorf("one request started %v, want retries at the bottom only", started)
	}

	const requests, callers = 1000, 20
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for range requests / callers {
				if status, _ := c.get(c.entrance+"/broken", 2*time.Second); status < 500 {
					t.Errorf("status %d, want a failure", status)
				}
			}
		})
	}
	all.Wait()
	started := c.started()
	t.Logf("%d requests started %v", requests+1, started)
	if max(started[0], started[1], started[2]) > 1050 {
		t.Errorf("want at most 1,050 at each service")
	}
}

func TestOverload(t *testing.T) {
	if !*long {
		t.Skip("run it with -long")
	}
	const capacity = 40
	for _, c := range []struct {
		times              float64
		sidecars, announce bool
	}{{2, false, true}, {2, true, true}, {5, true, true}, {10, true, true}, {5, true, false}} {
		t.Run(fmt.Sprintf("%v×, sidecars %v, deadline sent %v", c.times, c.sidecars, c.announce), func(t *testing.T) {
			visitors := crowd.Crowd{Capacity: capacity, Rate: c.times * capacity, Deadline: time.Second, Announce: c.announce, Steady: 6 * time.Second}
			r := visitors.Visit(startChain(t, c.sidecars).entrance + "/scarce")
			t.Logf("goodput %.0f%% (%.0f%% at the onset), p99 %v", 100*r.Steady, 100*r.Onset, r.P99.Round(time.Millisecond))
			if c.sidecars && r.Steady < 0.95 || !c.sidecars && r.Steady > 0.5 {
				t.Error("want 95% with sidecars, and a collapse without")
			}
		})
	}
}
