package lru_test

import (
	"flag"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/curfew-go/curfew/internal/lru"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can choose another
	m.Run()
}

func TestAgreesWithAListInOrderOfUse(t *testing.T) {
	const limit = 10
	rapid.Check(t, func(t *rapid.T) {
		var order []int // oldest first
		weights, known := map[int]int{}, map[int]bool{}
		cache := lru.New(limit, func(key, _ int) { delete(known, key) })
		remove := func(key int) { order = slices.DeleteFunc(order, func(k int) bool { return k == key }) }
		total := func() (sum int) {
			for _, key := range order {
				sum += weights[key]
			}
			return sum
		}
		keys := rapid.IntRange(0, 7)
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				key, weight := keys.Draw(t, "key"), rapid.IntRange(1, limit+2).Draw(t, "weight")
				weights[key], known[key] = weight, true
				cache.Put(key, weight, weight)
				if remove(key); weight <= limit {
					order = append(order, key)
				}
				for total() > limit {
					order = order[1:]
				}
			},
			"get": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				value, ok := cache.Get(key)
				if ok != slices.Contains(order, key) || ok && value != weights[key] {
					t.Fatalf("Get(%d) = %d, %v with keys %v", key, value, ok, order)
				}
				if remove(key); ok {
					order = append(order, key)
				}
			},
			"remove": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				cache.Remove(key)
				remove(key)
			},
			"": func(t *rapid.T) {
				if cache.Len() != len(order) || len(known) != len(order) || cache.Weight() != total() {
					t.Fatalf("%d keys of weight %d, %d not reported dropped; want %v of weight %d", cache.Len(), cache.Weight(), len(known), order, total())
				}
			},
		})
	})
}
