package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// A process is a server that can be killed and started again at one address.
type process struct {
	name, addr, log string
	command         []string
	cmd             *exec.Cmd // nil while it is down
}

// start returns once the process listens.
func (p *process) start(ctx context.Context) error {
	log, err := os.OpenFile(p.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.command[0], p.command[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd = cmd
	listens := func() bool {
		conn, err := net.DialTimeout("tcp", p.addr, time.Second)
		return err == nil && conn.Close() == nil
	}
	if !eventually(ctx, 30*time.Second, listens) {
		return fmt.Errorf("%s did not start", p.name)
	}
	return nil
}

func (p *process) signal(s syscall.Signal) error { return p.cmd.Process.Signal(s) }

// end waits for the process to exit after s. Only a kill may make it fail.
func (p *process) end(s syscall.Signal) error {
	cmd := p.cmd
	if cmd == nil {
		return nil
	}
	p.cmd = nil
	_ = cmd.Process.Signal(s) // Wait tells if it had died already
	defer time.AfterFunc(20*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
	if err := cmd.Wait(); err != nil && s != syscall.SIGKILL {
		return fmt.Errorf("%s did not stop cleanly: %w", p.name, err)
	}
	return nil
}

// ports hands out free addresses from below the kernel's range for port 0, so that
// no other program is given one while its process is down.
type ports struct{ last int }

func (p *ports) next() (string, error) {
	const first, limit = 20000, 32000
	if p.last == 0 {
		p.last = first + os.Getpid()%100*100
	}
	for p.last++; p.last < limit; p.last++ {
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", p.last)); err == nil {
			return l.Addr().String(), l.Close()
		}
	}
	return "", fmt.Errorf("no free port below %d", limit)
}
