package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/ethpush/ethpush/api"
)

// ErrOutcomeUnknown is wrapped by the error of a call that was not repeated because it may have taken effect.
var ErrOutcomeUnknown = errors.New("the call may have taken effect")

// callAny tries each server in turn until one gives a result or a refusal.
func callAny[T any](ctx context.Context, c *Client, method string, params ...any) (T, error) {
	servers, err := c.servers()
	for _, server := range servers {
		var result T
		if err = server.callOnce(ctx, &result, method, params...); err == nil {
			return result, nil
		}
		if rpc, answered := errors.AsType[*api.Error](err); answered && rpc.Code != api.CodeInternal || ctx.Err() != nil {
			break
		}
	}
	return *new(T), err
}

// callOne makes a call at most once, at the first server that it can connect to.
func callOne[T any](ctx context.Context, c *Client, method string, params ...any) (result T, _ error) {
	servers, err := c.servers()
	for _, server := range servers {
		conn, connectErr := server.connect(ctx)
		if err = server.wrap(connectErr); err != nil {
			continue
		}
		err = server.wrap(conn.call(ctx, &result, encodeRequest(method, params...)))
		conn.close()
		if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" { // HTTP connects only now
			continue
		}
		if err != nil && !refused(err) {
			return *new(T), fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
		}
		break
	}
	return result, err
}

// refused reports whether err shows that a call had no effect.
func refused(err error) bool {
	if rpc, ok := errors.AsType[*api.Error](err); ok {
		return rpc.Code != api.CodeInternal
	}
	reply, ok := errors.AsType[*httpError](err)
	return ok && reply.status < http.StatusInternalServerError
}
