package curfewhttp

import (
	"net/http"
	"strings"
)

// kindOf names the work that r asks for, so that one slow route gets a limit of
// its own. A ServeMux knows best; under other routers the path has to do.
func (s *Server) kindOf(r *http.Request, route string) string {
	if route == "" && s.mux != nil {
		if _, route = s.mux.Handler(r); route == "" {
			return "not found"
		}
	}
	if subtree := strings.HasSuffix(route, "/") || strings.HasSuffix(route, "...}"); route != "" && !subtree {
		return route
	}
	return pathTemplate(r.URL.Path)
}

// pathTemplate returns the first segments of path, with "*" for those that look
// like identifiers: "/api/v2/users/42/orders" gives "/api/v2/users/*/orders".
func pathTemplate(path string) string {
	const maxSegments, maxLength = 6, 120
	path = path[:min(len(path), maxLength)]
	template := make([]byte, 0, maxLength+maxSegments)
	for segments, rest, more := 0, path, true; more && segments <= maxSegments; segments++ {
		if segments > 0 {
			template = append(template, '/')
		}
		var name string
		if name, rest, more = strings.Cut(rest, "/"); isIdentifier(name) {
			name = "*"
		}
		template = append(template, name...)
	}
	if string(template) == path {
		return path // spares an allocation
	}
	return string(template)
}

// isIdentifier spares words with one digit, such as "v2" and "oauth2", and the
// names of RPC services.
func isIdentifier(segment string) bool {
	digits := 0
	for _, c := range []byte(segment) {
		if '0' <= c && c <= '9' {
			digits++
		} else if c == '@' {
			return true
		}
	}
	return digits > 1 || digits == 1 && len(segment) == 1
}
