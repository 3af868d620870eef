package curfewredis

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/curfew-go/curfew/internal/testserver"
)

// parse makes commands of a script such as "get a; incr b".
func parse(script string) (cmds []redis.Cmder) {
	for line := range strings.SplitSeq(script, ";") {
		var args []any
		for word := range strings.FieldsSeq(line) {
			args = append(args, word)
		}
		cmds = append(cmds, redis.NewCmd(context.Background(), args...))
	}
	return cmds
}

var plans = map[string]plan{
	"GET a":                                  {reads: true},
	"get a; incr a":                          {},
	"unheard-of":                             {},
	"multi; get a; exec":                     {reads: true},
	"multi; blpop a 5; exec":                 {},
	"blpop a b 1.5":                          {block: 1500 * time.Millisecond},
	"blpop a 1; brpop b 2":                   {block: 3 * time.Second},
	"blpop a 0; blpop a 0":                   {block: forever},
	"blpop a 1e300":                          {block: forever},
	"blpop a -1":                             {},
	"blpop a nan":                            {},
	"blpop":                                  {},
	"blmpop 2 1 a left":                      {block: 2 * time.Second},
	"wait 1 250":                             {block: 250 * time.Millisecond},
	"xread BLOCK 40 streams a 0":             {reads: true, block: 40 * time.Millisecond},
	"xread block 40 streams a $":             {block: 40 * time.Millisecond},
	"xread streams block 7":                  {reads: true},
	"xreadgroup group block 9 streams a >":   {},
	"xreadgroup group g c block 9 streams a": {block: 9 * time.Millisecond},
}

func TestPlans(t *testing.T) {
	for script, want := range plans {
		if got := planOf(parse(script)); got != want {
			t.Errorf("%s: got %+v, want %+v", script, got, want)
		}
	}
}

func FuzzPlan(f *testing.F) {
	for script := range plans {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		if p := planOf(parse(script)); p.block < 0 || p.block > forever {
			t.Errorf("it blocks for %v", p.block)
		}
		if planOf(parse("incr a;" + script)).reads {
			t.Error("a write is taken for a read")
		}
	})
}

func TestTheTableAgreesWithTheServer(t *testing.T) {
	options, err := redis.ParseURL(testserver.Redis(t))
	if err != nil {
		t.Fatal(err)
	}
	client := redis.NewClient(options)
	defer client.Close()
	known, err := client.Command(t.Context()).Result()
	if err != nil || len(known) == 0 {
		t.Fatalf("COMMAND gave %d commands, %v", len(known), err)
	}
	for name, info := range known {
		k := commands[name]
		if k&reads != 0 && slices.Contains(info.Flags, "write") {
			t.Errorf("%s writes", name)
		}
		if k < blocksFirst && slices.Contains(info.Flags, "blocking") {
			t.Errorf("%s blocks", name)
		}
	}
}
