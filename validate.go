package curfew

import (
	"fmt"
	"time"
)

// A checker remembers the first wrong field of an options struct.
type checker struct {
	prefix string
	err    error
}

func (c *checker) require(ok bool, field string, value any, rule string) {
	if !ok && c.err == nil {
		c.err = fmt.Errorf("curfew: %s%s is %v, but %s", c.prefix, field, value, rule)
	}
}

func (c *checker) duration(field string, d time.Duration) {
	if d < 0 {
		c.require(false, field, d, "must not be negative")
	}
}

func (c *checker) count(field string, n int) {
	if n < 0 {
		c.require(false, field, n, "must not be negative")
	}
}

func (c *checker) share(field string, x float64) {
	c.require(x >= 0 && x <= 1, field, x, "must be between 0 and 1")
}

// below checks d against a limit that may be unset.
func (c *checker) below(field string, d time.Duration, limitField string, limit time.Duration) {
	if limit > 0 && d >= limit {
		c.require(false, field, d, fmt.Sprintf("must be less than %s (%v)", limitField, limit))
	}
}
