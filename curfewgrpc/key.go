package curfewgrpc

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/curfew-go/curfew/idempotency"
	"github.com/curfew-go/curfew/internal/wire"
)

var idempotencyKey = strings.ToLower(idempotency.KeyHeader)

// inProgressKey marks the answer to a duplicate whose first run has not ended.
// Its code is UNAVAILABLE, which any client repeats, but it is no failure.
const inProgressKey = "idempotent-in-progress"

// withKey returns ctx with an idempotency key, which is random unless it had one.
func withKey(ctx context.Context) context.Context {
	if len(metadata.ValueFromOutgoingContext(ctx, idempotencyKey)) > 0 {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, idempotencyKey, rand.Text())
}

// KeyOptions configures [KeyInterceptor]. The zero value is ready to use.
type KeyOptions struct {
	// Caller names who made a call, such as the account that an earlier
	// interceptor has authenticated. Each caller has its own keys, which survive
	// a change of credentials. If it is nil or returns "", a key belongs to the
	// credentials with which it was first used, and is refused with any others.
	Caller func(context.Context) string

	// Required reports whether a call to method is refused if it has no key.
	// Nil means that such a call runs unguarded.
	Required func(method string) bool
}

// KeyInterceptor lets a unary call with the metadata "idempotency-key" reach its
// handler once, and gives its duplicates the same reply or status, headers and
// trailers. A key is bound to the method and the request. A client adds keys by
// itself under [curfew.Policy].HonorsKeys.
//
// Chain it after [ServerOptions], authentication and rate limits, so that their
// refusals are not recorded.
func KeyInterceptor(g *idempotency.Guard, o KeyOptions) grpc.UnaryServerInterceptor {
	if g == nil {
		panic("curfewgrpc: KeyInterceptor needs a guard, and was given nil")
	}
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		keys := metadata.ValueFromIncomingContext(ctx, idempotencyKey)
		if len(keys) == 0 && o.Required != nil && o.Required(info.FullMethod) {
			return nil, keyError(ctx, errKeyRequired)
		}
		if len(keys) == 0 {
			return handler(ctx, request)
		}
		id, err := o.identify(ctx, keys, info.FullMethod, request)
		if err != nil {
			return nil, keyError(ctx, err)
		}

		rec := &recorder{method: info.FullMethod}
		result, err := g.Do(ctx, id, func(ctx context.Context) ([]byte, error) { return rec.run(ctx, handler, request) })
		switch {
		case result.Replayed:
			return replay(ctx, result.Value, err)
		case !rec.ran, errors.Is(err, idempotency.ErrUncommitted):
			return nil, keyError(ctx, err)
		default:
			return rec.deliver(ctx)
		}
	}
}

// identify returns what tells a call from any other.
func (o KeyOptions) identify(ctx context.Context, keys []string, method string, request any) (idempotency.Request, error) {
	key, err := idempotency.KeyIn(keys)
	if err != nil {
		return idempotency.Request{}, err
	}
	message, ok := request.(proto.Message)
	if !ok {
		return idempotency.Request{}, errNotProtobuf
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		return idempotency.Request{}, errNotProtobuf
	}
	sum := sha256.Sum256(encoded)
	id := idempotency.Request{Key: key, Fingerprint: string(sum[:]) + method}
	if o.Caller != nil {
		id.Caller = o.Caller(ctx)
	}
	if id.Caller == "" {
		md, _ := metadata.FromIncomingContext(ctx)
		id.Credentials = idempotency.Credentials(md, tlsOf(ctx))
	}
	return id, nil
}

func tlsOf(ctx context.Context) *tls.ConnectionState {
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok {
			return &info.State
		}
	}
	return nil
}

var (
	errKeyRequired = errors.New("idempotency: this call needs the metadata idempotency-key; it did not run")
	errNotProtobuf = errors.New("idempotency: a key can guard only a call with protobuf messages; this one did not run")
	errUnreadable  = errors.New("idempotency: the first call with this key has ended, but its answer cannot be read; it is not run again")
)

// keyCodes gives the code for each error.
var keyCodes = [...]struct {
	err  error
	code codes.Code
}{
	{idempotency.ErrBadKey, codes.InvalidArgument},
	{errKeyRequired, codes.InvalidArgument},
	{errNotProtobuf, codes.Unimplemented},
	{idempotency.ErrOtherRequest, codes.FailedPrecondition},
	{idempotency.ErrOtherCredentials, codes.FailedPrecondition},
	{idempotency.ErrNotKept, codes.AlreadyExists},
	{idempotency.ErrFailed, codes.Internal},
	{errUnreadable, codes.Internal},
	{idempotency.ErrInProgress, codes.Unavailable},
	{idempotency.ErrUnavailable, codes.Unavailable},
	{idempotency.ErrUncommitted, codes.Unavailable},
}

// keyError answers with err. It leaves out its cause, which may name the store.
func keyError(ctx context.Context, err error) error {
	if errors.Is(err, idempotency.ErrInProgress) {
		setTrailer(ctx, inProgressKey, "true")
	}
	for _, known := range keyCodes {
		if !errors.Is(err, known.err) {
			continue
		}
		if known.code == codes.Unavailable {
			setTrailer(ctx, wire.GRPCPushback, "1000")
		}
		return status.Error(known.code, known.err.Error())
	}
	return status.FromContextError(err).Err()
}
