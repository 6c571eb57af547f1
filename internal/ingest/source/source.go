// Package source says what a source of derived data is, and holds what all
// sources build their result with: the lists of changes and of transfers, and preimages. It asks
// no node, and knows no source. Its tests run every source against real nodes.
package source

import (
	"context"
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
)

// Source works out a block's derived data. It knows nothing of the journal, and
// keeps no chain state between blocks, since development nodes change state
// under a block. When to try again is for its caller to decide. It must be safe
// for concurrent use.
type Source interface {
	// Name is what --account-source and the status call it.
	Name() string
	// Lacks returns the parts that it can't provide on this node.
	Lacks() chain.Parts
	// Derive returns the block's data, whose Lacks says what this block is without.
	Derive(ctx context.Context, request Request) (*chain.Derived, error)
}

// Prefetcher is a Source that can make its first calls while a block's receipts are still on their way.
type Prefetcher interface {
	// Prefetch returns once the node has answered. It keeps the answers for one Derive of that block, or until it is called again.
	Prefetch(ctx context.Context, block common.Hash)
}

// Request is a block whose derived data is wanted.
type Request struct {
	*chain.Block
	// Ancestor gives the hash of the block's ancestor with that number. Where
	// it is nil or doesn't know, the node's canonical block is taken.
	Ancestor func(number uint64) (common.Hash, bool)
	// Reserve, unless it is nil, is told the size of what the block makes a source hold, as that grows. It may wait.
	Reserve func(bytes int)

	// Failures counts this source's tries of the block that have failed on a
	// healthy node, once they are too many for chance. LastErr is the latest.
	// A source may answer by asking the node for less.
	Failures int
	LastErr  error
	// LastTry says that the source is about to be given up for this block, so
	// that data which lacks a part is better than an error.
	LastTry bool
}

// Why a block's data could not be had. Any other error is the node refusing or
// garbling an answer.
var (
	// ErrUnreachable says nothing about the block: the upstream gave no answer.
	ErrUnreachable = errors.New("the upstream did not answer")
	// ErrPruned is the node saying that it no longer has the parent's state.
	ErrPruned = errors.New("the node no longer has the state")
	// ErrUnknownBlock is the node not having the block, yet or any more.
	ErrUnknownBlock = errors.New("the node does not have the block")
	// ErrMismatch is a result that the node's own contradicts. Waiting won't help.
	ErrMismatch = errors.New("the block cannot be reproduced")
	// ErrUnknownFork is the ErrMismatch of a chain that has outrun its rules. The blocks that follow will have it too.
	ErrUnknownFork = fmt.Errorf("%w: the chain has a fork that these rules lack", ErrMismatch)
)
