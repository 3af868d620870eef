// Package curfew keeps one slow or failing service from taking the others down.
//
// A [Dependency] is something that a program calls, under a [Policy]. [Do] and
// [DoIdempotent] run every call through the same steps, outermost first:
//
//  1. The deadline, so that pauses and attempts spend the same time.
//  2. Attempts, under a cap and a budget.
//  3. The breaker, which refuses before anything waits.
//  4. The rate limit and the bulkhead, held by an attempt and never through a pause.
//  5. The attempt, with a limit for each of its phases.
//
// A [Gate] lets requests in, under an [Admission]. Calls made with a request's
// context inherit its deadline and its priority, and only the hop next to a
// failure retries.
//
// The zero Policy and the zero Admission are the recommended settings. Nothing
// runs in the background, and everything works in a [testing/synctest] bubble.
//
// For net/http, see package curfewhttp. Adapters for other protocols build on
// [Begin] and [Gate.Admit].
package curfew
