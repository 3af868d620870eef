// Package bench compares curfew with its peers. It is a module of its own, so
// that they never become dependencies of curfew's users.
package bench
