// Package curfewpgx makes PostgreSQL statements and transactions as calls to a
// [curfew.Dependency], through pgx's pool ([New]) or database/sql ([OpenDB]).
// Both fit the code that sqlc generates.
//
// A deadline stops the statement on the server, and keeps the connection. A
// statement is repeated only if it certainly did not run, or is marked
// [Idempotent]. The server's proper answers, such as a constraint violation or
// [pgx.ErrNoRows], are returned as they are; other errors are of type
// [*curfew.Error].
package curfewpgx
