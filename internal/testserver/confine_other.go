//go:build !unix

package testserver

import (
	"fmt"
	"syscall"
)

func confine(_, _ string) (*syscall.SysProcAttr, error) {
	return nil, fmt.Errorf("a Unix shell, which supervises the servers, is %w", errNotInstalled)
}
