package socket

import (
	"context"
	"encoding/binary"
	"net"
	"sync"

	"github.com/gobwas/ws"
)

const (
	// readyBelow is the backlog under which a socket counts as keeping up.
	readyBelow = 64 << 10
	// A body smaller than copyBelow is cheaper to copy than to give a piece of its own.
	copyBelow = 512
	// A body smaller than keepBelow is copied if it must wait, so that it doesn't
	// keep its whole block in memory. A larger one isn't, for each stalled socket.
	keepBelow = 16 << 10
)

// Frames is text messages that go out in one write.
type Frames struct {
	// pieces alternate: a stretch of scratch, a large body, a stretch of scratch, and so on.
	pieces  [][]byte
	scratch []byte
	cut     int // scratch before this is in pieces
}

var framesPool = sync.Pool{New: func() any { return new(Frames) }}

// NewFrames returns an empty Frames, which Send takes back.
func NewFrames() *Frames { return framesPool.Get().(*Frames) }

// Add adds the message made of head, body and tail. Only body may be kept, and must never change.
func (f *Frames) Add(head, body, tail []byte) {
	f.scratch = append(appendHeader(f.scratch, ws.OpText, len(head)+len(body)+len(tail)), head...)
	if len(body) < copyBelow {
		f.scratch = append(f.scratch, body...)
	} else {
		f.pieces, f.cut = append(f.pieces, f.scratch[f.cut:], body), len(f.scratch)
	}
	f.scratch = append(f.scratch, tail...)
}

func appendHeader(b []byte, op ws.OpCode, size int) []byte {
	const final = 0x80
	switch b = append(b, final|byte(op)); {
	case size < 126:
		return append(b, byte(size))
	case size <= 0xffff:
		return binary.BigEndian.AppendUint16(append(b, 126), uint16(size))
	default:
		return binary.BigEndian.AppendUint64(append(b, 127), uint64(size))
	}
}

func controlFrame(op ws.OpCode, payload []byte) [][]byte {
	return [][]byte{append(appendHeader(nil, op, len(payload)), payload...)}
}

// Send sends f without blocking, unless the socket is closing. It doesn't
// bound the backlog: senders do, with Ready and Wait.
func (c *Conn) Send(f *Frames) {
	f.pieces = append(f.pieces, f.scratch[f.cut:])
	c.send(f.pieces)
	clear(f.pieces)
	f.pieces, f.scratch, f.cut = f.pieces[:0], f.scratch[:0], 0
	framesPool.Put(f)
}

func (c *Conn) send(pieces [][]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closing {
		c.write(pieces)
	}
}

// write gives the kernel what it will take now, and the flusher the rest.
func (c *Conn) write(pieces [][]byte) {
	written := 0
	if c.flushed == nil && c.direct != nil {
		written = writeNow(c.direct, pieces)
	}
	var copied []byte
	for i, piece := range pieces {
		skip := min(written, len(piece))
		piece, written = piece[skip:], written-skip
		if c.unsent += len(piece); i%2 == 0 || len(piece) < keepBelow { // scratch is about to be used again
			copied = append(copied, piece...)
		} else {
			c.backlog, copied = append(c.backlog, copied, piece), nil
		}
	}
	if len(copied) > 0 {
		c.backlog = append(c.backlog, copied)
	}
	if c.unsent > 0 && c.flushed == nil {
		c.flushed = make(chan struct{})
		go c.flush() // Release waits for it
	}
}

func (c *Conn) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.backlog) > 0 {
		piece := c.backlog[0]
		c.backlog[0], c.backlog = nil, c.backlog[1:]
		c.mu.Unlock()
		_, err := c.conn.Write(piece)
		c.mu.Lock()
		if c.unsent -= len(piece); err != nil {
			c.backlog, c.closing = nil, true
			c.Abort()
		}
		if c.unsent < readyBelow && c.room != nil {
			close(c.room)
			c.room = nil
		}
	}
	if c.closing {
		c.startLinger()
	}
	close(c.flushed)
	c.backlog, c.flushed = nil, nil
}

// Ready reports whether the peer has taken nearly all that was sent.
func (c *Conn) Ready() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unsent < readyBelow
}

// Wait blocks until the socket has been ready. It fails once nothing more can be sent.
func (c *Conn) Wait(ctx context.Context) error {
	c.mu.Lock()
	if c.unsent < readyBelow {
		c.mu.Unlock()
		return c.ctx.Err()
	}
	if c.room == nil {
		c.room = make(chan struct{})
	}
	room := c.room
	c.mu.Unlock()
	select {
	case <-room:
		return c.ctx.Err()
	case <-c.ctx.Done():
		return net.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}
