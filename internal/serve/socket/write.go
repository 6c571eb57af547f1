package socket

import (
	"bytes"
	"context"
	"net"
)

const (
	// readyBelow is the backlog under which a socket counts as keeping up.
	readyBelow = 64 << 10
	// turnlessWrite is the most that the flusher writes without a turn: a usual block.
	turnlessWrite = 512 << 10
)

// Send sends f without blocking, unless the socket is closing. It doesn't bound
// the backlog: senders do, with Wait, and count the memory of f's bodies.
func (c *Conn) Send(f *Frames) { f.take(c.send) }

// Notify is Send for bodies that the socket Takes, and that it then counts itself.
func (c *Conn) Notify(f *Frames) {
	f.take(func(pieces [][]byte) { c.sendShared(pieces, true) })
}

func (c *Conn) send(pieces [][]byte) { c.sendShared(pieces, false) }

func (c *Conn) sendShared(pieces [][]byte, shared bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closing {
		c.write(pieces, shared)
	}
}

// unsent is a piece of the backlog.
type unsent struct {
	bytes   []byte
	release func()
}

// write gives the kernel what it will take now, and the flusher the rest. The pieces are as in Frames.
func (c *Conn) write(pieces [][]byte, shared bool) {
	written := 0
	if c.flushed == nil && c.direct != nil {
		written = writeNow(c.direct, pieces)
	}
	small := 0 // the pieces from here on are to be copied together
	for i, piece := range pieces {
		skip := min(written, len(piece))
		pieces[i], written = piece[skip:], written-skip
		if i%2 == 0 || len(pieces[i]) < largeBody { // scratch is about to be used again
			continue
		}
		c.keepCopy(pieces[small:i])
		release := func() {}
		if small = i + 1; shared {
			piece, release = c.backlogs.hold(c.guard.Client(), piece)
		}
		c.keep(piece[skip:], release)
	}
	c.keepCopy(pieces[small:])
	if c.unsent > 0 && c.flushed == nil {
		c.flushed = make(chan struct{})
		go c.flush() // Release waits for it
	}
}

func (c *Conn) keepCopy(pieces [][]byte) {
	if copied := bytes.Join(pieces, nil); len(copied) > 0 {
		size := int64(len(copied))
		c.backlogs.copied.Add(size)
		c.keep(copied, func() { c.backlogs.copied.Add(-size) })
	}
}

func (c *Conn) keep(piece []byte, release func()) {
	c.backlog = append(c.backlog, unsent{piece, release})
	c.unsent += len(piece)
}

func (c *Conn) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for failed := false; len(c.backlog) > 0; {
		piece := c.backlog[0]
		c.backlog[0], c.backlog = unsent{}, c.backlog[1:]
		c.mu.Unlock()
		failed = failed || c.writeWhole(piece.bytes) != nil
		piece.release()
		c.mu.Lock()
		if c.unsent -= len(piece.bytes); failed {
			c.closing = true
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

// writeWhole waits for the peer to take b. Copying much to the kernel is work, so a large one goes in its client's
// turns: hundreds of flushers would keep all else from the cores. No turn lasts while the peer is waited for.
func (c *Conn) writeWhole(b []byte) error {
	for len(b) > turnlessWrite {
		turn, _ := c.backlogs.cores.Acquire(context.Background(), c.guard.Client().Turns()) // only a context can fail it
		if c.direct != nil {
			b = b[writeNow(c.direct, [][]byte{b}):]
		}
		turn.Release()
		n, err := c.conn.Write(b[:min(len(b), largeBody)])
		if b = b[n:]; err != nil || len(b) == 0 {
			return err
		}
	}
	_, err := c.conn.Write(b)
	return err
}

// Ready reports whether the peer has taken nearly all that was sent, and there is room for the body that Takes last refused.
func (c *Conn) Ready() bool {
	c.mu.Lock()
	keepsUp := c.unsent < readyBelow
	c.mu.Unlock()
	return keepsUp && c.roomAwaited() == nil
}

// Takes reports whether Notify may be given a body, after so many bytes in the same Frames.
func (c *Conn) Takes(before int, body []byte) bool {
	if before > 0 && before+len(body) > smallWrite && c.backlogs.copied.Load() > maxCopied {
		return false
	}
	if len(body) >= largeBody && !c.backlogs.takes(c.guard.Client(), body) {
		c.refused.Store(int64(len(body)))
		return false
	}
	if before == 0 {
		c.refused.Store(0)
	}
	return true
}

// roomAwaited returns nil if there is room for the body that was refused, or else a channel that is closed when there may be.
func (c *Conn) roomAwaited() <-chan struct{} {
	if size := c.refused.Load(); size > 0 {
		if ok, freed := c.backlogs.room(c.guard.Client(), int(size)); !ok {
			return freed
		}
	}
	return nil
}

// WaitReady blocks until the socket has been Ready. It fails once nothing more can be sent.
func (c *Conn) WaitReady(ctx context.Context) error {
	for freed := c.roomAwaited(); freed != nil; freed = c.roomAwaited() {
		if err := c.await(ctx, freed); err != nil {
			return err
		}
	}
	return c.Wait(ctx)
}

// Wait blocks until the peer has taken nearly all that was sent. It fails once nothing more can be sent.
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
	return c.await(ctx, room)
}

func (c *Conn) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return c.ctx.Err()
	case <-c.ctx.Done():
		return net.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}
