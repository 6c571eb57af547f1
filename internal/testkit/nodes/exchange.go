package nodes

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/ethpush/ethpush/internal/retry"
)

// Call is one request and, once it has one, its answer.
type Call struct {
	ID     json.RawMessage
	Method string
	Params json.RawMessage
	Result json.RawMessage `json:"-"`
	Error  json.RawMessage `json:"-"`
}

// Answer sets the result to JSON text.
func (c *Call) Answer(result string) { c.Result, c.Error = json.RawMessage(result), nil }

// Fail sets the error.
func (c *Call) Fail(code int, message string) {
	c.Result, c.Error = nil, mustMarshal(map[string]any{"code": code, "message": message})
}

// Param returns a parameter that is a string, or else "".
func (c *Call) Param(index int) string {
	var params []any
	if json.Unmarshal(c.Params, &params) != nil || index >= len(params) {
		return ""
	}
	text, _ := params[index].(string)
	return text
}

// Replace replaces text in the result, if there is one.
func (c *Call) Replace(old, with string) {
	if c.Result != nil {
		c.Result = bytes.ReplaceAll(c.Result, []byte(old), []byte(with))
	}
}

// EditList rewrites a result that is a list of objects, such as a block's receipts, and leaves any other.
func (c *Call) EditList(edit func([]map[string]any) []map[string]any) {
	var list []map[string]any
	if json.Unmarshal(c.Result, &list) == nil && list != nil {
		c.Result = mustMarshal(edit(list))
	}
}

// Exchange is one round trip through a Proxy. A Fault may answer calls itself,
// or call Forward and change the node's answers. Calls that it leaves
// unanswered are forwarded afterwards.
type Exchange struct {
	Calls []*Call
	Batch bool
	// Request is the HTTP request, or the socket's handshake.
	Request *http.Request

	// Status replaces the reply by a bare HTTP status. Over WebSocket, 429
	// becomes an error of that code, and any other hangs up.
	Status     int
	RetryAfter string
	// Body, if set, is sent in place of the answers.
	Body []byte
	// HangUp closes the connection with no reply.
	HangUp bool

	ctx   context.Context
	proxy *Proxy
}

// Find returns the calls of a method.
func (x *Exchange) Find(method string) []*Call {
	return slices.DeleteFunc(slices.Clone(x.Calls), func(c *Call) bool { return c.Method != method })
}

// Forward gets the node's answers to the calls that have none. If the node is gone, it sets HangUp.
func (x *Exchange) Forward() {
	open := slices.DeleteFunc(slices.Clone(x.Calls), func(c *Call) bool { return c.Result != nil || c.Error != nil })
	if len(open) > 0 && x.proxy.imitation.Load().answer(x.ctx, x.proxy.backend, open) != nil {
		x.HangUp = true
	}
}

// Delay holds the reply back, but no longer than the client stays.
func (x *Exchange) Delay(d time.Duration) { _ = retry.Sleep(x.ctx, d) }

// Encode returns the reply that the answers so far make.
func (x *Exchange) Encode() []byte {
	parts := make([][]byte, len(x.Calls))
	for i, c := range x.Calls {
		key, value := "result", c.Result
		if c.Error != nil {
			key, value = "error", c.Error
		}
		parts[i] = fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"%s":%s}`, []byte(c.ID), key, []byte(value))
	}
	if !x.Batch {
		return parts[0]
	}
	return slices.Concat([]byte("["), bytes.Join(parts, []byte(",")), []byte("]"))
}

func (x *Exchange) overSocket() bool { return x.Request.Header.Get("Upgrade") != "" }

func (x *Exchange) decode(message []byte) error {
	if x.Batch = bytes.HasPrefix(bytes.TrimSpace(message), []byte("[")); x.Batch {
		return json.Unmarshal(message, &x.Calls)
	}
	x.Calls = []*Call{{}}
	return json.Unmarshal(message, x.Calls[0])
}

func mustMarshal(v any) json.RawMessage {
	raw, err := json.Marshal(v)
	if err != nil {
		panic(err) // it is only given what was decoded from JSON
	}
	return raw
}
