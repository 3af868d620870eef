package curfewtest

import (
	"net"
	"os"
	"syscall"
)

// Errors have the shape that package net gives them, because code under test
// tells a refused dial from a reset by unwrapping them.

func opError(op string, addr net.Addr, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Addr: addr, Err: err}
}

func sysError(call string, errno syscall.Errno) error {
	return os.NewSyscallError(call, errno)
}
