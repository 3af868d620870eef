package curfewredis

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/curfew-go/curfew"
)

// isReply reports whether err is something that the server said.
func isReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// rejections begin the replies of a server that cannot serve for now.
var rejections = []string{
	"LOADING ", "BUSY ", "READONLY ", "MASTERDOWN ", "NOREPLICAS ", "CLUSTERDOWN ", "TRYAGAIN ",
	"ERR max number of clients",
}

func isRejection(err error) bool {
	reply, ok := errors.AsType[redis.Error](err)
	return ok && slices.ContainsFunc(rejections, func(prefix string) bool { return strings.HasPrefix(reply.Error(), prefix) })
}

// verdict judges the error with which go-redis has returned from c.
func (c *call) verdict(cmds []redis.Cmder, err error) curfew.Verdict {
	c.mu.Lock()
	sent, handshakeFailed := c.sent, c.handshakeFailed
	c.mu.Unlock()
	if isReply(err) {
		return replyVerdict(cmds, err, sent)
	}

	c.Watch() // so that the error names its phase
	v := curfew.Verdict{Err: err, Outcome: curfew.OutcomeAbandoned}
	_, undialed := errors.AsType[dialError](err)
	_, network := errors.AsType[net.Error](err)
	switch {
	case sent && time.Now().Before(c.blocks) && c.Err() != nil:
		// The caller did not wait for as long as it had asked the server to.
	case !sent && (undialed || handshakeFailed || isAny(err, context.DeadlineExceeded, context.Canceled)):
		v.Outcome, v.Final = curfew.OutcomeNotRun, isLasting(err)
	case !sent && isAny(err, redis.ErrClosed, redis.ErrPoolExhausted):
		v.Unsent = true
	case network || isAny(err, io.EOF, io.ErrUnexpectedEOF):
		v.Outcome = curfew.OutcomeUnknown
	}
	return v
}

// replyVerdict judges commands that the server has all replied to, of which the
// first to fail gave err. If they were not sent, err is the reply to a handshake.
func replyVerdict(cmds []redis.Cmder, err error, sent bool) curfew.Verdict {
	if !isRejection(err) {
		return curfew.Verdict{Err: err, Outcome: curfew.OutcomeAnswered}
	}
	ran := func(cmd redis.Cmder) bool {
		return commands[cmd.Name()]&compound != 0 || len(cmds) > 1 && !isRejection(cmd.Err())
	}
	if sent && slices.ContainsFunc(cmds, ran) {
		return curfew.Verdict{Err: err, Outcome: curfew.OutcomeFailed}
	}
	return curfew.Verdict{Err: err, Outcome: curfew.OutcomeNotRun}
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func isLasting(err error) bool {
	dns, isDNS := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return isDNS && dns.IsNotFound || untrusted
}
