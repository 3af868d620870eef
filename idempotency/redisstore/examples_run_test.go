package redisstore_test

import (
	"testing"

	"github.com/curfew-go/curfew/internal/adaptertest"
	"github.com/curfew-go/curfew/internal/testserver"
)

func TestExamples(t *testing.T) {
	t.Setenv("REDIS_URL", testserver.Redis(t))

	adaptertest.WantOutput(t, ExampleOpen, "paid false <nil>")
	adaptertest.WantOutput(t, ExampleOpen, "paid true <nil>")
}
