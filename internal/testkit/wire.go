package testkit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/coder/websocket"
	"github.com/go-faster/jx"
)

// Error is a JSON-RPC error reply.
type Error struct {
	Code    int
	Message string
	Data    any
}

func (e *Error) Error() string { return fmt.Sprintf("%d %s (data: %v)", e.Code, e.Message, e.Data) }

// Detail returns a string from the error's data, or "".
func (e *Error) Detail(key string) string {
	data, _ := e.Data.(map[string]any)
	value, _ := data[key].(string)
	return value
}

// Code returns the JSON-RPC code of an error reply, or zero for any other error.
func Code(err error) int {
	if reply, is := errors.AsType[*Error](err); is {
		return reply.Code
	}
	return 0
}

// Closed returns the code and reason of the close frame behind err, or zero if there was none.
func Closed(err error) (code int, reason string) {
	frame, _ := errors.AsType[websocket.CloseError](err)
	return int(frame.Code), frame.Reason
}

// ErrMalformed marks something that the server sent and the protocol doesn't allow.
var ErrMalformed = errors.New("malformed message")

// Reply is a JSON-RPC reply or notification.
type Reply struct {
	JSONRPC string
	ID      json.RawMessage
	Result  json.RawMessage
	Error   *Error
	Method  string
	Params  struct {
		Subscription string
		Result       json.RawMessage
	}
}

func parseReply(data []byte) (r Reply, err error) {
	err = decodeAll(data, func(d *jx.Decoder) error { return d.Obj(r.readMember) })
	if err != nil || r.JSONRPC != "2.0" {
		return r, fmt.Errorf("%w: %.300s", ErrMalformed, data)
	}
	return r, nil
}

func (r *Reply) readMember(d *jx.Decoder, key string) (err error) {
	switch key {
	case "jsonrpc":
		r.JSONRPC, err = d.Str()
	case "id":
		r.ID, err = readRaw(d)
	case "result":
		r.Result, err = readRaw(d)
	case "method":
		r.Method, err = d.Str()
	case "params":
		err = d.Obj(r.readParam)
	case "error":
		var raw json.RawMessage
		if raw, err = readRaw(d); err == nil {
			err = json.Unmarshal(raw, &r.Error)
		}
	default:
		err = d.Skip()
	}
	return err
}

func (r *Reply) readParam(d *jx.Decoder, key string) (err error) {
	switch key {
	case "subscription":
		r.Params.Subscription, err = d.Str()
	case "result":
		r.Params.Result, err = readRaw(d)
	default:
		err = d.Skip()
	}
	return err
}

// Into returns the reply's error, or decodes its result into result, which may be nil.
func (r Reply) Into(result any) error {
	if r.Error != nil {
		return r.Error
	}
	if result == nil {
		return nil
	}
	if raw, is := result.(*json.RawMessage); is && r.Result != nil {
		*raw = r.Result
		return nil
	}
	return json.Unmarshal(r.Result, result)
}

// Conn is a way to make requests: a *Socket or an HTTP.
type Conn interface {
	// Send sends one request, which need not be valid, and returns its reply.
	Send(ctx context.Context, request []byte) (Reply, error)
}

// Call makes a request, and decodes its result into result, which may be nil.
// A json.RawMessage parameter is sent as it is.
func Call(ctx context.Context, c Conn, result any, method string, params ...any) error {
	request, err := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": 1, "method": method, "params": append([]any{}, params...)})
	if err != nil {
		return err
	}
	reply, err := c.Send(ctx, request)
	if err != nil {
		return err
	}
	return reply.Into(result)
}

// Result is Call over HTTP, for a request that must succeed.
func Result[T any](t testing.TB, addr, method string, params ...any) (result T) {
	t.Helper()
	if err := Call(Context(t), HTTP(addr), &result, method, params...); err != nil {
		t.Fatalf("%s: %v", method, err)
	}
	return result
}

// Get makes an HTTP GET request that must be answered, and returns the status and the body.
func Get(t testing.TB, addr, path string) (int, string) {
	t.Helper()
	status, body, err := HTTP(addr).Do(Context(t), http.MethodGet, path, nil)
	OK(t, err)
	return status, string(body)
}

// HTTP is a server's host:port, spoken to by HTTP POST.
type HTTP string

// Send implements Conn.
func (h HTTP) Send(ctx context.Context, request []byte) (Reply, error) {
	_, body, err := h.Do(ctx, http.MethodPost, "/", request)
	if err != nil {
		return Reply{}, err
	}
	return parseReply(body)
}

// Do makes any HTTP request, and returns the status and the body.
func (h HTTP) Do(ctx context.Context, method, path string, body []byte) (int, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+string(h)+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept-Encoding", "identity") // geth would spend its time on gzip
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
}
