package idempotency

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// Records outlive the program that wrote them. If a change fails these tests, a
// retry across a deployment would run again or be refused: raise formatVersion,
// and keep reading version 1.

const goldenFile = "testdata/records-v1.txt"

// goldenCases gives, by key, the work behind each record of the golden file and
// what a duplicate is told.
var goldenCases = []struct {
	key, caller string
	work        http.HandlerFunc
	status      int
	body        string
}{
	{"created", "", writing(http.StatusCreated, "paid"), http.StatusCreated, "paid"},
	{"by-caller", "account 7", writing(http.StatusPaymentRequired, "declined"), http.StatusPaymentRequired, "declined"},
	{"failed", "", writing(http.StatusBadGateway, "no bank"), http.StatusBadGateway, "no bank"},
	{"too-large", "", writing(http.StatusCreated, strings.Repeat("x", 200)), http.StatusGone, `"firstStatus":201`},
	{"panicked", "", func(http.ResponseWriter, *http.Request) { panic("boom") }, http.StatusInternalServerError, "may have run"},
}

func writing(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Location"], w.Header()["Vary"] = []string{"/payments/1"}, []string{"a", "b"}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func sendGolden(store Store, key, caller string, work http.HandlerFunc) (w *httptest.ResponseRecorder) {
	defer func() { _ = recover() }()
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/payments?currency=eur", strings.NewReader("500"))
	r.Header.Set(KeyHeader, key)
	r.Header.Set("Authorization", "Bearer example")
	guard := New(store, Options{Namespace: "shop", MaxResultBytes: 100, NoWait: true})
	guard.Handler(work, HandlerOptions{Caller: func(*http.Request) string { return caller }}).ServeHTTP(w, r)
	return w
}

// describe prints the only record of store, with zeros for its random owner.
func describe(name string, store *MemoryStore) string {
	e := store.byExpiry[0]
	r := e.record
	return fmt.Sprintf("%s %s %x %x %x %x %x\n", name, e.id, r[:2], make([]byte, 16), r[18:50], r[50:82], r[82:])
}

func readGolden(t testing.TB) (text string, ids map[string]string, records map[string][]byte) {
	file, err := os.ReadFile(goldenFile)
	if err != nil {
		t.Fatal(err)
	}
	ids, records = map[string]string{}, map[string][]byte{}
	for line := range strings.Lines(string(file)) {
		if fields := strings.Fields(line); fields[0] != "#" {
			text += strings.Join(fields, " ") + "\n"
			ids[fields[0]] = fields[1]
			if records[fields[0]], err = hex.DecodeString(strings.Join(fields[2:], "")); err != nil {
				t.Fatal(err)
			}
		}
	}
	return text, ids, records
}

func TestRecordsAreWrittenInFormat1(t *testing.T) {
	var got strings.Builder
	store := &MemoryStore{}
	sendGolden(store, "running", "", func(http.ResponseWriter, *http.Request) { got.WriteString(describe("running", store)) })
	for _, c := range goldenCases {
		store := &MemoryStore{}
		sendGolden(store, c.key, c.caller, c.work)
		got.WriteString(describe(c.key, store))
	}
	if want, _, _ := readGolden(t); strings.ReplaceAll(got.String(), " \n", "\n") != want {
		t.Errorf("the records differ from %s:\n%s", goldenFile, &got)
	}
}

func TestRecordsOfFormat1AreReplayed(t *testing.T) {
	_, ids, records := readGolden(t)
	store := &MemoryStore{}
	for name, id := range ids {
		if _, err := store.Claim(context.Background(), id, records[name], time.Hour); err != nil {
			t.Fatal(err)
		}
	}
	rerun := writing(http.StatusTeapot, "ran again")
	if got := sendGolden(store, "running", "", rerun); got.Code != http.StatusConflict {
		t.Errorf("running: %d %s", got.Code, got.Body)
	}
	for _, c := range goldenCases {
		if got := sendGolden(store, c.key, c.caller, rerun); got.Code != c.status || !strings.Contains(got.Body.String(), c.body) {
			t.Errorf("%s: %d %s, want %d with %s", c.key, got.Code, got.Body, c.status, c.body)
		}
	}
}

// A record gives a value only to its own request, and only in a known state.
func FuzzRecord(f *testing.F) {
	_, _, records := readGolden(f)
	claim := record(records["created"][:valueAt])
	for _, r := range records {
		f.Add(r)
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		got, err := record(stored).answer(claim)
		ended := len(stored) >= valueAt && stored[0] == 1 && stored[stateAt] >= 2 && stored[stateAt] <= 4 &&
			bytes.Equal(stored[credentialsAt:valueAt], claim[credentialsAt:])
		switch {
		case got.Replayed != ended, !ended && (err == nil || got.Value != nil):
			t.Errorf("answer = %+v, %v", got, err)
		case ended && !bytes.Equal(got.Value, stored[valueAt:]):
			t.Errorf("the value is %q", got.Value)
		}
	})
}

// Whatever is read as an answer can be sent, and survives being stored again.
func FuzzAnswer(f *testing.F) {
	_, _, records := readGolden(f)
	for _, r := range records {
		f.Add(r[valueAt:])
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		a, err := decodeAnswer(slices.Clone(value))
		if err != nil {
			if !errors.Is(err, ErrUnavailable) {
				t.Errorf("decodeAnswer = %v, want ErrUnavailable", err)
			}
			return
		}
		a.send(httptest.NewRecorder(), true)
		if again, err := decodeAnswer(a.encode()); err != nil || !reflect.DeepEqual(a, again) {
			t.Errorf("%+v came back as %+v, %v", a, again, err)
		}
	})
}
