package proxy

import (
	"context"
	"errors"
	"strings"

	"github.com/curfew-go/curfew/idempotency"
	"github.com/curfew-go/curfew/idempotency/pgstore"
	"github.com/curfew-go/curfew/idempotency/redisstore"
)

// openStore returns the store that where names. It may be an [io.Closer].
func openStore(ctx context.Context, where string) (idempotency.Store, error) {
	switch scheme, _, isURL := strings.Cut(where, "://"); {
	case where == "memory":
		return new(idempotency.MemoryStore), nil
	case isURL && (scheme == "postgres" || scheme == "postgresql"):
		return pgstore.Open(ctx, where, pgstore.Options{})
	case isURL && (scheme == "redis" || scheme == "rediss"):
		return redisstore.Open(ctx, where, redisstore.Options{})
	default: // not quoted, since it may hold a password
		return nil, errors.New(`idempotency must be "memory", or a URL that begins with postgres://, redis:// or rediss://`)
	}
}
