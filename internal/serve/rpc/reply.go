package rpc

import (
	"encoding/json"
	"errors"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/jsonrpc"
)

func errorReply(id []byte, err error) []byte {
	value, failed := json.Marshal(wireError(err))
	if failed != nil { // an upstream's error data that isn't JSON
		return errorReply(id, failed)
	}
	return jsonrpc.ErrorReply(id, value)
}

// wireError gives our own failures the code that tells a client to try again.
func wireError(err error) *api.Error {
	if known, ok := errors.AsType[*api.Error](err); ok {
		return known
	}
	return &api.Error{Code: api.CodeInternal, Message: err.Error()}
}

func jsonArray(values [][]byte) []byte {
	size := 2 + len(values)
	for _, value := range values {
		size += len(value)
	}
	b := append(make([]byte, 0, size), '[')
	for i, value := range values {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(b, value...)
	}
	return append(b, ']')
}
