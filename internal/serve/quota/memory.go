package quota

import (
	"context"
	"errors"

	"github.com/ethpush/ethpush/api"
)

// Memory is what one request, or one batch, and its replies hold of their client's bytes and of the server's.
// Its owner calls Reserve as the request arrives, then Arrived, NewRoom for each call, Answered, and at any point Release.
type Memory struct {
	Client *Client
	// held is what counts towards refusing the client's next request: this one, and a reply that is too small to wait.
	held             Counter
	request, replies claim
}

// NewMemory returns the memory for one of the client's messages.
func (c *Client) NewMemory() *Memory {
	return &Memory{
		Client:  c,
		request: claim{client: c, most: c.Max(RequestBytes)},
		replies: claim{client: c, most: max(c.Max(ForwardBytes), c.Max(PollBytes))},
	}
}

// Reserve takes n more bytes for the request, if the client has them left. A large request may
// have to wait for the server to have them. With zero it only checks for an overdraft.
func (m *Memory) Reserve(n int) *api.Error {
	c, b := m.Client, m.Client.guard.requests
	if !c.bytes.Take(n, c.Max(ClientBytes)) {
		return c.Refuse(ClientBytes)
	}
	m.held.Add(n)
	for ok := n == 0; !ok; {
		if b.locked(func() { ok = b.resize(&m.request, n) }); !ok && m.awaitRequest() != nil {
			return c.Refuse(TotalRequestBytes)
		}
	}
	return nil
}

func (m *Memory) awaitRequest() error {
	g := m.Client.guard
	ctx, cancel := context.WithTimeout(context.Background(), g.Duration(ReadTimeout))
	defer cancel()
	return g.requests.reserve(ctx, &m.request)
}

// Arrived says that the request is whole, and whether it is a batch.
func (m *Memory) Arrived(batch bool) {
	m.Client.guard.requests.settle(&m.request)
	if batch {
		m.replies.most += m.Client.Max(BatchReplyBytes)
	}
}

// Replied returns the bytes of the replies so far.
func (m *Memory) Replied() (size int) {
	m.Client.guard.replies.locked(func() { size = m.replies.size })
	return size
}

// HoldsLargeReplies reports whether the replies so far have any of the server's memory for large ones.
func (m *Memory) HoldsLargeReplies() (holds bool) {
	m.Client.guard.replies.locked(func() { holds = m.replies.sum() > 0 })
	return holds
}

// Contended returns a context that ends once another request waits for memory of which this one has reserved some.
func (m *Memory) Contended() context.Context {
	ctx, b := context.Background(), m.Client.guard.requests
	b.locked(func() {
		if m.request.reserved > 0 {
			ctx = b.contended
		}
	})
	return ctx
}

// Answered says that the replies are whole.
func (m *Memory) Answered() {
	m.Client.guard.replies.settle(&m.replies)
	if size := m.Replied(); size <= smallBytes {
		m.Client.bytes.Add(size)
		m.held.Add(size)
	}
}

// Release gives it all back.
func (m *Memory) Release() {
	m.Client.bytes.Add(-m.held.Used())
	m.Client.guard.requests.release(&m.request)
	m.Client.guard.replies.release(&m.replies)
}

// Room is the memory of one call's reply. It is for one goroutine at a time.
type Room struct {
	memory    *Memory
	refusable bool
	size      int
	passed    *Limit // why the reply is refused, if it is
}

// NewRoom returns an empty room. Only a read's reply is refusable: what has been done must be reported.
func (m *Memory) NewRoom(refusable bool) *Room { return &Room{memory: m, refusable: refusable} }

// Take makes the room size bytes in all, and reports whether it could. If not, Wait comes next.
func (r *Room) Take(size int) (ok bool) {
	c, b, replies := r.memory.Client, r.memory.Client.guard.replies, &r.memory.replies
	b.locked(func() {
		switch others := replies.size - r.size; {
		case !r.refusable || size <= r.size:
		case others >= c.Max(BatchReplyBytes):
			r.passed, size = new(BatchReplyBytes), 0 // at once, so that the rest of its batch needn't be refused too
		case others+size > c.Max(ClientBytes):
			r.passed, size = new(ClientBytes), 0
		}
		if ok = b.resize(replies, size-r.size); ok {
			r.size = size
		}
	})
	return ok && r.passed == nil
}

// Wait waits until there is room for a reply of any size, or returns the refusal.
func (r *Room) Wait(ctx context.Context) error {
	if r.passed != nil {
		return r.memory.Client.Refuse(*r.passed)
	}
	return r.memory.Client.guard.replies.reserve(ctx, &r.memory.replies)
}

// Keep is Take, and Wait if need be, for a reply that has been made.
func (r *Room) Keep(ctx context.Context, size int) error {
	for !r.Take(size) {
		if err := r.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

var errNoRoom = api.Errorf(api.CodeLimit, "no room for the reply")

// Fill returns the reply that build makes. build tells grow its size so far, and gives up with grow's
// error. Then it is called again once there is room, so that nothing is held during the wait.
func (r *Room) Fill(ctx context.Context, build func(grow func(size int) error) ([]byte, error)) ([]byte, error) {
	grow := func(size int) error {
		if !r.Take(size) {
			return errNoRoom
		}
		return nil
	}
	for {
		if reply, err := build(grow); !errors.Is(err, errNoRoom) {
			return reply, err
		}
		r.Take(0)
		if err := r.Wait(ctx); err != nil {
			return nil, err
		}
	}
}
