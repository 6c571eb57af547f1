package quota

import (
	"context"
	"slices"
	"sync"
)

// smallBytes is the size up to which a message takes nothing from a budget, and so never waits.
const smallBytes = 64 << 10

// budget is the server's memory for large requests, or for large replies. Their sizes show only as they arrive.
//
// A quarter of it is spare: a message takes from that as it grows, but never waits for it. To grow further, the
// message waits to reserve, from the rest, the most that it can come to. Whoever has reserved waits no more,
// so there is no deadlock. A budget is safe for concurrent use.
type budget struct {
	size int

	mu       sync.Mutex
	total    holding
	byClient map[*Client]holding
	waiting  []waiter
	// contended has ended for as long as a waiter lacks only what others hold.
	contended context.Context
	contend   context.CancelFunc
}

// holding is bytes of a budget's two parts.
type holding struct{ spare, reserved int }

func (h holding) sum() int { return h.spare + h.reserved }

// claim is one message's use of a budget, which guards it.
type claim struct {
	holding
	client     *Client
	size, most int
}

type waiter struct {
	*claim
	reserved chan struct{}
}

func newBudget(size int) *budget {
	b := &budget{size: size, byClient: map[*Client]holding{}}
	b.contended, b.contend = context.WithCancel(context.Background())
	return b
}

func (b *budget) reservable() int { return b.size - b.size/4 }

// resize adds n, which may be negative, to the size of a claim, and reports whether it could without waiting.
func (b *budget) resize(c *claim, n int) bool {
	switch size := c.size + n; {
	case c.reserved > 0:
		b.hold(c, holding{reserved: max(c.reserved, size)})
	case size <= smallBytes:
		b.hold(c, holding{})
	case size <= c.spare || b.canSpare(c, size):
		b.hold(c, holding{spare: size})
	case b.withinShare(c) && b.canReserve(c) && b.next() < 0:
		b.hold(c, holding{reserved: max(c.most, size)})
	default:
		return false
	}
	c.size += n
	return true
}

// canSpare holds a message to an eighth of what it leaves, and a client to as much as it leaves. So
// the largest are the first to wait, and there is some left for the next.
func (b *budget) canSpare(c *claim, size int) bool {
	more, own := size-c.spare, b.byClient[c.client]
	left := b.size/4 - b.total.spare - more
	return size <= left/8 && own.spare+more <= left && own.sum()+more <= c.client.Max(ClientBytes)
}

// withinShare always lets a client have one reservation.
func (b *budget) withinShare(c *claim) bool {
	own := b.byClient[c.client]
	return own.reserved == 0 || own.sum()-c.spare+c.most <= min(c.client.Max(ClientBytes), b.reservable()/3*2)
}

func (b *budget) canReserve(c *claim) bool {
	return b.total.reserved == 0 || b.total.reserved+c.most <= b.reservable()
}

// next returns the index of the waiter to serve: the first of the client who has reserved least. It is -1 if none may be.
func (b *budget) next() int {
	best, least := -1, Unlimited
	for i, w := range b.waiting {
		if own := b.byClient[w.client].reserved; own < least && b.withinShare(w.claim) {
			if best, least = i, own; own == 0 {
				break
			}
		}
	}
	return best
}

// hold changes what a claim holds, and lets others have what that frees.
func (b *budget) hold(c *claim, now holding) {
	freed := now.sum() < c.sum()
	if b.count(c, now); freed {
		b.serve()
	}
}

func (b *budget) count(c *claim, now holding) {
	own := b.byClient[c.client]
	for _, h := range []*holding{&own, &b.total} {
		h.spare += now.spare - c.spare
		h.reserved += now.reserved - c.reserved
	}
	if c.holding = now; own.sum() > 0 {
		b.byClient[c.client] = own
	} else {
		delete(b.byClient, c.client)
	}
}

func (b *budget) serve() {
	for i := b.next(); i >= 0 && b.canReserve(b.waiting[i].claim); i = b.next() {
		c := b.waiting[i].claim
		b.count(c, holding{reserved: max(c.most, c.size)})
		b.waiting = slices.DeleteFunc(b.waiting, func(w waiter) bool { // several calls of a batch may be waiting
			if w.claim == c {
				close(w.reserved)
			}
			return w.claim == c
		})
	}
	if b.next() >= 0 {
		b.contend()
	} else if b.contended.Err() != nil {
		b.contended, b.contend = context.WithCancel(context.Background())
	}
}

// locked runs f, which may call the methods above.
func (b *budget) locked(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
}

// reserve waits until a claim can grow to any size.
func (b *budget) reserve(ctx context.Context, c *claim) error {
	w := waiter{c, make(chan struct{})}
	b.locked(func() {
		if c.reserved > 0 {
			close(w.reserved)
			return
		}
		b.waiting = append(b.waiting, w)
		b.serve()
	})
	select {
	case <-w.reserved:
		return nil
	case <-ctx.Done():
	}
	b.locked(func() {
		b.waiting = slices.DeleteFunc(b.waiting, func(other waiter) bool { return other == w })
		b.serve()
	})
	return ctx.Err()
}

// settle gives back what a message that is whole has reserved and not used.
func (b *budget) settle(c *claim) {
	b.locked(func() { b.hold(c, holding{c.spare, min(c.reserved, c.size)}) })
}

func (b *budget) release(c *claim) { b.locked(func() { b.hold(c, holding{}) }) }
