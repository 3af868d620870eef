package idempotency_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/curfew-go/curfew/idempotency"
)

// keySpellings gives the key for a header's value, or "" if that is malformed.
var keySpellings = map[string]string{
	`"8e03978e-40d5-43e8-bc93-6894a57f9324"`: "8e03978e-40d5-43e8-bc93-6894a57f9324",
	`8e03978e-40d5-43e8-bc93-6894a57f9324`:   "8e03978e-40d5-43e8-bc93-6894a57f9324",
	`"a \"b\" \\ c"`:                         `a "b" \ c`,
	`order 4/"x"`:                            `order 4/"x"`,
	`"` + strings.Repeat("k", 255) + `"`:     strings.Repeat("k", 255),

	strings.Repeat("k", 256): "",

	``: "", `""`: "", `"`: "", `"a`: "", `"a\"`: "", `"a\n"`: "", `"a"b"`: "", `"a";p=1`: "", `"a", "b"`: "", "é": "", "a\tb": "",
}

func TestKeyIn(t *testing.T) {
	for value, want := range keySpellings {
		got, err := idempotency.KeyIn([]string{value})
		if got != want || errors.Is(err, idempotency.ErrBadKey) != (want == "") {
			t.Errorf("KeyIn(%q) = %q, %v; want %q", value, got, err, want)
		}
	}
	if _, err := idempotency.KeyIn(nil); !errors.Is(err, idempotency.ErrBadKey) {
		t.Errorf("KeyIn(nil) = %v, want ErrBadKey", err)
	}
}

// For printable ASCII, a structured string is also a Go string.
func FuzzKeyIn(f *testing.F) {
	for value := range keySpellings {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		valid := len(value) >= 1 && len(value) <= 255 && strconv.QuoteToASCII(value) == `"`+strings.NewReplacer(`"`, `\"`, `\`, `\\`).Replace(value)+`"`
		if got, err := idempotency.KeyIn([]string{strconv.Quote(value)}); (err == nil) != valid || valid && got != value {
			t.Errorf("quoted, %q gives %q, %v", value, got, err)
		}
		if got, err := idempotency.KeyIn([]string{value}); err == nil && got != value && strconv.Quote(got) != value {
			t.Errorf("%q gives %q, of which it is no spelling", value, got)
		}
	})
}
