package idempotency_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/curfewhttp"
	"github.com/curfew-go/curfew/curfewtest"
	"github.com/curfew-go/curfew/idempotency"
)

// before is middleware that calls f first.
func before(f http.HandlerFunc) []curfewtest.Fault {
	return []curfewtest.Fault{func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			f(w, r)
			next.ServeHTTP(w, r)
		})
	}}
}

func TestReplayHasTheHandlersHeadersAndTrailers(t *testing.T) {
	for _, flush := range []bool{false, true} {
		inShop(t, func(s *shop) {
			requests := 0
			s.outside = before(func(w http.ResponseWriter, _ *http.Request) {
				requests++
				w.Header().Set("Request-Id", fmt.Sprint(requests))
				w.Header().Set("Unwanted", "by the handler")
			})
			s.serve(func(w http.ResponseWriter, _ *http.Request) {
				h := w.Header()
				h["Set-Cookie"], h["Trailer"] = []string{"a=1", "b=2"}, []string{"checksum"}
				h.Set("Curfew-Outcome", "not-run") // as if copied from a hop below
				h.Del("Unwanted")
				w.WriteHeader(http.StatusEarlyHints)
				w.WriteHeader(http.StatusAccepted)
				fmt.Fprint(w, "<html>one ")
				if flush {
					w.(http.Flusher).Flush()
				}
				fmt.Fprint(w, "two")
				h.Set("Too-Late", "yes")
				h.Set("Checksum", "7")
				h.Set(http.TrailerPrefix+"Undeclared", "8")
			})
			for i, replay := range []bool{first, replayed} {
				got := s.post().want(s.T, http.StatusAccepted, replay, "<html>one two")
				for name, want := range map[string]string{
					"Set-Cookie": "a=1, b=2", "Request-Id": fmt.Sprint(i + 1), "Content-Type": "text/html; charset=utf-8",
					"Unwanted": "", "Too-Late": "", "Curfew-Outcome": "",
				} {
					got.wantHeader(s.T, name, want)
				}
				if trailers := fmt.Sprint(got.trailer); trailers != "map[Checksum:[7] Undeclared:[8]]" {
					s.Errorf("flush %t, replay %t: the trailers are %s", flush, replay, trailers)
				}
			}
		})
	}
}

