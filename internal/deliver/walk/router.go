// Package walk takes a subscriber through the journal. A subscriber is a
// position in the block tree, and delivery is a walk from there to a pointer:
// live push, a re-org, resuming, a slow socket and an HTTP poll are all that one
// walk. It names no stream and no consumer, and never writes the journal.
package walk

import (
	"context"
	"time"
	"weak"

	"github.com/ethereum/go-ethereum/common/lru"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/summary"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams"
)

// Blocks is the journal as a walk reads it. Package journal documents the methods.
type Blocks interface {
	streams.BlockReader
	Derived(chain.Ref) (*chain.Derived, error)
	PassOver(first, end uint64, wanted func(*summary.Block) bool) (stop uint64, err error)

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

// Lists is what a walk must know of the server's lists. Package lists documents the methods.
type Lists interface {
	Await(ctx context.Context, before time.Time) error
	Deletion() <-chan struct{}
}

// Router starts walkers, and finds their way. It is safe for concurrent use.
type Router struct {
	Blocks  Blocks
	Streams streams.Catalog
	// Cores is for work that a subscriber does alone, or that is too much for its group.
	Cores *fair.Semaphore
	// Lists may be nil if no request names any.
	Lists Lists

	caughtUp func(context.Context) error
	inUse    *lru.Cache[itemsKey, weak.Pointer[blockItems]]
}

// NewRouter returns a router. caughtUp waits until blocks holds all that its
// writer has; a cursor's block is called unknown only after that.
func NewRouter(blocks Blocks, catalog streams.Catalog, caughtUp func(context.Context) error, cores *fair.Semaphore) *Router {
	return &Router{
		Blocks: blocks, Streams: catalog, Cores: cores, caughtUp: caughtUp,
		inUse: lru.NewCache[itemsKey, weak.Pointer[blockItems]](sharedBlocks),
	}
}
