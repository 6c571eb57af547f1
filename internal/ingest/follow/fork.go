package follow

import (
	"context"
	"encoding/json"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/upstream"
)

// devNode is what anvil or Hardhat says of itself. One that has forked a chain
// passes each call about an older block on to its provider.
type devNode struct {
	asked, isDev bool
	// fork is the last block that it has taken from the provider; nil if it is no fork.
	fork *uint64
}

// askForFork takes any failure for a no.
func (f *fetcher) askForFork(ctx context.Context) {
	var metadata struct {
		InstanceID    string
		ForkedNetwork struct{ ForkBlockNumber *uint64 }
	}
	one := []upstream.Request{{Method: "hardhat_metadata"}} // anvil has it too
	if f.Ask(ctx, once, one) == nil && json.Unmarshal(one[0].Result, &metadata) != nil {
		metadata.ForkedNetwork.ForkBlockNumber = nil
	}
	f.devNode = devNode{asked: true, isDev: metadata.InstanceID != "", fork: metadata.ForkedNetwork.ForkBlockNumber}
}

// ForkBlock returns the last block that the active node has taken from a provider, if it is a fork.
func ForkBlock(ctx context.Context, client *upstream.Client) (number uint64, isFork bool) {
	node := newFetcher(client, client.Active())
	if node.askForFork(ctx); node.fork == nil {
		return 0, false
	}
	return *node.fork, true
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
