// Package walk takes a subscriber through the journal. A subscriber is a
// position in the block tree, and delivery is a walk from there to a pointer:
// live push, a re-org, resuming, a slow socket and an HTTP poll are all that one
// walk. It names no stream and no consumer, and never writes the journal.
package walk

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams"
)

// Blocks is the journal as a walk reads it. Package journal documents the methods.
type Blocks interface {
	streams.BlockReader
	Derived(chain.Ref) (*chain.Derived, error)

	View() *journal.View
	Hold() *journal.View
	Release()
	Capacity(*journal.View) (uint64, error)

	Header(chain.Ref) (chain.Header, error)
	Canonical(number uint64) (chain.Header, error)
	Has(chain.Ref) (bool, error)
	IsCanonical(chain.Ref) (bool, error)

	Damaged(cause error) error
}

// Router starts walkers, and finds their way. It is safe for concurrent use.
type Router struct {
	Blocks  Blocks
	Streams streams.Catalog

	caughtUp func(context.Context) error
	// slots bounds how many walk alone at once, which leaves a core to those who are live.
	slots *semaphore.Weighted
}

// NewRouter returns a router that lets so many walkers read blocks at once. caughtUp waits until
// blocks holds all that its writer has; a cursor's block is called unknown only after that.
func NewRouter(blocks Blocks, catalog streams.Catalog, caughtUp func(context.Context) error, slots int) *Router {
	return &Router{Blocks: blocks, Streams: catalog, caughtUp: caughtUp, slots: semaphore.NewWeighted(int64(slots))}
}

// acquire takes one of the client's slots, if it has a bound, and then one of the
// router's. So a client with many walks has only a few in the common queue.
func (r *Router) acquire(ctx context.Context, client *semaphore.Weighted) error {
	if client == nil {
		return r.slots.Acquire(ctx, 1)
	}
	if err := client.Acquire(ctx, 1); err != nil {
		return err
	}
	err := r.slots.Acquire(ctx, 1)
	if err != nil {
		client.Release(1)
	}
	return err
}

func (r *Router) release(client *semaphore.Weighted) {
	if r.slots.Release(1); client != nil {
		client.Release(1)
	}
}
