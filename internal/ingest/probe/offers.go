package probe

import (
	"fmt"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/replay"
	"github.com/ethpush/ethpush/internal/ingest/trace"
)

// EnableDebug says how to give a node its tracers.
const EnableDebug = "enable the node's debug API (geth, reth, Erigon: add debug to --http.api or --ws.api; " +
	"Besu: DEBUG to --rpc-http-api or --rpc-ws-api; Nethermind: Debug to --JsonRpc.EnabledModules)"

func (r *Report) offerReplay(named bool) offer {
	switch {
	case r.Rules == nil:
		return offer{reason: r.lacksRules()}
	case r.Rules.Public && !r.Tracer && !named: // too slow to be taken unasked
		return offer{reason: r.lacksTracer()}
	}
	state := "state from the node's prestateTracer"
	if !r.Tracer {
		state = "plain state reads since the node has no prestateTracer"
	} else if r.DevNode {
		state = "plain state reads since a trace can freeze an anvil that is mining"
	}
	return offer{
		source: replay.New(r.node, replay.Config{Rules: r.Rules, Tracer: r.Tracer, SpareTracer: r.DevNode}),
		reason: "blocks are replayed under " + r.Rules.Name + ", with " + state,
	}
}

func (r *Report) offerTrace(named bool) offer {
	if !r.Diffs {
		return offer{reason: r.lacksTracer()}
	}
	reason, better := fmt.Sprintf("the rules of chain %d are unknown", r.chainID), "replay, with --genesis,"
	if named {
		reason, better = "--account-source trace was given", "--account-source replay"
	}
	reason += ", so changes come from the node's prestateTracer"
	if r.PreimageTracer != "" {
		reason += fmt.Sprintf(" and %s; %s would add system calls and rewards", r.PreimageTracer, better)
	} else {
		reason += fmt.Sprintf("; a node with %s or %s would add preimages, and %s would add those, system calls and rewards",
			trace.KeccakTracer, trace.ERC7562Tracer, better)
	}
	if !r.CallTracer {
		reason += chain.WithoutCallTracer
	}
	return offer{
		source: trace.New(r.node, trace.Config{PreimageTracer: r.PreimageTracer, CallTracer: r.CallTracer, KnownRules: r.Rules != nil}),
		reason: reason,
	}
}

func (r *Report) whyNoSource() string {
	switch {
	case !r.StateReads:
		return r.lacksState()
	case r.Rules != nil:
		return r.lacksTracer() + ", or accept slow replay without it by --account-source replay"
	}
	return r.lacksTracer() + "; or, since " + r.lacksRules()
}

func (r *Report) lacksState() string {
	return fmt.Sprintf("the node does not read state at a block's hash (%v): use a synced node that supports EIP-1898", r.whyNoState)
}

func (r *Report) lacksRules() string {
	return fmt.Sprintf("the rules of chain %d are unknown: give its geth genesis file with --genesis if it runs Ethereum's EVM", r.chainID)
}

func (r *Report) lacksTracer() string {
	if r.Tracer {
		return fmt.Sprintf("the node's prestateTracer gives no diffs (%v): use a node whose tracer has diffMode", r.WhyNoTracer)
	}
	return fmt.Sprintf("the node has no usable prestateTracer (%v): %s", r.WhyNoTracer, EnableDebug)
}
