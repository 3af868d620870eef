package curfewpgx

import (
	"crypto/tls"
	"errors"
	"net"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/puddle/v2"

	"github.com/curfew-go/curfew"
)

// SQLSTATE codes, and the classes with which they begin.
const (
	serializationFailure = "40001"
	deadlockDetected     = "40P01"
	queryCanceled        = "57014"

	classConnection    = "08"
	classAuthorization = "28"
	classNoDatabase    = "3D"
	classResources     = "53"
	classOperator      = "57"
	classSystem        = "58"
	classInternal      = "XX"
)

// hasState reports whether err is the server's, with one of the codes or classes.
func hasState(err error, states ...string) bool {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		for _, state := range states {
			if strings.HasPrefix(pgErr.Code, state) {
				return true
			}
		}
	}
	return false
}

func isConflict(err error) bool { return hasState(err, serializationFailure, deadlockDetected) }

// isCopyFail reports whether the server only confirms that the source of a COPY
// has failed. The code is that of a cancelled statement.
func isCopyFail(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.Code == queryCanceled && pgErr.Routine == "CopyGetData"
}

// errUnsent stands for [database/sql/driver.ErrBadConn], on which database/sql
// would start a call afresh.
var errUnsent = errors.New("the connection is closed or busy")

func unsent(err error) bool { return errors.Is(err, errUnsent) || pgconn.SafeToRetry(err) }

// verdict judges an error that arose on the session's connection.
func (s *session) verdict(a *curfew.Attempt, err error) curfew.Verdict {
	v := curfew.Verdict{Err: err, Outcome: curfew.OutcomeAnswered}
	ended := a.Context().Err()
	switch {
	case ended == nil && isCopyFail(err):
	case hasState(err, queryCanceled):
		// If it was not us, it was statement_timeout or an operator.
		v.Outcome, v.Final = curfew.OutcomeFailed, ended == nil
	case hasState(err, classConnection, classResources, classOperator, classSystem, classInternal):
		v.Outcome = curfew.OutcomeFailed
	case s.conn.IsClosed():
		v.Outcome = curfew.OutcomeUnknown
	case ended != nil && (errors.Is(err, ended) || unsent(err)):
		// No statement had to be stopped, so the time went on the caller's own code.
		v.Outcome = curfew.OutcomeAbandoned
	}
	return v
}

func acquireVerdict(err error) curfew.Verdict {
	if errors.Is(err, puddle.ErrClosedPool) {
		return curfew.Verdict{Err: err, Outcome: curfew.OutcomeAbandoned, Unsent: true}
	}
	dns, isDNS := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	lasting := isDNS && dns.IsNotFound || untrusted || hasState(err, classAuthorization, classNoDatabase)
	return curfew.Verdict{Err: err, Outcome: curfew.OutcomeNotRun, Final: lasting}
}
