package api

import (
	"encoding/json"
	"fmt"
)

// The error codes that ethpush answers with.
const (
	CodeParse          = -32700 // not JSON
	CodeInvalidRequest = -32600 // JSON, but not a request
	CodeMethodNotFound = -32601 // an unknown or disallowed method or subscription
	CodeInvalidParams  = -32602 // the message gives the parameter's path and the cause
	CodeInternal       = -32603 // the journal, the cluster or the upstream failed
	CodeNotFound       = -32000 // no such filter, subscription or list
	CodeUnknownBlock   = -32001 // the cursor's block is unknown here; see ErrorData.Reason
	CodeGap            = -32002 // the next blocks lack changes that the filter could have selected
	CodeUnsupported    = -32004 // this upstream cannot provide what was selected
	CodeLimit          = -32005 // the message names the limit and its flag
	CodePruned         = 4444   // the starting position is older than what is retained
)

// The values of ErrorData.Reason.
const (
	ReasonBehind  = "behind"  // this server has yet to reach the block: try again
	ReasonUnknown = "unknown" // start again from a final block
)

// CloseSubscriptionEnded is the WebSocket close code for a subscription that
// cannot go on. The reason reads "<error code> <subscription>: <cause>".
const CloseSubscriptionEnded = 4000

// Error is a JSON-RPC error.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// ErrorData is the data of the errors that tell a client where to go on from.
// Block numbers are hex quantities.
type ErrorData struct {
	Reason string `json:"reason,omitempty"` // CodeUnknownBlock
	From   string `json:"from,omitempty"`   // CodeGap: the lowest block of the gap
	To     string `json:"to,omitempty"`     // CodeGap: the highest
	Cursor string `json:"cursor,omitempty"` // CodeGap: a cursor past the gap
	Oldest string `json:"oldest,omitempty"` // CodePruned: the oldest retained block
}

// Errorf returns an Error with a formatted message.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return fmt.Sprintf("%s (code %d)", e.Message, e.Code) }

// WithData returns a copy of e that carries data.
func (e *Error) WithData(data ErrorData) *Error {
	raw, _ := json.Marshal(data) // strings always marshal
	return &Error{Code: e.Code, Message: e.Message, Data: raw}
}

// Details returns e's data, or the zero value if it has none of that shape.
func (e *Error) Details() ErrorData {
	var data ErrorData
	if json.Unmarshal(e.Data, &data) != nil {
		return ErrorData{}
	}
	return data
}
