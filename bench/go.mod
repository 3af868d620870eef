module github.com/curfew-go/curfew/bench

go 1.26.0

replace github.com/curfew-go/curfew => ../

require (
	github.com/cenkalti/backoff/v5 v5.0.3
	github.com/curfew-go/curfew v0.0.0-00010101000000-000000000000
	github.com/failsafe-go/failsafe-go v0.9.8
	github.com/sony/gobreaker/v2 v2.4.0
	golang.org/x/sync v0.25.0
)

require github.com/bits-and-blooms/bitset v1.24.4 // indirect
