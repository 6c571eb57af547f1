// Package probe finds out what a node can do, and chooses the sources that suit
// it. It is the only package that knows them all, and it changes nothing on the node.
package probe

import (
	"context"
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/replay"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/upstream"
)

// Report is what an upstream can do for the sources.
type Report struct {
	// Rules are those that replay would use, or nil if they are unknown.
	Rules *replay.Rules
	// DevNode says that the node is anvil or Hardhat.
	DevNode bool
	// StateReads says that the node reads state at a block's hash. Every source needs it.
	StateReads bool
	// Tracer says that debug_traceBlockByHash has the prestateTracer, and Diffs that this has a diff mode.
	Tracer, Diffs bool
	// PreimageTracer is the tracer that gives the trace source its preimages, if there is one.
	PreimageTracer string
	// CallTracer says that the node has that one too, which gives the trace source its ether transfers.
	CallTracer bool
	// WhyNoTracer is why Tracer, or else Diffs, is false, in the node's own words.
	WhyNoTracer error
	// Sample is the outline of the block that the tracers were tried on, or nil if the node has none that it can trace.
	Sample *chain.Block

	node       query.Node
	chainID    uint64
	whyNoState error
}

// ErrWrongGenesis is a genesis file that is for another chain than the upstream's.
var ErrWrongGenesis = errors.New("--genesis is for another chain")

// Run finds out what the upstream can do. genesis may be nil. Any error but
// ErrWrongGenesis is the upstream's trouble, and may pass.
func Run(ctx context.Context, client *upstream.Client, genesis *params.ChainConfig) (*Report, error) {
	r := &Report{node: query.Node{Client: client}, chainID: client.ChainID()}
	if genesis != nil && (!genesis.ChainID.IsUint64() || genesis.ChainID.Uint64() != r.chainID) {
		return nil, fmt.Errorf("%w: its chain ID is %s, and the upstream's is %d", ErrWrongGenesis, genesis.ChainID, r.chainID)
	}
	var (
		version     string
		first, head sampleBlock
	)
	if err := r.node.Ask(ctx, query.Into(&head, "eth_getBlockByNumber", "latest", false)); err != nil {
		return nil, err
	}
	state := query.AnyState(head.Hash)
	if err := r.test(ctx, state, query.Into(&first, "eth_getBlockByNumber", "0x0", false), query.Into(&version, "web3_clientVersion")); err != nil {
		return nil, err
	}
	r.DevNode = upstream.IsDevNode(version)
	r.Rules = r.chooseRules(genesis, first.Hash)
	r.StateReads, r.whyNoState = state.Err == nil, state.Err
	return r, r.probeTracers(ctx, head)
}

// confirmations is how often a call must go unanswered, while another gets through, to count as refused.
const confirmations = 3

// test leaves in each call's Err why the node can't answer it. Gateways refuse
// a method with a bare HTTP status or let it time out, which only a control call
// tells from an outage. It returns an error if that one fails too.
func (r *Report) test(ctx context.Context, calls ...*query.Call) error {
	for _, c := range calls {
		for range confirmations {
			if c.Err = r.node.Ask(ctx, c); !errors.Is(c.Err, source.ErrUnreachable) {
				break
			}
			if err := r.node.Ask(ctx, query.Into(new(upstream.Quantity), "eth_blockNumber")); err != nil {
				return err
			}
		}
	}
	return nil
}

// chooseRules returns nil if they are unknown. first is zero if the node no longer has its genesis block.
func (r *Report) chooseRules(genesis *params.ChainConfig, first common.Hash) *replay.Rules {
	switch {
	case genesis != nil:
		return replay.GivenRules(genesis)
	case upstream.IsDevChain(r.chainID) || r.DevNode:
		return replay.GuessedRules(r.chainID)
	}
	return replay.PublicRules(r.chainID, first)
}

// Exceeds reports whether r found all that an earlier report did, and more.
func (r *Report) Exceeds(earlier *Report) bool {
	abilities := func(r *Report) [5]bool {
		return [...]bool{r.StateReads, r.Tracer, r.Diffs, r.PreimageTracer != "", r.CallTracer}
	}
	now, before := abilities(r), abilities(earlier)
	for i := range now {
		if before[i] && !now[i] {
			return false
		}
	}
	return now != before
}
