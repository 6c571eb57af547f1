package statediff

import (
	"fmt"

	"github.com/ethpush/ethpush/internal/chain"
)

// The values of --account-source, with chain.SourceOff.
const (
	ModeAuto   = "auto"
	ModeReplay = "replay"
	ModeTrace  = "trace"
)

const enableTracer = "enable the node's debug API (geth, reth, Erigon: add debug to --http.api or --ws.api)"

// Off is the source of a server that was told to have none.
var Off = chain.SourceInfo{
	Name:   chain.SourceOff,
	Reason: "the server runs with --account-source off; auto would provide account updates",
}

// Choose returns the source that mode asks for, or an error that says why it
// can't work on this upstream. ModeAuto never fails: at worst its choice is "off".
func (r *Report) Choose(mode string) (chain.SourceInfo, error) {
	switch mode {
	case chain.SourceOff:
		return Off, nil
	case ModeAuto, "":
		return r.auto(), nil
	case ModeReplay, ModeTrace:
	default:
		return chain.SourceInfo{}, fmt.Errorf("--account-source %q: want auto, replay, trace or off", mode)
	}
	var lack string
	switch {
	case !r.StateReads:
		lack = r.lacksState()
	case mode == ModeReplay && r.Rules == "":
		lack = r.lacksRules()
	case mode == ModeReplay:
		return r.replaySource(), nil
	case !r.Diffs:
		lack = r.lacksTracer()
	default:
		return r.traceSource("--account-source trace was given", "--account-source replay"), nil
	}
	return chain.SourceInfo{}, fmt.Errorf("--account-source %s cannot work: %s", mode, lack)
}

// Exceeds reports whether r found all that an earlier report did, and more.
func (r *Report) Exceeds(earlier *Report) bool {
	abilities := func(r *Report) [4]bool { return [...]bool{r.StateReads, r.Tracer, r.Diffs, r.PreimageTracer != ""} }
	now, before := abilities(r), abilities(earlier)
	for i := range now {
		if before[i] && !now[i] {
			return false
		}
	}
	return now != before
}

func (r *Report) auto() chain.SourceInfo {
	off := chain.SourceInfo{Name: chain.SourceOff}
	switch {
	case !r.StateReads:
		off.Reason = r.lacksState()
	case r.Rules != "" && (r.Tracer || !r.public):
		return r.replaySource()
	case r.Rules != "":
		off.Reason = r.lacksTracer() + ", or accept slow replay without it by --account-source replay"
	case r.Diffs:
		return r.traceSource(fmt.Sprintf("the rules of chain %d are unknown", r.chainID), "replay, with --genesis,")
	default:
		off.Reason = r.lacksTracer() + "; or, since " + r.lacksRules()
	}
	return off
}

func (r *Report) replaySource() chain.SourceInfo {
	reason := "blocks are replayed under " + r.Rules + ", with state from the node's prestateTracer"
	if !r.Tracer {
		reason = "blocks are replayed under " + r.Rules + ", with plain state reads since the node has no prestateTracer"
	}
	return chain.SourceInfo{Name: ModeReplay, Reason: reason, Preimages: true, SystemCalls: true}
}

func (r *Report) traceSource(why, replay string) chain.SourceInfo {
	source := chain.SourceInfo{Name: ModeTrace, Preimages: r.PreimageTracer != ""}
	source.Reason = why + ", so changes come from the node's prestateTracer"
	if source.Preimages {
		source.Reason += fmt.Sprintf(" and %s; %s would add system calls and rewards", r.PreimageTracer, replay)
	} else {
		source.Reason += fmt.Sprintf("; a node with %s or %s would add preimages, and %s would add those, system calls and rewards",
			keccakTracer, erc7562Tracer, replay)
	}
	return source
}

func (r *Report) lacksState() string {
	return fmt.Sprintf("the node does not read state at a block's hash (%v): use a synced node that supports EIP-1898", r.whyNoState)
}

func (r *Report) lacksRules() string {
	return fmt.Sprintf("the rules of chain %d are unknown: give its geth genesis file with --genesis if it runs Ethereum's EVM", r.chainID)
}

func (r *Report) lacksTracer() string {
	return fmt.Sprintf("the node has no usable prestateTracer (%v): %s", r.whyNoTracer, enableTracer)
}
