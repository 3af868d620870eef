package curfew

import (
	"errors"
	"reflect"
	"strings"

	"github.com/curfew-go/curfew/internal/wire"
)

// isProtocolAnswer reports whether err is a server's "no", such as "not found"
// or "not yours". Adapters return those unmarked, and an old value must not hide
// them. They are known by their methods, since this package imports no driver.
func isProtocolAnswer(err error) bool {
	type (
		sqlError interface {
			error
			SQLState() string
		}
		redisError interface {
			error
			RedisError()
		}
	)
	if e, ok := errors.AsType[sqlError](err); ok {
		const dataException, constraintViolation, insufficientPrivilege, raised = "22", "23", "42501", "P0"
		state := e.SQLState()
		return state == insufficientPrivilege || strings.HasPrefix(state, dataException) ||
			strings.HasPrefix(state, constraintViolation) || strings.HasPrefix(state, raised)
	}
	if e, ok := errors.AsType[redisError](err); ok {
		return e.Error() == "redis: nil"
	}
	for ; err != nil; err = errors.Unwrap(err) {
		if code, ok := grpcCodeOf(err); ok {
			const resourceExhausted = 8 // like a 429, it says nothing about what was asked for
			return code != 0 && code != resourceExhausted && !wire.GRPCIsFailure(code)
		}
	}
	return false
}

// grpcCodeOf returns err.GRPCStatus().Code(), which no interface can describe
// without gRPC's types. Constant names let the linker still drop other methods.
func grpcCodeOf(err error) (code int, ok bool) {
	get := func(method reflect.Value) reflect.Value {
		if !method.IsValid() || method.Type().NumIn() != 0 || method.Type().NumOut() != 1 {
			return reflect.Value{}
		}
		return method.Call(nil)[0]
	}
	status := get(reflect.ValueOf(err).MethodByName("GRPCStatus"))
	if status.Kind() != reflect.Pointer {
		return 0, false
	}
	if code := get(status.MethodByName("Code")); code.CanUint() {
		return int(code.Uint()), true
	}
	return 0, false
}
