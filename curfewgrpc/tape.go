package curfewgrpc

import (
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// A tape holds what a stream has sent, until the server answers, so that another
// attempt can send it again. The caller locks.
type tape struct {
	messages []proto.Message
	room     int  // in bytes
	closed   bool // the caller has finished sending
	broken   bool // it lacks a message
}

// messageOverhead keeps the number of empty messages bounded too.
const messageOverhead = 64

// record keeps a copy of m, since its owner may reuse it, and reports whether
// the tape is still whole.
func (t *tape) record(m any) bool {
	message, ok := m.(proto.Message)
	if ok && !t.broken {
		if t.room -= proto.Size(message) + messageOverhead; t.room >= 0 {
			t.messages = append(t.messages, proto.Clone(message))
			return true
		}
	}
	t.erase()
	return false
}

func (t *tape) erase() { t.messages, t.broken = nil, true }

// play sends the tape on cs. If that fails, the status of cs says why.
func (t *tape) play(cs grpc.ClientStream) {
	for _, m := range t.messages {
		if cs.SendMsg(m) != nil {
			return
		}
	}
	if t.closed {
		_ = cs.CloseSend() // it never fails
	}
}
