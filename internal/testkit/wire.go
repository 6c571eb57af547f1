package testkit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"testing"

	"github.com/coder/websocket"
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
	if err := json.Unmarshal(data, &r); err != nil || r.JSONRPC != "2.0" {
		return r, fmt.Errorf("%w: %.300s", ErrMalformed, data)
	}
	return r, nil
}

// Into returns the reply's error, or decodes its result into result, which may be nil.
func (r Reply) Into(result any) error {
	if r.Error != nil {
		return r.Error
	}
	if result == nil {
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
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
}

// Socket is a WebSocket connection, for one goroutine at a time. It reads only
// when asked to, so one that is left alone is a stalled reader. A context that
// ends during a call closes it.
type Socket struct {
	conn *websocket.Conn
	// waiting has an entry for each ID that a reply has given out.
	waiting map[string][]json.RawMessage
}

// Dial connects to a server's host:port.
func Dial(ctx context.Context, addr string) (*Socket, error) {
	conn, _, err := websocket.Dial(ctx, "ws://"+addr, nil)
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(-1)
	return &Socket{conn: conn, waiting: map[string][]json.RawMessage{}}, nil
}

// Close drops the connection with no closing handshake. Any goroutine may call it.
func (s *Socket) Close() { s.conn.CloseNow() } //nolint:errcheck // it fails only if already closed

// Send implements Conn. Notifications that come before the reply are kept for Next.
func (s *Socket) Send(ctx context.Context, request []byte) (Reply, error) {
	if err := s.conn.Write(ctx, websocket.MessageText, request); err != nil {
		return Reply{}, err
	}
	for {
		if reply, err := s.read(ctx); err != nil || reply.Method == "" {
			return reply, err
		}
	}
}

// Next returns the result of a subscription's next notification.
func (s *Socket) Next(ctx context.Context, id string) (json.RawMessage, error) {
	for len(s.waiting[id]) == 0 {
		if reply, err := s.read(ctx); err != nil {
			return nil, err
		} else if reply.Method == "" {
			return nil, fmt.Errorf("%w: a reply to no request: %+v", ErrMalformed, reply)
		}
	}
	result := s.waiting[id][0]
	s.waiting[id] = s.waiting[id][1:]
	return result, nil
}

// Waiting returns how many of a subscription's notifications have been read from the socket and not yet taken.
func (s *Socket) Waiting(id string) int { return len(s.waiting[id]) }

func (s *Socket) read(ctx context.Context) (Reply, error) {
	_, data, err := s.conn.Read(ctx)
	if err != nil {
		return Reply{}, err
	}
	reply, err := parseReply(data)
	if err != nil {
		return reply, err
	}
	if reply.Method == "" {
		if id, err := strconv.Unquote(string(reply.Result)); err == nil && s.waiting[id] == nil {
			s.waiting[id] = nil
		}
		return reply, nil
	}
	id := reply.Params.Subscription
	if _, known := s.waiting[id]; !known || reply.Method != "eth_subscription" {
		return reply, fmt.Errorf("%w: a notification before its subscription's reply: %.300s", ErrMalformed, data)
	}
	s.waiting[id] = append(s.waiting[id], reply.Params.Result)
	return reply, nil
}
