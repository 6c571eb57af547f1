package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethpush/ethpush/internal/jsonrpc"
)

// messageConn is a connection that carries whole messages: WebSocket or IPC.
type messageConn interface {
	read(limit int64) ([]byte, error)
	write(ctx context.Context, message []byte) error
	ping(ctx context.Context) error
	close()
}

// socket is a connection with at most one request in flight. That costs a few more
// connections than multiplexing, and in return an error with no ID has an
// owner, and an abandoned or oversized reply is dropped by closing the socket.
type socket struct {
	conn    messageConn
	replies chan []jsonrpc.Reply
	done    chan struct{} // closed when reading has stopped
	err     error         // why; set before done is closed
	expiry  *time.Timer   // runs while the socket is idle in a pool
	// call is the context of the round trip under way, for its meter.
	call atomic.Pointer[context.Context]
}

// dialSocket connects. Notifications go to notify, if there is one, on the socket's own goroutine.
func dialSocket(ctx context.Context, e *endpoint, limit int64, notify func(json.RawMessage)) (*socket, error) {
	dial := dialWebSocket
	if e.url == nil {
		dial = dialIPC
	}
	s := &socket{replies: make(chan []jsonrpc.Reply, 1), done: make(chan struct{})}
	conn, err := dial(ctx, e, s.arrived)
	if err != nil {
		return nil, netFailure(unreachable, err)
	}
	s.conn = conn
	go func() {
		s.err = s.readAll(limit, notify)
		conn.close()
		close(s.done)
	}()
	return s, nil
}

// arrived is told of each n bytes that are read. Reading pauses until it returns.
func (s *socket) arrived(n int) error {
	if ctx := s.call.Load(); ctx != nil {
		return meterOf(*ctx).add(*ctx, n)
	}
	return nil
}

func (s *socket) readAll(limit int64, notify func(json.RawMessage)) error {
	for {
		message, err := s.conn.read(limit)
		if err != nil {
			return err
		}
		replies, err := parseReplies(message)
		if err != nil {
			return err
		}
		if len(replies) == 1 && replies[0].Notification != nil {
			if notify != nil {
				notify(replies[0].Notification)
			}
			continue
		}
		s.call.Store(nil)
		select {
		case s.replies <- replies:
		default:
			return failf(badReply, "a reply came that nothing asked for")
		}
	}
}

// roundTrip leaves the socket of no further use if it fails.
func (s *socket) roundTrip(ctx context.Context, message []byte) (response, error) {
	s.call.Store(&ctx)
	if err := s.conn.write(ctx, message); err != nil {
		return response{}, netFailure(broken, err)
	}
	select {
	case replies := <-s.replies:
		return response{replies: replies}, nil
	case <-ctx.Done():
		return response{}, ctx.Err()
	case <-s.done:
		if len(s.replies) > 0 {
			return response{replies: <-s.replies}, nil
		}
		return response{}, netFailure(broken, s.err)
	}
}

func (s *socket) usable() bool {
	select {
	case <-s.done:
		return false
	default:
		return len(s.replies) == 0
	}
}

func (s *socket) close() {
	s.conn.close()
	<-s.done
}

// socketPool opens as many sockets as there are requests in flight, and reuses them.
type socketPool struct {
	endpoint *endpoint
	limit    int64

	mu     sync.Mutex
	idle   []*socket // most recently used last, so that spare ones expire
	closed bool
}

func (p *socketPool) roundTrip(ctx context.Context, message []byte) (response, error) {
	s, err := p.take(ctx)
	if err != nil {
		return response{}, onNewConnection(err)
	}
	got, err := s.roundTrip(ctx, message)
	if err != nil || !p.keep(s) {
		s.close()
		if s.expiry == nil { // it was never idle
			err = onNewConnection(err)
		}
	}
	return got, err
}

func (p *socketPool) take(ctx context.Context) (*socket, error) {
	for {
		s, err := p.pop()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil, netFailure(unreachable, err)
		case s == nil:
			return dialSocket(ctx, p.endpoint, p.limit, nil)
		case s.usable():
			return s, nil
		}
		s.close()
	}
}

func (p *socketPool) pop() (*socket, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, net.ErrClosed
	}
	if len(p.idle) == 0 {
		return nil, nil
	}
	s := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	s.expiry.Stop()
	return s, nil
}

func (p *socketPool) keep(s *socket) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false
	}
	p.idle = append(p.idle, s)
	s.expiry = time.AfterFunc(idleTime, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.idle, s); i >= 0 {
			p.idle = slices.Delete(p.idle, i, i+1)
			s.close()
		}
	})
	return true
}

func (p *socketPool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.closeIdle()
}

func (p *socketPool) closeIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.idle {
		s.expiry.Stop()
		s.close()
	}
	p.idle = nil
}
