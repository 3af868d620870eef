package testserver

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// A recipe says how to run a server.
type recipe struct {
	// account is the user that runs the server if the tests run as root.
	account string
	// setup, if set, is a command that fills the server's directory.
	setup []string
	// command runs the server in that directory.
	command func(port string) []string
	// signal stops the server and its children at once.
	signal string
	// ready is what the server logs once it has bound its port and can serve.
	ready string
}

// supervisor runs a server until its own input closes. The kernel closes that
// pipe however the test binary ends, so not even kill -9 leaves a server behind.
const supervisor = `
dir=$1 signal=$2; shift 2
exec 3<&0
"$@" 3<&- &
server=$!
{ read -r _ <&3; kill -s "$signal" $server; } &
watcher=$!
wait $server
kill $watcher
cd / && rm -rf "$dir"
`

// A process is a running server.
type process struct {
	addr     string
	lifeline io.Closer
	exited   chan struct{}
}

var errExited = errors.New("the server exited")

// run starts the server. Another program may take the chosen port first, so it
// tries more than one.
func (r recipe) run() (p *process, err error) {
	for range 3 {
		if p, err = r.runOnce(); !errors.Is(err, errExited) {
			break
		}
	}
	return p, err
}

func (r recipe) runOnce() (_ *process, err error) {
	dir, err := os.MkdirTemp("", "curfew-testserver-")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(dir)
		}
	}()
	attr, err := confine(dir, r.account)
	if err != nil {
		return nil, err
	}
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(args[0], args[1:]...) //nolint:gosec,noctx // Fixed programs, which the supervisor ends.
		cmd.Dir, cmd.SysProcAttr = dir, attr
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
		return cmd
	}
	if r.setup != nil {
		if out, err := command(r.setup...).CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%s: %w\n%s", r.setup[0], err, out)
		}
	}

	port, err := freePort()
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, "log")) //nolint:gosec // The directory was made above.
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd := command(append([]string{"sh", "-c", supervisor, "sh", dir, r.signal}, r.command(port)...)...)
	cmd.Stdout, cmd.Stderr = log, log
	p := &process{addr: net.JoinHostPort(loopback, port), exited: make(chan struct{})}
	if p.lifeline, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	if err := p.await(log, r.ready); err != nil {
		p.stop()
		return nil, fmt.Errorf("%s: %w", r.command(port)[0], err)
	}
	return p, nil
}

// await reads the log rather than trying the port, which might be a stranger's.
func (p *process) await(log io.ReaderAt, ready string) error {
	giveUp := time.After(patience)
	for {
		var err error
		select {
		case <-p.exited:
			err = errExited
		case <-giveUp:
			err = fmt.Errorf("the server was not ready after %v", patience)
		case <-time.After(5 * time.Millisecond):
		}
		text, _ := io.ReadAll(io.NewSectionReader(log, 0, 1<<20))
		if err != nil {
			return fmt.Errorf("%w\n%s", err, text)
		}
		if bytes.Contains(text, []byte(ready)) {
			return nil
		}
	}
}

func (p *process) stop() {
	_ = p.lifeline.Close()
	<-p.exited
}

const (
	loopback = "127.0.0.1"
	patience = time.Minute // with a server on a busy machine
)

func listen(port int) (*net.TCPListener, error) {
	return net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback), Port: port})
}

func freePort() (string, error) {
	l, err := listen(0)
	if err != nil {
		return "", err
	}
	_, port, err := net.SplitHostPort(l.Addr().String())
	return port, errors.Join(err, l.Close())
}
