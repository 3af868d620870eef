// Package idempotency runs an operation once for each idempotency key, and gives
// every duplicate the first answer. That makes a payment safe to retry.
//
// A [Guard] does so for HTTP with [Guard.Handler], and for anything else with
// [Guard.Do]. Its records live in a [Store]: a [MemoryStore] for one process,
// or those of the packages redisstore and pgstore for several. [NewClient]
// adds the keys on the calling side.
//
// If a process dies between an effect and its record, a retry repeats the
// effect. Only a transaction that holds both prevents that: see package pgstore.
package idempotency
