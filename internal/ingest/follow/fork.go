package follow

import (
	"context"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/upstream"
)

// askForFork finds out whether the node is anvil or Hardhat forking a chain. It
// then passes each call about a block up to the fork on to its provider.
func (f *fetcher) askForFork(ctx context.Context) {
	fork := f.ForkBlock(ctx)
	if fork != nil && f.fork != nil && *fork != *f.fork {
		f.safe.ref, f.finalized.ref = nil, nil
	}
	f.fork, f.askedForFork = fork, true
}

// tag is a node's safe or finalized block.
type tag struct {
	name string
	ref  *chain.Ref // nil if it has none
	head uint64     // the node's, when it last named ref
}

// behindFork reports whether the tag must still lie before the fork block, where
// asking for it costs the provider a call. A development node keeps it at a fixed depth.
func (t *tag) behindFork(fork *uint64, head uint64) bool {
	return fork != nil && t.ref != nil && head >= t.head && t.ref.Number+(head-t.head) < *fork
}

// take reads an answer that came with latest. Nodes say "none yet" with null or with any
// error. A block beyond the latest may be on another branch, and can wait for the next round.
func (t *tag) take(answer upstream.Request, latest chain.Ref) {
	t.ref, t.head = nil, latest.Number
	if ref, err := parseRef(answer.Result); err == nil && (ref.Number < latest.Number || ref == latest) {
		t.ref = &ref
	}
}