func TestErrorsAreReplayedAndForbidRetries(t *testing.T) {
	for _, status := range []int{http.StatusPaymentRequired, http.StatusConflict, http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		inShop(t, func(s *shop) {
			s.serve(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", status) })
			s.post().want(s.T, status, first, "no").wantHeader(s.T, "Curfew-Retry", "no")
			s.post().want(s.T, status, replayed, "no").wantHeader(s.T, "Curfew-Retry", "no")
			s.ran(1)
		})
	}
}

func TestAnswerWithNoEffectLeavesTheKeyFree(t *testing.T) {
	inShop(t, func(s *shop) {
		s.serve(func(w http.ResponseWriter, r *http.Request) {
			switch r.Header.Get("Authorization") {
			case "expired":
				w.WriteHeader(http.StatusUnauthorized)
			case "busy":
				idempotency.NotRun(r.Context())
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
		s.post(header("Authorization", "expired")).want(s.T, http.StatusUnauthorized, first, "")
		s.post(header("Authorization", "busy")).want(s.T, http.StatusServiceUnavailable, first, "").wantHeader(s.T, "Curfew-Retry", "")
		s.post(header("Authorization", "fresh")).want(s.T, http.StatusOK, first, "")
	})
}

func TestFreedKeyDoesNotMultiplyRetries(t *testing.T) {
	inShop(t, func(s *shop) {
		var bank till
		s.network.Serve("bank", bank.count(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
		rates := caller{&http.Client{Transport: curfewhttp.NewTransport(s.client.Transport, curfew.Policy{})}, "http://bank/"}
		s.serve(func(w http.ResponseWriter, r *http.Request) {
			idempotency.NotRun(r.Context())
			w.WriteHeader(rates.post(under(r.Context()), method(http.MethodPut)).status)
		})
		s.keying(curfew.Policy{HonorsKeys: true}).post(noKey).want(s.T, http.StatusBadGateway, first, "")
		s.ran(1)
		bank.wantRuns(s.T, 3)
	})
}

func TestWhichRequestsAreGuarded(t *testing.T) {
	for _, c := range []struct {
		method   string
		guarded  bool
		required bool
	}{
		{http.MethodPost, true, true}, {http.MethodPatch, true, true}, {"LOCK", true, true},
		{http.MethodPut, true, false}, {http.MethodDelete, true, false},
		{http.MethodGet, false, false}, {http.MethodOptions, false, false},
	} {
		inShop(t, func(s *shop) {
			s.handlerOptions.Required = true
			s.serve(nil)
			s.post(method(c.method))
			s.post(method(c.method)).want(s.T, http.StatusCreated, c.guarded, "payment")
			if got := s.post(method(c.method), noKey); c.required {
				got.want(s.T, http.StatusBadRequest, first, "needs an Idempotency-Key")
			} else {
				got.want(s.T, http.StatusCreated, first, "payment")
			}
		})
	}
}

func TestSpellingsOfAKeyAreOneKey(t *testing.T) {
	inShop(t, func(s *shop) {
		s.serve(nil)
		s.post()
		s.post(header(idempotency.KeyHeader, "k1")).want(s.T, http.StatusCreated, replayed, "")
		s.post(noKey, header("X-Idempotency-Key", " k1 ")).want(s.T, http.StatusCreated, replayed, "")
		for _, bad := range [][]string{{""}, {`"k1`}, {"k1", "k2"}} {
			s.post(header(idempotency.KeyHeader, bad...)).want(s.T, http.StatusBadRequest, first, "did not run")
		}
		s.ran(1)
	})
}

func TestKeyIsRefusedForAnotherRequestOrCaller(t *testing.T) {
	inShop(t, func(s *shop) {
		const page = "https://shop.example/keys"
		s.handlerOptions.Documentation = page
		s.serve(nil)
		s.post()
		for _, other := range []edit{
			body("600 cents"), method(http.MethodPatch),
			func(r *http.Request) { r.URL.Path = "/refund" }, func(r *http.Request) { r.URL.RawQuery = "to=b" },
		} {
			s.post(other).want(s.T, http.StatusUnprocessableEntity, first, "a different request")
		}
		for _, name := range []string{"Authorization", "Cookie", "X-Api-Key", "X-Forwarded-User", "X-Goog-Iap-Jwt-Assertion", "X-Tenant-Id"} {
			s.post(header(name, "other")).want(s.T, http.StatusUnprocessableEntity, first, "other credentials").
				want(s.T, http.StatusUnprocessableEntity, first, `"type":"`+page+`"`).
				wantHeader(s.T, "Link", "<"+page+`>; rel="describedby"`).wantHeader(s.T, "Content-Type", "application/problem+json")
		}
		for _, name := range []string{"User-Agent", "Traceparent", "X-Request-Id", "X-Forwarded-For", "Curfew-Attempt"} {
			s.post(header(name, "2")).want(s.T, http.StatusCreated, replayed, "")
		}
		s.ran(1)
	})
}

func TestCredentialsCoverCertificatesAndMetadata(t *testing.T) {
	with := func(raw string) string {
		return idempotency.Credentials(nil, &tls.ConnectionState{PeerCertificates: []*x509.Certificate{{Raw: []byte(raw)}}})
	}
	if with("a") == with("b") {
		t.Error("two client certificates give the same credentials")
	}
	if got := idempotency.Credentials(map[string][]string{":authority": {"a"}, "user-agent": {"b"}, "idempotency-key": {"c"}}, nil); got != "" {
		t.Errorf("metadata that names no caller gives %q", got)
	}
}

func TestFormReadFurtherOutIsStillBound(t *testing.T) {
	upload := func(amount, file string) edit {
		var b bytes.Buffer
		form := multipart.NewWriter(&b)
		must(t, form.WriteField("amount", amount))
		w, _ := form.CreateFormFile("invoice", "invoice.txt")
		fmt.Fprint(w, file)
		form.Close()
		return func(r *http.Request) { body(b.String())(r); r.Header.Set("Content-Type", form.FormDataContentType()) }
	}
	inShop(t, func(s *shop) {
		s.outside = before(func(_ http.ResponseWriter, r *http.Request) { r.FormValue("csrf") })
		s.serve(nil)
		s.post(upload("5", "a")).want(s.T, http.StatusCreated, first, "")
		s.post(upload("5", "a")).want(s.T, http.StatusCreated, replayed, "")
		s.post(upload("6", "a")).want(s.T, http.StatusUnprocessableEntity, first, "")
		s.post(upload("5", "b")).want(s.T, http.StatusUnprocessableEntity, first, "")
	})
}

func TestLargeBodyIsSpooledWithinItsBound(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	guard := idempotency.New(&idempotency.MemoryStore{}, idempotency.Options{})
	large := strings.Repeat("0123456789", 250_000)
	var h http.Handler
	post := func(key, text string, known bool) reply {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(text))
		if r.Header.Set(idempotency.KeyHeader, key); !known {
			r.ContentLength = -1
		}
		h.ServeHTTP(w, r)
		return reply{status: w.Code, header: w.Header(), body: w.Body.String()}
	}
	h = guard.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		post("meanwhile", large, true).want(t, http.StatusServiceUnavailable, first, "no room")
		got, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%x", sha256.Sum256(got))
	}), idempotency.HandlerOptions{MaxSpoolBytes: 2 << 20})

	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(large)))
	post("k1", large, false).want(t, http.StatusOK, first, sum)
	post("k1", large+".", true).want(t, http.StatusUnprocessableEntity, first, "")
	for _, known := range []bool{true, false} {
		post("k2", large+large, known).want(t, http.StatusRequestEntityTooLarge, first, "MaxSpoolBytes")
	}
	post("k1", large, true).want(t, http.StatusOK, replayed, sum)
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%d files are left", len(left))
	}
}

