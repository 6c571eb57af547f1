// Package jsonrpc is the envelope of JSON-RPC 2.0, towards the server's clients
// and towards its upstream. Params, results and IDs stay raw bytes.
// It knows no transport, and of this module imports only api.
package jsonrpc

import (
	"slices"

	"github.com/go-faster/jx"
)

const beforeID = `{"jsonrpc":"2.0","id":`

// AppendRequest appends one request. Empty or null params are sent as [].
func AppendRequest(dst []byte, id uint64, method string, params []byte) []byte {
	if len(params) == 0 || string(params) == "null" {
		params = []byte("[]")
	}
	w := jx.Writer{Buf: dst}
	w.RawStr(beforeID)
	w.UInt64(id)
	w.RawStr(`,"method":`)
	w.Str(method)
	w.RawStr(`,"params":`)
	w.Raw(params)
	return append(w.Buf, '}')
}

// ResultReply returns the reply to the request with that raw ID; nil stands for null.
func ResultReply(id, result []byte) []byte { return reply(id, `,"result":`, result) }

// ErrorReply is like ResultReply, for an encoded error object.
func ErrorReply(id, object []byte) []byte { return reply(id, `,"error":`, object) }

func reply(id []byte, key string, value []byte) []byte {
	if id == nil {
		id = []byte("null")
	}
	return slices.Concat([]byte(beforeID), id, []byte(key), value, []byte("}"))
}

// A notification is BeforeSubscription, an ID that needs no escapes, BeforeResult,
// the result and AfterResult. It comes in parts so that many sockets can share one result.
const (
	BeforeSubscription = `{"jsonrpc":"2.0","method":"eth_subscription","params":{"subscription":"`
	BeforeResult       = `","result":`
	AfterResult        = `}}`
)
