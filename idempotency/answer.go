package idempotency

import (
	"encoding/binary"
	"maps"
	"net/http"
	"slices"

	"github.com/curfew-go/curfew/internal/wire"
)

// An answer is an HTTP response as it is recorded.
type answer struct {
	status  int
	header  http.Header // with the trailers, under http.TrailerPrefix
	body    []byte
	omitted bool // it was too large, so only the status and the Location are left
}

// encode lays a out as numbers and strings that begin with their length:
//
//	status | omitted | names | (name | values | value...)... | body, to the end
func (a *answer) encode() []byte {
	b := binary.AppendUvarint(make([]byte, 0, 128+len(a.body)), uint64(a.status))
	var omitted uint64
	if a.omitted {
		omitted = 1
	}
	b = binary.AppendUvarint(b, omitted)
	b = binary.AppendUvarint(b, uint64(len(a.header)))
	for _, name := range slices.Sorted(maps.Keys(a.header)) {
		values := a.header[name]
		b = binary.AppendUvarint(appendString(b, name), uint64(len(values)))
		for _, value := range values {
			b = appendString(b, value)
		}
	}
	return append(b, a.body...)
}

func decodeAnswer(b []byte) (*answer, error) {
	d := decoder{rest: b}
	a := &answer{status: d.number(999), omitted: d.number(1) == 1, header: make(http.Header)}
	for range d.number(len(d.rest)) {
		name := d.string()
		a.header[name] = make([]string, d.number(len(d.rest)))
		for i := range a.header[name] {
			a.header[name][i] = d.string()
		}
	}
	if a.body = d.rest; d.damaged || a.status < http.StatusOK {
		return nil, unavailable(errUnreadable)
	}
	return a, nil
}

// A decoder gives zeros once it has met damage.
type decoder struct {
	rest    []byte
	damaged bool
}

func (d *decoder) number(most int) int {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 || n > uint64(most) {
		d.rest, d.damaged = nil, true
		return 0
	}
	d.rest = d.rest[size:]
	return int(n)
}

func (d *decoder) string() string {
	n := d.number(len(d.rest))
	if n > len(d.rest) {
		d.rest, d.damaged = nil, true
		return ""
	}
	s := string(d.rest[:n])
	d.rest = d.rest[n:]
	return s
}

// send writes what there is of a. final says that a retry would get the same.
func (a *answer) send(w http.ResponseWriter, final bool) {
	maps.Copy(w.Header(), a.header)
	if final && a.status >= http.StatusBadRequest {
		w.Header().Set(wire.Retry, wire.RetryNo)
	}
	w.WriteHeader(a.status)
	if len(a.body) > 0 {
		_, _ = w.Write(a.body) // the caller may have left
	}
}
