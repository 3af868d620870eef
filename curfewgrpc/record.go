package curfewgrpc

import (
	"context"
	"encoding/json"
	"errors"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"
)

// An answer is all that a unary handler gives its caller.
type answer struct {
	reply           any
	err             error
	header, trailer metadata.MD
}

func (a *answer) deliver(ctx context.Context) (any, error) {
	// These fail if the caller has left.
	_ = grpc.SetHeader(ctx, a.header)
	_ = grpc.SetTrailer(ctx, a.trailer)
	return a.reply, a.err
}

const recordVersion = 1

// A record is an answer as it is stored, in JSON.
type record struct {
	Version int
	Type    protoreflect.FullName `json:",omitempty"` // of the reply; empty for a status
	Message []byte
	Header  map[string][][]byte `json:",omitempty"` // values may be binary
	Trailer map[string][][]byte `json:",omitempty"`
}

var errBadRecord = errors.New("the answer is not a protobuf message or an error in a known format")

func (a *answer) encode() ([]byte, error) {
	r := record{Version: recordVersion, Header: convert[[]byte](a.header), Trailer: convert[[]byte](a.trailer)}
	message, ok := a.reply.(proto.Message)
	switch {
	case a.err != nil:
		message = handlerStatus(a.err).Proto()
	case ok:
		r.Type = proto.MessageName(message)
	default:
		return nil, errBadRecord
	}
	var err error
	if r.Message, err = proto.Marshal(message); err != nil {
		return nil, err
	}
	return json.Marshal(r)
}

func (a *answer) decode(value []byte) error {
	var r record
	if json.Unmarshal(value, &r) != nil || r.Version != recordVersion {
		return errBadRecord
	}
	a.header, a.trailer = convert[string](r.Header), convert[string](r.Trailer)
	if r.Type == "" {
		s := new(statuspb.Status)
		if proto.Unmarshal(r.Message, s) != nil || s.GetCode() == 0 {
			return errBadRecord
		}
		a.err = status.ErrorProto(s)
		return nil
	}
	// A type that is not registered still encodes the same, as unknown fields.
	reply := proto.Message(new(emptypb.Empty))
	if known, err := protoregistry.GlobalTypes.FindMessageByName(r.Type); err == nil {
		reply = known.New().Interface()
	}
	a.reply = reply
	return proto.Unmarshal(r.Message, reply)
}

func convert[To, From string | []byte](md map[string][]From) map[string][]To {
	converted := make(map[string][]To, len(md))
	for key, values := range md {
		for _, value := range values {
			converted[key] = append(converted[key], To(value))
		}
	}
	return converted
}
