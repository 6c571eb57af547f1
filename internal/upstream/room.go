package upstream

import (
	"context"
	"io"
	"net"
	"strings"
	"time"

	"github.com/ethpush/ethpush/internal/jsonrpc"
)

// Room is the memory that one reply may take.
type Room interface {
	// Take makes the room size bytes in all, and reports whether it could.
	Take(size int) bool
	// Wait waits until there is room for a reply of any size, or returns the refusal.
	Wait(ctx context.Context) error
}

// A reply that finds no room is paused: it stays unread, and keeps its slot. If its call can be made
// again, it is dropped rather than paused for long, or with many others.
const (
	maxPaused = maxForwarded / 3
	// maxPause is well within the 10 s after which geth gives up a write.
	maxPause = 5 * time.Second
)

func repeatable(method string) bool {
	return jsonrpc.ReadOnly(method) || strings.HasPrefix(method, "debug_trace") || strings.HasPrefix(method, "trace_")
}

// meter takes room for the reply of one round trip, as it arrives. The nil meter takes none.
type meter struct {
	node       *Node
	room       Room
	repeatable bool
	size       int
	stopped    bool // for lack of room
}

type meterKey struct{}

func meterOf(ctx context.Context) *meter {
	m, _ := ctx.Value(meterKey{}).(*meter)
	return m
}

// add counts n more bytes, and returns once they have room.
func (m *meter) add(ctx context.Context, n int) error {
	if m == nil || m.room == nil {
		return spend(ctx, n)
	}
	if m.size += n; m.room.Take(m.size) {
		return nil
	}
	paused := m.node.paused.Add(1)
	defer m.node.paused.Add(-1)
	if m.repeatable {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, maxPause)
		defer cancel()
	}
	if m.stopped = m.repeatable && paused > maxPaused || m.room.Wait(ctx) != nil || !m.room.Take(m.size); m.stopped {
		return failf(noRoom, "no room for the reply")
	}
	return nil
}

func (m *meter) hasStopped() bool { return m != nil && m.stopped }

// meteredReader tells add of what it has read, and fails if add does.
type meteredReader struct {
	io.Reader
	add func(n int) error
}

func (r meteredReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if stop := r.add(n); stop != nil {
		return 0, stop
	}
	return n, err
}

// meteredConn is the same for a connection.
type meteredConn struct {
	net.Conn
	add func(n int) error
}

func (c meteredConn) Read(p []byte) (int, error) { return meteredReader{c.Conn, c.add}.Read(p) }
