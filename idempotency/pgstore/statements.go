package pgstore

import (
	"strings"

	"github.com/jackc/pgx/v5"
)

// statements is the SQL for one table. All times are the server's, so the clocks
// of its clients do not matter.
//
// A renewal is a row of its own, whose id is the hash of the claim. Were it to
// update the claim's row, a repeatable-read transaction that began earlier could
// no longer write the result there.
type statements struct {
	table                                          string // quoted
	create, claim, renew, complete, release, sweep string
}

const (
	createSQL = `
		CREATE TABLE {table} (
			id         text COLLATE "C" PRIMARY KEY,
			record     bytea NOT NULL,
			expires_at timestamptz NOT NULL
		);
		CREATE INDEX ON {table} (expires_at)`

	// expiredSQL says that the row k counts as none.
	expiredSQL = `(k.expires_at <= statement_timestamp() AND NOT EXISTS (
		SELECT FROM {table} renewal
		WHERE renewal.id = encode(sha256(k.record), 'base64') AND renewal.expires_at > statement_timestamp()))`

	expirySQL    = `statement_timestamp() + $3::bigint * interval '1 microsecond'`
	overwriteSQL = `ON CONFLICT (id) DO UPDATE SET record = excluded.record, expires_at = excluded.expires_at`

	// A replay only reads. There is no row if a rival has claimed id since the
	// statement began.
	claimSQL = `
		WITH live AS (SELECT record FROM {table} k WHERE id = $1 AND NOT ` + expiredSQL + `),
		claimed AS (
			INSERT INTO {table} AS k SELECT $1, $2::bytea, ` + expirySQL + ` WHERE NOT EXISTS (SELECT FROM live)
			` + overwriteSQL + ` WHERE ` + expiredSQL + ` RETURNING record)
		SELECT record FROM live UNION ALL SELECT record FROM claimed`

	renewSQL = `
		WITH retaken AS (
			INSERT INTO {table} AS k VALUES ($1, $2, ` + expirySQL + `)
			` + overwriteSQL + ` WHERE k.record <> $2 AND ` + expiredSQL + ` RETURNING id)
		INSERT INTO {table} SELECT encode(sha256($2), 'base64'), '', ` + expirySQL + `
		WHERE EXISTS (SELECT FROM retaken) OR EXISTS (SELECT FROM {table} WHERE id = $1 AND record = $2)
		` + overwriteSQL

	completeSQL = `
		INSERT INTO {table} AS k VALUES ($1, $4, ` + expirySQL + `)
		` + overwriteSQL + ` WHERE k.record IN ($2, excluded.record) OR ` + expiredSQL

	releaseSQL = `DELETE FROM {table} WHERE id = $1 AND record = $2`

	sweepSQL = `
		DELETE FROM {table} WHERE id = ANY (ARRAY(
			SELECT id FROM {table} k WHERE ` + expiredSQL + ` ORDER BY expires_at LIMIT $1 FOR UPDATE SKIP LOCKED))`
)

func newStatements(name string) statements {
	table := pgx.Identifier(strings.Split(name, ".")).Sanitize()
	fill := strings.NewReplacer("{table}", table).Replace
	return statements{
		table: table, create: fill(createSQL), claim: fill(claimSQL), renew: fill(renewSQL),
		complete: fill(completeSQL), release: fill(releaseSQL), sweep: fill(sweepSQL),
	}
}
