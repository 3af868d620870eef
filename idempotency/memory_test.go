package idempotency_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curfew-go/curfew/idempotency"
	"github.com/curfew-go/curfew/idempotency/storetest"
)

func TestMemoryStoreConformance(t *testing.T) {
	t.Parallel()
	storetest.Run(t, &idempotency.MemoryStore{})
}

func TestFullMemoryStoreRefusesNewKeysAndForgetsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const room = 20 << 10
		p := newProcess(&idempotency.MemoryStore{MaxBytes: room}, idempotency.Options{Retention: time.Hour})
		key := func(n int) idempotency.Request { return idempotency.Request{Key: fmt.Sprint(n)} }
		value := string(make([]byte, 1<<10))
		kept := 0
		for ; p.do(t.Context(), key(kept), giving(value, 0)).err == nil; kept++ {
			if kept*len(value) > room {
				t.Fatalf("%d results of 1 KiB fit in %d bytes", kept, room)
			}
		}
		if kept < 10 {
			t.Errorf("only %d results of 1 KiB fit in %d bytes", kept, room)
		}

		for n := range 100 { // enough to open a breaker that counted them
			p.do(t.Context(), key(kept+n), forbidden(t)).want(t, "", first, idempotency.ErrFull)
		}
		p.log.want(t, "MemoryStore.MaxBytes")
		for n := range kept {
			p.do(t.Context(), key(n), forbidden(t)).want(t, value, replayed, nil)
		}

		time.Sleep(time.Hour)
		for n := range kept {
			p.do(t.Context(), key(kept+n), giving(value, 0)).want(t, value, first, nil)
		}
	})
}
