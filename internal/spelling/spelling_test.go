package spelling

import (
	"strings"
	"testing"
)

func TestNearest(t *testing.T) {
	long := strings.Repeat("a", 1<<20)
	known := []string{"timeout", "to", "maxWait", "maxConcurrent", long}
	for word, want := range map[string]string{
		"timout": "timeout", "tiemout": "timeout", "timeouts": "timeout", "ot": "to",
		"MAX_WAIT": "maxWait", "max-concurrency": "maxConcurrent",
		"": "", "workers": "", "max": "", long + "b": "",
	} {
		if got, ok := Nearest(word, known); got != want || ok != (want != "") {
			t.Errorf("Nearest(%.20q) = %.20q, %v; want %q", word, got, ok, want)
		}
	}
}
