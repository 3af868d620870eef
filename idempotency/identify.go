package idempotency

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"net/http"
	"os"
	"slices"
	"sync"
)

var copyBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// identify reads the body of r into body, and returns what identifies r.
func (h *handler) identify(r *http.Request, body *spool) (Request, error) {
	key, err := KeyIn(keyValues(r.Header))
	if err != nil {
		return Request{}, err
	}
	if r.ContentLength-spoolMemory > h.quota.limit {
		return Request{}, errSpoolTooLarge
	}
	req := Request{Key: key}
	if req.Fingerprint, err = fingerprint(r, body); err != nil {
		return Request{}, bodyError(err)
	}
	if h.options.Caller != nil {
		req.Caller = h.options.Caller(withBody(r.Context(), r, body, nil))
	}
	if req.Caller == "" {
		req.Credentials = Credentials(r.Header, r.TLS)
	}
	return req, nil
}

// fingerprint hashes the method, the target and the body of r, and copies the
// body to keep. Middleware further out may have left a form in place of it.
func fingerprint(r *http.Request, keep io.Writer) (string, error) {
	files, err := hashFiles(r.MultipartForm)
	if err != nil {
		return "", err
	}
	sum, head := sha256.New(), digest(r.Method, r.URL.RequestURI(), r.PostForm.Encode(), files)
	sum.Write(head[:])
	if r.Body != nil {
		buffer := copyBuffers.Get().(*[32 << 10]byte)
		defer copyBuffers.Put(buffer)
		_, err = io.CopyBuffer(io.MultiWriter(sum, keep), r.Body, buffer[:])
	}
	return string(sum.Sum(nil)), err
}

func hashFiles(form *multipart.Form) (string, error) {
	if form == nil {
		return "", nil
	}
	sum := sha256.New()
	for _, field := range slices.Sorted(maps.Keys(form.File)) {
		for _, header := range form.File[field] {
			fmt.Fprintf(sum, "%q %q %d\n", field, header.Filename, header.Size)
			file, err := header.Open()
			if err != nil {
				return "", err
			}
			_, err = io.Copy(sum, file)
			if err = errors.Join(err, file.Close()); err != nil {
				return "", err
			}
		}
	}
	return string(sum.Sum(nil)), nil
}

// bodyError names the problem behind a failure to take in a body.
func bodyError(err error) error {
	switch _, tooLong := errors.AsType[*http.MaxBytesError](err); {
	case tooLong:
		return errBodyTooLong
	case errors.Is(err, errSpoolTooLarge), errors.Is(err, errSpoolFailed):
		return err
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return errBodyStalled
	default:
		return errBodyBroken
	}
}
