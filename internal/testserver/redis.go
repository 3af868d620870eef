package testserver

import (
	"fmt"
	"io"
	"net"
	"os/exec"
	"strconv"
	"testing"
	"time"
)

// redisDatabases is how many tests can hold a database at once.
const redisDatabases = 256

var (
	redis     = shared{start: startRedis}
	freeRedis = allRedisDatabases()
)

func allRedisDatabases() chan int {
	free := make(chan int, redisDatabases)
	for db := range redisDatabases {
		free <- db
	}
	return free
}

// Redis returns the URL of an empty database, which is the test's alone until
// it ends. Scripts, channels and settings are shared by the whole server.
func Redis(t testing.TB) string {
	t.Helper()
	addr := redis.addr(t)
	var db int
	select {
	case db = <-freeRedis:
	default:
		t.Fatalf("testserver: all %d Redis databases are in use", redisDatabases)
	}
	t.Cleanup(func() {
		if err := flush(addr, db); err != nil {
			t.Fatalf("testserver: emptying Redis database %d: %v", db, err)
		}
		freeRedis <- db
	})
	return fmt.Sprintf("redis://%s/%d", addr, db)
}

// PrivateRedis returns the URL of a server of the test's own, whose settings it
// may change.
func PrivateRedis(t testing.TB) string {
	t.Helper()
	server := &shared{start: startRedis}
	t.Cleanup(server.stop)
	return "redis://" + server.addr(t)
}

func flush(addr string, db int) error {
	conn, err := net.DialTimeout("tcp", addr, patience) //nolint:noctx // The test's context has ended.
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(patience))
	if _, err := fmt.Fprintf(conn, "SELECT %d\r\nFLUSHDB\r\nQUIT\r\n", db); err != nil {
		return err
	}
	reply, err := io.ReadAll(conn)
	if err == nil && string(reply) != "+OK\r\n+OK\r\n+OK\r\n" {
		err = fmt.Errorf("the server said %q", reply)
	}
	return err
}

func startRedis() (*process, error) {
	path, err := exec.LookPath("redis-server")
	if err != nil {
		return nil, fmt.Errorf("redis-server is %w (on Debian: apt-get install redis-server)", errNotInstalled)
	}
	return recipe{
		account: "redis",
		command: func(port string) []string {
			// hz sets how exactly a blocking command's own timeout is kept.
			return []string{path, "--bind", loopback, "--port", port, "--save", "", "--hz", "100",
				"--databases", strconv.Itoa(redisDatabases)}
		},
		signal: "KILL",
		ready:  "Ready to accept connections",
	}.run()
}
