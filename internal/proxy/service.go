package proxy

import "github.com/curfew-go/curfew/curfewconfig"

// ConfigOf returns what a service's part of curfew.yaml says to the proxy. A call
// with no address to listen on does not pass through it.
func ConfigOf(s *curfewconfig.Service) Config {
	c := Config{
		Listen:      s.Proxy.Listen,
		Application: Target{URLs: s.Proxy.To, Stale: s.Proxy.Stale},
		Admission:   s.Admission,
		Idempotency: s.Proxy.Idempotency,
		Admin:       s.Proxy.Admin,
		Grace:       s.Proxy.Grace,
	}
	if files := s.Proxy.TLS; files != nil {
		c.CertFile, c.KeyFile = files.Cert, files.Key
	}
	for _, call := range s.Calls {
		if call.Proxy.Listen != "" {
			c.Dependencies = append(c.Dependencies, Dependency{
				Name:   call.Name,
				Listen: call.Proxy.Listen,
				Target: Target{URLs: call.Proxy.To, DNS: call.Proxy.DNS, Stale: call.Proxy.Stale},
				Policy: call.Policy,
			})
		}
	}
	return c
}
