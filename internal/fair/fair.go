// Package fair shares the cores among clients, for work whose size a client or a
// block chooses. It knows nothing of that work but how long it takes.
package fair

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"
)

const (
	// TimeSlice is how long a turn may last while others wait.
	TimeSlice = 5 * time.Millisecond
	// halfLife is how fast a client's use is forgotten.
	halfLife = 5 * time.Second
	// lightUse is the use below which a client may have the spare slot: about 1% of a core.
	lightUse = 100 * time.Millisecond
	// leastUse is what even a new client counts as having used, so that new ones can't keep an old one waiting for ever.
	leastUse = 100 * time.Microsecond
)

// Semaphore has a few slots, and gives a free one to the waiting client that has
// used least of late. One more is kept for clients who have used little, since work that
// can't be interrupted, as decoding a huge block can't, may hold the others. It is safe for concurrent use.
type Semaphore struct {
	slots int
	began time.Time

	mu   sync.Mutex
	held int
	// waiting has the clients who wait and may hold one more slot, by their use.
	waiting *btree.BTreeG[*Client]
}

// NewSemaphore returns a semaphore with so many slots, beside the spare one.
func NewSemaphore(slots int) *Semaphore {
	usedLess := func(a, b *Client) bool { return cmp.Or(cmp.Compare(a.use, b.use), a.Compare(b)) < 0 }
	return &Semaphore{slots: slots, began: time.Now(), waiting: btree.NewBTreeGOptions(usedLess, btree.Options{NoLocks: true})}
}

// Client is whom time is counted against, at one Semaphore.
type Client struct {
	id       uint64
	maxSlots func() int

	// The rest is guarded by the Semaphore.
	use   use
	held  int
	queue []chan struct{}
}

var clients atomic.Uint64

// NewClient returns a client that may hold maxSlots() at once, or any number if that is nil.
func NewClient(maxSlots func() int) *Client {
	return &Client{id: clients.Add(1), maxSlots: maxSlots, use: use(math.Inf(-1))}
}

// Compare puts clients in an order that never changes.
func (c *Client) Compare(other *Client) int { return cmp.Compare(c.id, other.id) }

func (c *Client) full() bool { return c.maxSlots != nil && c.held >= c.maxSlots() }

// use is time that was used, as the logarithm of what would have decayed to it since
// the Semaphore began. So uses keep their order as time passes, with nothing to update.
type use float64

func (s *Semaphore) useNow(d time.Duration) use {
	return use(math.Log2(float64(d)) + float64(time.Since(s.began))/float64(halfLife))
}

func (u use) plus(other use) use {
	low, high := min(u, other), max(u, other)
	return high + use(math.Log2(1+math.Exp2(float64(low-high))))
}

// Soonest returns the one of clients, which may not be empty, whose next turn should come first.
func (s *Semaphore) Soonest(clients []*Client) *Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	slice := s.useNow(TimeSlice)
	useByThen := func(c *Client) use { return c.use.plus(slice + use(math.Log2(float64(len(c.queue)+1)))) }
	return slices.MinFunc(clients, func(a, b *Client) int { return cmp.Compare(useByThen(a), useByThen(b)) })
}

// Charge counts time against a client before it is used, which must be some. Without that, a crowd that is
// about to do much would all go before a client that has done a little.
func (s *Semaphore) Charge(c *Client, expected time.Duration) {
	s.update(c, func() { c.use = c.use.plus(s.useNow(expected)) })
}

// hasSlotFor needs mu.
func (s *Semaphore) hasSlotFor(c *Client) bool {
	return s.held < s.slots || s.held == s.slots && c.held == 0 && c.use < s.useNow(lightUse)
}

// update makes a change to c, and then gives out the slots that are free.
func (s *Semaphore) update(c *Client, change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reorder(c, change)
	for next := s.next(); next != nil; next = s.next() {
		s.reorder(next, func() {
			close(next.queue[0])
			next.queue = next.queue[1:]
			s.give(next)
		})
	}
}

// next returns the client to be given a slot now, or nil.
func (s *Semaphore) next() (found *Client) {
	s.waiting.Scan(func(c *Client) bool {
		if s.hasSlotFor(c) {
			found = c
		}
		return found == nil && c.held > 0 // one that holds a slot doesn't keep the next from the spare one
	})
	return found
}

func (s *Semaphore) reorder(c *Client, change func()) {
	s.waiting.Delete(c)
	if change(); len(c.queue) > 0 && !c.full() {
		s.waiting.Set(c)
	}
}

func (s *Semaphore) give(c *Client) {
	s.held++
	c.held++
	c.use = max(c.use, s.useNow(leastUse))
}

func (s *Semaphore) takeBack(c *Client, used time.Duration) {
	s.held--
	c.held--
	c.use = c.use.plus(s.useNow(used))
}

// Turn is a slot that is held. One goroutine uses it at a time. The nil Turn holds nothing, and never waits.
type Turn struct {
	semaphore *Semaphore
	client    *Client
	began     time.Time // zero once it has ended
}

// Acquire waits for a turn, behind the client's others. The caller must not wait for anything else until it is released.
func (s *Semaphore) Acquire(ctx context.Context, c *Client) (*Turn, error) {
	t, given := &Turn{semaphore: s, client: c}, make(chan struct{})
	s.update(c, func() { c.use, c.queue = max(c.use, s.useNow(leastUse)), append(c.queue, given) })
	return t, t.await(ctx, given)
}

// TryAcquire returns a turn if there is one at once, or else nil.
func (s *Semaphore) TryAcquire(c *Client) (t *Turn) {
	s.update(c, func() {
		if s.hasSlotFor(c) && !c.full() {
			s.give(c)
			t = &Turn{semaphore: s, client: c, began: time.Now()}
		}
	})
	return t
}

func (t *Turn) await(ctx context.Context, given chan struct{}) error {
	select {
	case <-given:
		t.began = time.Now()
		return nil
	case <-ctx.Done():
	}
	t.semaphore.update(t.client, func() {
		if i := slices.Index(t.client.queue, given); i >= 0 {
			t.client.queue = slices.Delete(t.client.queue, i, i+1)
		} else {
			t.semaphore.takeBack(t.client, 0)
		}
	})
	return ctx.Err()
}

// Yield lets other clients go first, if the turn has lasted a TimeSlice. It stays ahead of its own
// client's other turns, so that a client has little work half done. After an error the turn has ended.
func (t *Turn) Yield(ctx context.Context) error {
	if t == nil || t.began.IsZero() || time.Since(t.began) < TimeSlice {
		return ctx.Err()
	}
	given := make(chan struct{})
	t.end(func() { t.client.queue = slices.Insert(t.client.queue, 0, given) })
	return t.await(ctx, given)
}

// Release ends the turn, unless it has ended.
func (t *Turn) Release() {
	if t != nil && !t.began.IsZero() {
		t.end(func() {})
	}
}

func (t *Turn) end(then func()) {
	used := time.Since(t.began)
	t.began = time.Time{}
	t.semaphore.update(t.client, func() {
		t.semaphore.takeBack(t.client, used)
		then()
	})
}
