package testkit

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/coder/websocket"
)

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
