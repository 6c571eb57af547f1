// Package statediff works out a block's account changes and preimages, by
// replaying the block in go-ethereum's EVM or from a node's traces. It only
// asks the upstream: it knows nothing of the journal, and what to do about a
// block that fails is for its caller to decide.
package statediff

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/lru"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/vm"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/upstream"
)

// Why a block's changes could not be had. Any other error is the node refusing
// or garbling an answer.
var (
	// ErrUnreachable says nothing about the block: the upstream gave no answer.
	ErrUnreachable = errors.New("the upstream did not answer")
	// ErrPruned is the node saying that it no longer has the parent's state.
	ErrPruned = errors.New("the node no longer has the state")
	// ErrUnknownBlock is the node not having the block, yet or any more.
	ErrUnknownBlock = errors.New("the node does not have the block")
	// ErrMismatch is a replay that came out differently from the node's run.
	ErrMismatch = errors.New("replay does not reproduce the block")
)

func mismatch(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMismatch, fmt.Sprintf(format, args...))
}

// codeCacheBytes holds the contracts of some dozens of mainnet blocks.
const codeCacheBytes = 64 << 20

// Differ works out blocks' changes. It keeps no state from one block to the
// next, because development nodes change state under a block: only code, by its
// hash. It is safe for concurrent use.
type Differ struct {
	node   node
	report Report

	code  *lru.SizeConstrainedCache[common.Hash, []byte]
	jumps vm.JumpDestCache
	// needsCode is set while the node's prestates come without code hashes.
	needsCode atomic.Bool
	// lastFit is the guessed rule set that last reproduced a block.
	lastFit atomic.Pointer[ruleSet]
}

// New returns a Differ for the upstream that report describes.
func New(client *upstream.Client, report *Report) *Differ {
	return &Differ{
		node:   node{client},
		report: *report,
		code:   lru.NewSizeConstrainedCache[common.Hash, []byte](codeCacheBytes),
		jumps:  core.NewJumpDestCache(),
	}
}

// Job is a block whose changes are wanted.
type Job struct {
	*chain.Block
	// Ancestor gives the hash of the block's ancestor with that number. Where
	// it is nil or doesn't know, the node's canonical block is taken.
	Ancestor func(number uint64) (common.Hash, bool)
	// Frugal asks for no trace that can be done without: replay then reads all
	// state singly, and trace leaves the preimages out.
	Frugal bool
}