func TestBodyThatDoesNotArriveClaimsNothing(t *testing.T) {
	inShop(t, func(s *shop) {
		s.outside = before(func(w http.ResponseWriter, r *http.Request) { r.Body = http.MaxBytesReader(w, r.Body, 100) })
		s.serve(nil)
		s.post(body(strings.Repeat("x", 101))).want(s.T, http.StatusRequestEntityTooLarge, first, "did not run")
		s.post(func(r *http.Request) {
			r.Body, r.ContentLength = io.NopCloser(io.MultiReader(strings.NewReader("500"), iotest.ErrReader(errDown))), -1
		})
		stalled, end := io.Pipe()
		defer end.Close()
		s.post(func(r *http.Request) { r.Body, r.ContentLength = stalled, -1 }).want(s.T, http.StatusRequestTimeout, first, "did not run")
		s.ran(0)
		s.post().want(s.T, http.StatusCreated, first, "")
	})
}

// Case C39, with its exact times, and with a deadline in place of the hang-up.
func TestCallerWhoGivesUpDoesNotStopTheWork(t *testing.T) {
	for _, announces := range []bool{false, true} {
		inShop(t, func(s *shop) {
			s.serve(working(100 * time.Millisecond))
			ctx, cancel := context.WithTimeout(s.Context(), 50*time.Millisecond)
			defer cancel()
			impatient := s.caller
			if announces {
				impatient = s.keying(curfew.Policy{HonorsKeys: true})
			}
			if got := impatient.post(under(ctx)); !errors.Is(got.err, context.DeadlineExceeded) {
				s.Errorf("the first caller got %d, %v", got.status, got.err)
			}
			s.post().want(s.T, http.StatusCreated, replayed, "").wantTook(s.T, 50*time.Millisecond)
			s.ran(1)
		})
	}
}

