package check

// A chain is the retries along one path, multiplied up.
type chain struct {
	product float64
	path    *trail
	last    *link
}

// A link is one layer that retries.
type link struct {
	before *link
	call   *Call
	layer  *Layer
	upTo   float64 // the product with those before
	free   int     // how many of them at least double the load
	unsure int     // how many of those are retries that a mesh makes unasked
}

// chains holds the worst chains that end at a service.
//
// Among neighbours that run curfew only the hop next to the failure retries: it
// tells those above not to. So what the callers of a service do depends on
// whether its answer says so, and both cases are kept.
type chains struct {
	sure, possible reaction // without and with the retries that a mesh makes unasked
}

type reaction struct {
	bare  chain // the failure comes with no word on retrying
	spent chain // it says "Curfew-Retry: no"
}

// unasked reports whether l retries only by a mesh's default, which repeats
// gRPC's "unavailable" but no HTTP error.
func (l *Layer) unasked() bool {
	return l.System != Curfew && !l.Attempts.Written && l.Repeats < Failures
}

func (ch chain) times(c *Call, l *Layer) chain {
	factor := l.factor()
	if factor == 1 {
		return ch
	}
	ch.product = min(ch.product*factor, huge)
	next := &link{before: ch.last, call: c, layer: l, upTo: ch.product}
	if ch.last != nil {
		next.free, next.unsure = ch.last.free, ch.last.unsure
	}
	if factor >= 2 {
		next.free++
		if l.unasked() {
			next.unsure++
		}
	}
	ch.last = next
	return ch
}

// react returns the chains through c, given those that end at its caller.
func (c *Call) react(above reaction, withUnasked bool) reaction {
	if c.Config.Fallback { // the hops above see no failure
		above.bare = chain{product: 1, path: above.bare.path}
		above.spent = above.bare
	}
	r := above
	switch {
	case c.Own.System == Plain:
		r.bare = above.bare.times(c, c.Own)
		r.spent = r.bare
	case c.Own.Attempts.Value > 1:
		r.bare = above.spent.times(c, c.Own)
	}
	if c.Route != nil && (withUnasked || !c.Route.unasked()) {
		r.bare, r.spent = r.bare.times(c, &c.Route.Layer), r.spent.times(c, &c.Route.Layer)
	}
	r.bare.path, r.spent.path = r.bare.path.to(c.To.Name), r.spent.path.to(c.To.Name)
	return r
}

func (r reaction) or(other reaction) reaction {
	if other.bare.product > r.bare.product {
		r.bare = other.bare
	}
	if other.spent.product > r.spent.product {
		r.spent = other.spent
	}
	return r
}

func (s *Service) predictAmplification() {
	if s.Entry {
		start := chain{product: 1, path: (*trail)(nil).to(s.Name)}
		s.chains = chains{reaction{start, start}, reaction{start, start}}
	}
	for c := range s.incoming {
		s.chains.sure = s.chains.sure.or(c.react(c.From.chains.sure, false))
		s.chains.possible = s.chains.possible.or(c.react(c.From.chains.possible, true))
	}
	s.Amplification = s.chains.sure.bare.product
}
