package proxy

import (
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// A post is a place where the proxy must listen.
type post struct {
	role    string
	addr    string
	handler http.Handler
	secure  bool
}

const (
	roleInbound = "the application"
	roleAdmin   = "admin"
)

func roleOf(dependency string) string { return "calls to " + dependency }

// postsOf lists the inbound post last, so that all is ready for its first request.
func (p *Proxy) postsOf(s *setup) []post {
	var posts []post
	for _, d := range s.Dependencies {
		posts = append(posts, post{role: roleOf(d.Name), addr: d.Listen, handler: s.outbounds[d.Name]})
	}
	if s.Admin != "" {
		posts = append(posts, post{role: roleAdmin, addr: s.Admin, handler: p.admin})
	}
	if s.Listen != "" {
		posts = append(posts, post{role: roleInbound, addr: s.Listen, handler: p.inbound, secure: s.certificate != nil})
	}
	return posts
}

// bind gives next a listener for each post: the one that old has at that address,
// or a new one that does not serve yet.
func (p *Proxy) bind(posts []post, old, next *setup) error {
	next.listeners = map[string]*listener{}
	for _, post := range posts {
		l, err := p.listenerFor(post, old)
		if err != nil {
			for l := range maps.Values(next.listeners) {
				if !old.has(l) {
					_ = l.socket.Close()
				}
			}
			return fmt.Errorf("cannot listen for %s: %w", post.role, err)
		}
		next.listeners[post.role] = l
	}
	return nil
}

func (p *Proxy) listenerFor(post post, old *setup) (*listener, error) {
	anyPort := strings.HasSuffix(post.addr, ":0")
	for role, l := range old.listeners {
		switch {
		case l.addr != post.addr, anyPort && role != post.role:
		case l.secure != post.secure:
			return nil, errors.New("turning TLS on or off needs a restart")
		default:
			return l, nil
		}
	}
	socket, err := p.options.Listen(post.addr)
	if err != nil {
		return nil, err
	}
	l := newListener(p.closed, post.addr, socket, p.options.Logger)
	if post.secure {
		l.useTLS(func() *tls.Certificate { return p.current.Load().certificate })
	}
	return l, nil
}

// staff starts the new listeners of next, and retires those that only old has.
func (p *Proxy) staff(posts []post, old, next *setup) {
	for _, post := range posts {
		l := next.listeners[post.role]
		l.handler.Store(&post.handler)
		if old.has(l) {
			continue
		}
		p.running.Go(func() {
			if err := l.serve(); err != nil {
				select {
				case p.failed <- fmt.Errorf("listening on %s: %w", l.addr, err):
				default:
				}
			}
		})
		p.options.Logger.Info("curfew: listening", "for", post.role, "address", l.socket.Addr().String())
	}
	for l := range maps.Values(old.listeners) {
		if !next.has(l) {
			p.running.Go(func() { l.stop(p.closed) })
		}
	}
}

func (s *setup) has(l *listener) bool {
	return slices.Contains(slices.Collect(maps.Values(s.listeners)), l)
}

// Addr returns the address that the application's callers connect to, or "".
func (p *Proxy) Addr() string { return p.addrOf(roleInbound) }

// AdminAddr returns the address of the admin listener, or "".
func (p *Proxy) AdminAddr() string { return p.addrOf(roleAdmin) }

// CallAddr returns the address for calls to a dependency, or "".
func (p *Proxy) CallAddr(dependency string) string { return p.addrOf(roleOf(dependency)) }

func (p *Proxy) addrOf(role string) string {
	if l := p.current.Load().listeners[role]; l != nil {
		return l.socket.Addr().String()
	}
	return ""
}