func TestRefusalByAdmissionIsNotRecorded(t *testing.T) {
	inShop(t, func(s *shop) {
		s.admission.MinTime = time.Second
		s.serve(nil)
		s.post(header("Curfew-Timeout-Ms", "10")).want(s.T, http.StatusGatewayTimeout, first, "").wantHeader(s.T, "Curfew-Outcome", "not-run")
		s.post().want(s.T, http.StatusCreated, first, "")
	})
}

func TestHandlerThatRunsOutOfTimeIsNoSuccess(t *testing.T) {
	for _, c := range []struct{ option, admission, want time.Duration }{
		{0, 0, 15 * time.Second}, {0, time.Second, 15 * time.Second}, {0, time.Minute, time.Minute},
		{2 * time.Second, 0, 2 * time.Second}, {30 * time.Second, 0, 30 * time.Second},
	} {
		inShop(t, func(s *shop) {
			s.options.Timeout, s.admission.Timeout = c.option, c.admission
			s.serve(working(time.Hour))
			s.post().want(s.T, http.StatusGatewayTimeout, first, "may have run").wantTook(s.T, c.want)
			s.post().want(s.T, http.StatusGatewayTimeout, replayed, "may have run")
			s.ran(1)
		})
	}
}

func TestARoutersBare200AfterTheTimeoutIsNoSuccess(t *testing.T) {
	inShop(t, func(s *shop) {
		s.serve(func(w http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			w.WriteHeader(http.StatusOK)
		})
		s.post().want(s.T, http.StatusGatewayTimeout, first, "may have run")
		s.post().want(s.T, http.StatusGatewayTimeout, replayed, "may have run")
	})
}

func TestWorkKeepsItsPriorityAndGainsNoTrust(t *testing.T) {
	inShop(t, func(s *shop) {
		s.serve(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, curfew.PriorityOf(r.Context()), " ")
			curfewhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				fmt.Fprint(w, curfew.PriorityOf(r.Context()))
			}), curfew.Admission{}).ServeHTTP(w, r)
		})
		s.post(header("Curfew-Priority", "critical")).want(s.T, http.StatusOK, first, "normal normal")
		s.post(header("Curfew-Priority", "low"), header(idempotency.KeyHeader, "k2")).want(s.T, http.StatusOK, first, "low low")
	})
}

func TestAnswerCutShortIsNeverASuccess(t *testing.T) {
	for name, h := range map[string]http.HandlerFunc{
		"Panic": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "half"); panic(http.ErrAbortHandler) },
		"TooShort": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "8")
			fmt.Fprint(w, "half")
		},
		"OutOfTime":  func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "half"); <-r.Context().Done() },
		"AfterFlush": func(w http.ResponseWriter, r *http.Request) { w.(http.Flusher).Flush(); <-r.Context().Done() },
	} {
		inShop(t, func(s *shop) {
			s.options.Timeout = time.Second
			s.serve(h)
			if got := s.post(); got.err == nil && got.status < http.StatusInternalServerError {
				s.Errorf("%s: the first caller got %d %q", name, got.status, got.body)
			}
			if got := s.post(); got.status < http.StatusInternalServerError || !strings.Contains(got.body, "may have run") {
				s.Errorf("%s: the retry got %d %q, %v", name, got.status, got.body, got.err)
			}
			s.ran(1)
		})
	}
}

// trickling writes n pieces of 10 KB, each after gap, while its context lasts.
func trickling(n int, gap time.Duration, contentType string, flush bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", contentType)
		for i := 0; i < n && (i == 0 || pause(r.Context(), gap)); i++ {
			if _, _ = w.Write(make([]byte, 10_000)); flush {
				w.(http.Flusher).Flush()
			}
		}
	}
}

