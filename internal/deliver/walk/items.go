package walk

import (
	"sync"
	"sync/atomic"
	"weak"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
)

// blockItems is a block's items in one stream and one direction, with the work on them that subscribers
// can share. All who are at that block at one time have the same. It is safe for concurrent use.
type blockItems struct {
	// Items is nil if no item lies on the way.
	Items streams.Items
	// All is every item.
	All Matches

	time     uint64
	derived  *chain.Derived
	removals bool
	// matches are by the request's MatchKey.
	matches memo[Matches]
	// bodies are the large ones, by the hash of their indexes.
	bodies memo[body]
	// results holds, by form and then by first index, the notifications that leave out none of their items.
	results [streams.Forms]atomic.Pointer[[]atomic.Pointer[Result]]
	// everything holds, by form, all of them in order.
	everything [streams.Forms]atomic.Pointer[Batch]
}

type itemsKey struct {
	stream         streams.ID
	block          chain.Ref
	back, verbatim bool
}

// sharedBlocks is how many blocks' items a router can find again. It keeps none in memory for that.
const sharedBlocks = 1024

// items returns the items of a block that is passed in that direction.
func (r *Router) items(stream *streams.Stream, block streams.Block, back bool) (*blockItems, error) {
	key := itemsKey{stream.ID, block.Ref, back, block.Verbatim}
	known, _ := r.inUse.Get(key)
	if b := known.Value(); b != nil && b.derived == block.Derived { // derived data may be replaced
		return b, nil
	}
	header, err := r.Blocks.Header(block.Ref)
	if err != nil {
		return nil, err
	}
	b := &blockItems{time: header.Time, derived: block.Derived, removals: back}
	if b.Items, err = stream.Items(block); err != nil {
		return nil, err
	}
	b.All.Indexes = make([]int32, 0, b.Items.Len())
	for i := range int32(b.Items.Len()) {
		b.All.Add(i, b.Items.Cost(i))
	}
	r.inUse.Add(key, weak.Make(b))
	return b, nil
}

// Matches is some of a block's items.
type Matches struct {
	// Indexes ascend. They may be shared, and are then not modified.
	Indexes []int32
	// Cost is the sum of the items'.
	Cost int
}

// Add adds an item that comes after the others.
func (m *Matches) Add(index int32, cost int) {
	m.Indexes = append(m.Indexes, index)
	m.Cost += cost
}

const (
	// worthSharing is the cost below which work is done again sooner than it is looked up.
	worthSharing = 16 << 10
	// PauseEvery is the cost after which long work sees whether it should let others in: at most a few milliseconds' worth.
	PauseEvery = 64 << 10
)

// Known returns a request's matches, if they take no work to find.
func (b *blockItems) Known(r *streams.Request) (Matches, bool) {
	if r.Filter == nil || b.Items == nil {
		return b.All, true
	}
	return b.matches.get(r.MatchKey())
}

// Match finds a request's matches among candidates, which include them all, and makes
// them Known if that was costly. It calls pause now and then, unless that is nil. It fails if a list has been deleted.
func (b *blockItems) Match(r *streams.Request, candidates []int32, pause func() error) (m Matches, _ error) {
	key, work, paused := r.MatchKey(), 0, 0
	for _, index := range candidates {
		if pause != nil && work-paused >= PauseEvery {
			if err := pause(); err != nil {
				return m, err
			}
			paused = work
		}
		cost := b.Items.Cost(index)
		if work += r.MatchCost(cost); b.Items.Match(index, r.Filter, b.removals) {
			m.Add(index, cost)
		}
	}
	if err := r.Lists.Check(); err != nil {
		return m, err
	}
	if work >= worthSharing {
		b.matches.put(key, m, 4*cap(m.Indexes), maxMatchesBytes)
	}
	return m, nil
}

// These bound the two memos of a block.
const (
	maxMatchesBytes = 2 << 20
	maxBodiesBytes  = 32 << 20
)

// memo keeps work for others who would do the same. It starts again when it is full. The zero value is ready.
type memo[T any] struct {
	mu     sync.Mutex
	values map[uint64]T
	bytes  int
}

func (m *memo[T]) get(key uint64) (T, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, ok := m.values[key]
	return value, ok
}

func (m *memo[T]) put(key uint64, value T, size, maxBytes int) {
	const perEntry = 128
	m.mu.Lock()
	defer m.mu.Unlock()
	if size += perEntry; m.values == nil || m.bytes+size > maxBytes {
		m.values, m.bytes = map[uint64]T{}, 0
	}
	m.values[key] = value
	m.bytes += size
}
