// Package curfewtest helps to test how code behaves when a service is slow or
// failing.
//
// A [Network] connects clients and servers in memory. Unlike a socket, it lets
// the clock of a [testing/synctest] bubble advance, so a test of a 30 s timeout
// takes no real time and can assert exact durations.
//
// A [Fault] makes a handler misbehave, on that network or any other. [Inject]
// applies faults and lets a test change them while requests run.
package curfewtest
