package interop_test

import (
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/curfew-go/curfew"
	"github.com/curfew-go/curfew/bench/interop"
	"github.com/curfew-go/curfew/curfewgrpc"
)

func TestAdapter(t *testing.T) {
	client, server := curfewgrpc.DialOptions(curfew.Policy{}), curfewgrpc.ServerOptions(curfew.Admission{})
	repeating := append(curfewgrpc.DialOptions(curfew.Policy{
		Retry: curfew.Retry{NoPause: true},
		Hedge: &curfew.Hedge{Delay: time.Microsecond},
	}), grpc.WithDefaultCallOptions(curfewgrpc.Idempotent()))

	t.Run("client", func(t *testing.T) { interop.Run(t, interop.Serve(t), client...) })
	t.Run("server", func(t *testing.T) { interop.Run(t, interop.Serve(t, server...)) })
	t.Run("both", func(t *testing.T) { interop.Run(t, interop.Serve(t, server...), client...) })
	t.Run("retried and hedged", func(t *testing.T) { interop.Run(t, interop.Serve(t, server...), repeating...) })
}