func TestDefaultTimeoutSparesAnAnswerThatMoves(t *testing.T) {
	for name, h := range map[string]http.HandlerFunc{
		"Flushed":     trickling(10, 5*time.Second, "text/csv", true),
		"Unflushed":   trickling(10, 5*time.Second, "text/csv", false),
		"EventStream": trickling(10, time.Minute, "text/event-stream", true),
	} {
		t.Run(name, func(t *testing.T) {
			inShop(t, func(s *shop) {
				// The work relays it, as a proxy does, so its own call must be spared too.
				s.network.Serve("exports", h)
				client := &http.Client{Transport: curfewhttp.NewTransport(s.client.Transport, curfew.Policy{})}
				s.serve(func(w http.ResponseWriter, r *http.Request) {
					req, _ := http.NewRequestWithContext(r.Context(), http.MethodGet, "http://exports/", nil)
					resp, err := client.Do(req)
					must(s, err)
					defer resp.Body.Close()
					w.Header().Set("Content-Type", resp.Header.Get("Content-Type"))
					for buffer := make([]byte, 10_000); err == nil; {
						var n int
						n, err = resp.Body.Read(buffer)
						if _, _ = w.Write(buffer[:n]); name != "Unflushed" {
							w.(http.Flusher).Flush()
						}
					}
				})
				whole := string(make([]byte, 100_000))
				s.post().want(s.T, http.StatusOK, first, whole)
				s.post().want(s.T, http.StatusOK, replayed, whole)
			})
		})
	}
}

func TestEndlessAnswerEndsAfterItsCallerLeaves(t *testing.T) {
	for _, contentType := range []string{"text/csv", "text/event-stream"} {
		inShop(t, func(s *shop) {
			start, ended := time.Now(), make(chan time.Duration, 1)
			s.serve(func(w http.ResponseWriter, r *http.Request) {
				trickling(1000, time.Second, contentType, true)(w, r)
				ended <- time.Since(start)
			})
			ctx, cancel := context.WithTimeout(s.Context(), 30500*time.Millisecond)
			defer cancel()
			s.post(under(ctx))
			if took := <-ended; took < 45*time.Second || took > 46*time.Second {
				s.Errorf("%s: the work ended after %v, want 15s after the caller left", contentType, took)
			}
			synctest.Wait()
		})
	}
}

func TestDefaultTimeoutSparesAnUploadThatIsPassedOn(t *testing.T) {
	inShop(t, func(s *shop) {
		s.serve(func(w http.ResponseWriter, r *http.Request) {
			for pause(r.Context(), 5*time.Second) {
				if _, err := r.Body.Read(make([]byte, 1)); err != nil {
					w.WriteHeader(http.StatusCreated)
					return
				}
			}
		})
		s.post()
		s.post().want(s.T, http.StatusCreated, replayed, "")
	})
}

func TestKeyedWorkCannotHijack(t *testing.T) {
	inShop(t, func(s *shop) {
		s.serve(func(w http.ResponseWriter, _ *http.Request) {
			control := http.NewResponseController(w)
			_, _, err := control.Hijack()
			fmt.Fprint(w, errors.Is(err, http.ErrNotSupported), control.SetWriteDeadline(time.Now().Add(time.Hour)))
		})
		s.post().want(s.T, http.StatusOK, first, "true <nil>")
	})
}

// future holds only records of a later format.
type future struct{ idempotency.Store }

func (future) Claim(context.Context, string, []byte, time.Duration) ([]byte, error) {
	return []byte{2}, nil
}

func TestRecordOfAnotherFormatIsNeitherRunNorMisread(t *testing.T) {
	inShop(t, func(s *shop) {
		var log journal
		s.store.Store, s.options.Logger = future{}, log.logger()
		s.serve(nil)
		s.post().want(s.T, http.StatusServiceUnavailable, first, "was not started").wantHeader(s.T, "Curfew-Outcome", "")
		log.want(s.T, "it has format 2")
		s.ran(0)
	})
}
