package testserver

import (
	"context"
	"crypto/rand"
	"fmt"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

var (
	postgres         = shared{start: startPostgres}
	postgresPassword = rand.Text() // a superuser can run programs, so other users of the machine stay out
	databases        atomic.Int64
	freePostgres     = make(chan string, 64)
)

// Postgres returns the URL of an empty database, as its superuser. It is the
// test's alone until that ends. Roles and settings are shared by the whole server.
func Postgres(t testing.TB) string {
	t.Helper()
	addr := postgres.addr(t)
	var name string
	select {
	case name = <-freePostgres:
	default:
		name = fmt.Sprintf("test%d", databases.Add(1))
		administer(t, addr, "postgres", "CREATE DATABASE "+name)
	}
	t.Cleanup(func() {
		administer(t, addr, name, emptyDatabase)
		select {
		case freePostgres <- name:
		default:
		}
	})
	return postgresURL(addr, name)
}

// emptyDatabase takes a small part of the time of making a new one.
const emptyDatabase = `DO $$
DECLARE name text;
BEGIN
	PERFORM pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid();
	FOR name IN SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$)' LOOP
		EXECUTE format('DROP SCHEMA %I CASCADE', name);
	END LOOP;
	CREATE SCHEMA public;
END $$`

func postgresURL(addr, database string) string {
	return "postgres://postgres:" + postgresPassword + "@" + addr + "/" + database + "?sslmode=disable"
}

func administer(t testing.TB, addr, database, statement string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgconn.Connect(ctx, postgresURL(addr, database))
	if err == nil {
		err = conn.Exec(ctx, statement).Close()
		_ = conn.Close(ctx)
	}
	if err != nil {
		t.Fatalf("testserver: %s: %v", statement, err)
	}
}

func startPostgres() (*process, error) {
	bin, err := postgresDir()
	if err != nil {
		return nil, err
	}
	return recipe{
		account: "postgres",
		// md5 costs far less a connection than the default, SCRAM.
		setup: []string{"sh", "-c", `echo "$2" >password && "$1" -D data -U postgres --pwfile=password -A md5 -E UTF8 --no-sync`,
			"sh", filepath.Join(bin, "initdb"), postgresPassword},
		command: func(port string) []string {
			return []string{filepath.Join(bin, "postgres"), "-D", "data", "-h", loopback, "-p", port, "-k", "",
				"-c", "fsync=off", "-c", "full_page_writes=off", "-c", "autovacuum=off",
				"-c", "max_connections=200", "-c", "shared_buffers=32MB", "-c", "deadlock_timeout=50ms"}
		},
		signal: "QUIT",
		ready:  "ready to accept connections",
	}.run()
}

// postgresDir finds the server's programs, which Debian keeps off the PATH.
func postgresDir() (string, error) {
	if path, err := exec.LookPath("initdb"); err == nil {
		path, err = filepath.EvalSymlinks(path)
		return filepath.Dir(path), err
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	return "", fmt.Errorf("PostgreSQL is %w (on Debian: apt-get install postgresql)", errNotInstalled)
}
