package curfewhttp

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/internal/clock"
)

// staleHeader marks a copy. Its value is the [curfew.Reason] of the failure.
const staleHeader = "Curfew-Stale"

// A staleCopy is a response that has been kept. It never changes once stored.
type staleCopy struct {
	status  int
	header  http.Header
	body    []byte
	rules   directives
	born    clock.Instant // when its age was zero
	fresh   time.Duration // up to this age
	vary    []string
	variant digest
}

// isPlainGet reports whether req asks for the whole of something that can be kept.
func isPlainGet(req *http.Request) bool {
	h := req.Header
	return (req.Method == http.MethodGet || req.Method == "") && !hasBody(req) && !asksForStream(req) &&
		len(h["Range"])+len(h["If-Match"])+len(h["If-Unmodified-Since"]) == 0
}

func isSafe(method string) bool {
	return isIdempotent(method) && method != http.MethodPut && method != http.MethodDelete
}

// isServerFailure reports whether status is an error in the sense of RFC 5861.
func isServerFailure(status int) bool {
	return isFailure(status) && status != http.StatusRequestTimeout
}

// isVerdict reports whether status says anything about what was asked for, so
// that an earlier copy is out of date.
func isVerdict(status int) bool {
	return status < http.StatusInternalServerError && status != http.StatusRequestTimeout &&
		status != http.StatusTooEarly && status != http.StatusTooManyRequests && status != http.StatusNotModified
}

func isWorthKeeping(status int) bool {
	switch status {
	case http.StatusOK, http.StatusNonAuthoritativeInfo, http.StatusNoContent,
		http.StatusMovedPermanently, http.StatusPermanentRedirect:
		return true
	}
	return false
}

// newCopy returns a copy that still lacks its body, or nil if none may be kept.
func (g *staleGet) newCopy(status int, h http.Header) *staleCopy {
	rules := directivesOf(h)
	vary := slices.Collect(members(h["Vary"]))
	shareable := !rules.private && (rules.shareAuthorized() || !isAuthorized(g.req))
	switch {
	case !isWorthKeeping(status), rules.noStore, rules.noCache, slices.Contains(vary, "*"), isEventStream(h):
		return nil
	case !shareable && !g.t.options.Private:
		return nil
	case len(h["Set-Cookie"]) > 0: // it may be the first page of somebody's new session
		return nil
	}
	if header := g.addedBelow(); header != "" {
		g.t.warnOfHeader(g.req.Context(), header)
		return nil
	}
	return &staleCopy{
		status:  status,
		header:  endToEnd(h),
		rules:   rules,
		born:    g.sent.Add(-ageIn(h)),
		fresh:   rules.lifetime(h),
		vary:    vary,
		variant: variantOf(g.req.Header, vary),
	}
}

func isAuthorized(req *http.Request) bool {
	return req.URL.User != nil || len(req.Header["Authorization"]) > 0
}

// endToEnd returns a copy of h without what concerns one connection.
func endToEnd(h http.Header) http.Header {
	kept := make(http.Header, len(h))
	for name, values := range h {
		switch name {
		case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authentication-Info", "Proxy-Connection",
			"Trailer", "Transfer-Encoding", "Upgrade":
		default:
			kept[name] = slices.Clone(values)
		}
	}
	for name := range members(h["Connection"]) {
		kept.Del(name)
	}
	return kept
}

// renewCopy takes in a 304, which may vouch for the copy that is kept.
func (g *staleGet) renewCopy() {
	old, news := g.claim.current(), g.resp.Header
	if old == nil || !old.matches(g.req.Header) {
		return
	}
	validator := "Etag"
	if first(news, validator) == "" {
		validator = "Last-Modified"
	}
	var c *staleCopy
	switch value := first(news, validator); value {
	case "":
		return
	case first(old.header, validator):
		h := old.header.Clone()
		delete(h, "Age")
		delete(h, staleHeader)
		maps.Copy(h, news)
		h["Content-Encoding"] = old.header["Content-Encoding"] // net/http may have decoded the body
		if c = g.newCopy(old.status, h); c != nil {
			c.body = old.body
		}
	}
	g.claim.settle(c)
}

func (c *staleCopy) matches(request http.Header) bool { return variantOf(request, c.vary) == c.variant }

// allows reports whether c may answer a request with these wishes at that time.
func (c *staleCopy) allows(at clock.Instant, wishes directives, maxStale time.Duration) bool {
	age := at.Sub(c.born)
	granted := min(c.rules.staleIfError, wishes.staleIfError)
	switch {
	case wishes.noCache, granted == unlimited && age > wishes.maxAge:
		return false
	case age < c.fresh:
		return true
	case c.rules.forbidStale():
		return false
	}
	limit := min(granted, cmp.Or(maxStale, unlimited))
	if limit == unlimited {
		limit = defaultMaxStale
	}
	limit = min(limit, wishes.maxStale)
	return limit > 0 && age-c.fresh <= limit
}

func (c *staleCopy) response(req *http.Request, now clock.Instant, why curfew.Reason) *http.Response {
	h := c.header.Clone()
	h.Set(staleHeader, why.String())
	h.Set("Age", strconv.FormatInt(int64(now.Sub(c.born)/time.Second), 10))
	if c.status != http.StatusNoContent {
		h.Set("Content-Length", strconv.Itoa(len(c.body)))
	}
	return &http.Response{
		Status:        strconv.Itoa(c.status) + " " + http.StatusText(c.status),
		StatusCode:    c.status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        h,
		Body:          io.NopCloser(bytes.NewReader(c.body)),
		ContentLength: int64(len(c.body)),
		Request:       req,
	}
}

// weight returns roughly the memory that c takes, with its place in the store.
func (c *staleCopy) weight() int {
	const perCopy, perValue = 1024, 96
	n := perCopy + cap(c.body) + perValue*len(c.vary)
	for name, values := range c.header {
		for _, value := range values {
			n += perValue + len(name) + len(value)
		}
	}
	return n
}
