package rpc

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/jsonrpc"
)

// reply is a message for a client. It is in parts, so that a large result needn't be copied.
type reply struct{ head, body, tail []byte }

func (r reply) size() int { return len(r.head) + len(r.body) + len(r.tail) }

func resultReply(id, result []byte) reply {
	around := jsonrpc.ResultReply(id, nil)
	end := len(around) - len("}")
	return reply{around[:end], result, around[end:]}
}

// batchReply leaves out the replies that are empty, and is empty if all are.
func batchReply(replies []reply) reply {
	var parts [][]byte
	for _, r := range replies {
		if r.size() > 0 {
			parts = append(parts, []byte(","), r.head, r.body, r.tail)
		}
	}
	if parts == nil {
		return reply{}
	}
	return reply{[]byte("["), bytes.Join(parts[1:], nil), []byte("]")}
}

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
