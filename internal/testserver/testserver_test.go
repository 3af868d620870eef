package testserver_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/curfew-go/curfew/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(testserver.Wrap(m)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func plainRedis(t *testing.T, url string) *redis.Client {
	t.Helper()
	options, err := redis.ParseURL(url)
	must(t, err)
	options.MaxRetries, options.DialerRetries, options.ContextTimeoutEnabled = -1, 1, true
	client := redis.NewClient(options)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestEachCallGivesAnEmptyDatabase(t *testing.T) {
	for range 2 {
		conn, err := pgx.Connect(t.Context(), testserver.Postgres(t))
		must(t, err)
		_, err = conn.Exec(t.Context(), "CREATE TABLE only_once ()")
		must(t, errors.Join(err, conn.Close(t.Context())))

		if n, err := plainRedis(t, testserver.Redis(t)).Incr(t.Context(), "n").Result(); n != 1 {
			t.Errorf("INCR = %d, %v; want 1", n, err)
		}
	}
}

func TestFaults(t *testing.T) {
	for name, c := range map[string]struct {
		fault testserver.Fault
		want  error
		runs  int64
	}{
		"lost reply": {testserver.LoseReply, io.EOF, 1},
		"reset":      {testserver.Reset, io.EOF, 0},
		"hang":       {testserver.Hang, os.ErrDeadlineExceeded, 1},
	} {
		t.Run(name, func(t *testing.T) {
			proxy := testserver.NewProxy(t, testserver.Redis(t))
			client := plainRedis(t, proxy.URL())
			proxy.Once(c.fault, "counter")
			must(t, client.Ping(t.Context()).Err())

			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			defer cancel()
			if err := client.Incr(ctx, "counter").Err(); !errors.Is(err, c.want) && !errors.Is(err, syscall.ECONNRESET) {
				t.Errorf("INCR = %v, want %v", err, c.want)
			}
			if n, err := client.Incr(t.Context(), "counter").Result(); n != c.runs+1 {
				t.Errorf("the next INCR = %d, %v; want %d", n, err, c.runs+1)
			}
		})
	}
}

func TestDownRefusesUntilHealed(t *testing.T) {
	proxy := testserver.NewProxy(t, testserver.Redis(t))
	client := plainRedis(t, proxy.URL())
	proxy.Down()
	if err := client.Ping(t.Context()).Err(); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("PING = %v, want a refused connection", err)
	}
	proxy.Heal()
	must(t, client.Ping(t.Context()).Err())
}

func TestServerEndsWithAKilledTestBinary(t *testing.T) {
	const asVictim = "TESTSERVER_VICTIM"
	serverURL := testserver.Redis(t)
	if os.Getenv(asVictim) != "" {
		fmt.Println(serverURL)
		time.Sleep(time.Minute)
		return
	}
	victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$") //nolint:gosec // This very program.
	victim.Env = append(os.Environ(), asVictim+"=1")
	out, err := victim.StdoutPipe()
	must(t, err)
	must(t, victim.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	must(t, err)
	u, err := url.Parse(strings.TrimSpace(line))
	must(t, err)
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", u.Host)
	must(t, err)
	defer func() { _ = conn.Close() }()

	must(t, victim.Process.Kill())
	_ = victim.Wait()
	must(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	if _, err := conn.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the server outlived its test binary")
	}
}
