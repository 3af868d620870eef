package curfewredis_test

import (
	"testing"

	"github.com/curfew-go/curfew/internal/adaptertest"
	"github.com/curfew-go/curfew/internal/testserver"
)

func TestExamples(t *testing.T) {
	t.Setenv("REDIS_ADDR", optionsOf(t, testserver.PrivateRedis(t)).Addr)

	adaptertest.WantOutput(t, Example, "4.50 <nil>")
	adaptertest.WantOutput(t, ExampleClient_Dependency, "breaker-open false 1")
}
