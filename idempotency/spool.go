package idempotency

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
)

// spoolMemory is how much of a body is held in memory.
const spoolMemory = 1 << 20

var (
	errSpoolTooLarge = errors.New("idempotency: the body of a request with a key must fit HandlerOptions.MaxSpoolBytes; it did not run")
	errSpoolFailed   = errors.New("idempotency: there is no room for the body now, so the request was not started; repeat it unchanged")
)

// A diskQuota bounds the files of several spools together.
type diskQuota struct {
	limit int64
	used  atomic.Int64
}

// A spool holds a body: in memory while that is small, and then in a temporary file.
type spool struct {
	quota  *diskQuota
	memory []byte
	file   *os.File
	onDisk int64
}

func (s *spool) Write(p []byte) (int, error) {
	n := min(len(p), spoolMemory-len(s.memory))
	if s.memory = append(s.memory, p[:n]...); n == len(p) {
		return n, nil
	}
	if err := s.spill(p[n:]); err != nil {
		return n, err
	}
	return len(p), nil
}

// spill appends p to the file, within the quota.
func (s *spool) spill(p []byte) (err error) {
	s.onDisk += int64(len(p))
	switch used := s.quota.used.Add(int64(len(p))); {
	case s.onDisk > s.quota.limit:
		return errSpoolTooLarge
	case used > s.quota.limit:
		return fmt.Errorf("%w: other requests fill HandlerOptions.MaxSpoolBytes", errSpoolFailed)
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "curfew-body-"); err != nil {
			return fmt.Errorf("%w: %w", errSpoolFailed, err)
		}
		_ = os.Remove(s.file.Name()) // where the system allows it, so that a crash leaves nothing behind
	}
	if _, err = s.file.Write(p); err != nil {
		return fmt.Errorf("%w: %w", errSpoolFailed, err)
	}
	return nil
}

// open returns a new reader of all that has been written.
func (s *spool) open() io.Reader {
	if s.file == nil {
		return bytes.NewReader(s.memory)
	}
	return io.MultiReader(bytes.NewReader(s.memory), io.NewSectionReader(s.file, 0, s.onDisk))
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
	s.quota.used.Add(-s.onDisk)
}
