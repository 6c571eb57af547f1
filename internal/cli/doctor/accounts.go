package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/follow"
	"github.com/ethpush/ethpush/internal/ingest/probe"
	"github.com/ethpush/ethpush/internal/ingest/replay"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/ingest/trace"
)

// deriveTries keeps one wrong answer from deciding a row.
const deriveTries = 3

func (c *checker) accountUpdates(ctx context.Context) *finding {
	if c.head == nil {
		return nil
	}
	report, err := probe.Run(ctx, c.Client, c.genesis)
	if err == nil {
		c.choice, err = report.Choose(probe.ModeAuto)
	}
	switch {
	case errors.Is(err, probe.ErrWrongGenesis):
		return found(broken, "", "%v", err)
	case err != nil:
		return found(limited, "", "the probe failed: %v", err)
	}
	c.report = report
	info := c.choice.Info
	switch {
	case info.Name == chain.SourceOff:
		return found(limited, "", "%s: %s", info.Name, info.Reason) // which names the fix
	case report.Sample == nil:
		return found(untried, sendOne, "the node has made no block to try it on; the choice is %s: %s", info.Name, info.Reason)
	}
	// The head is tried too, since a fork may have come after the sample.
	for _, number := range slices.Compact([]uint64{report.Sample.Number, max(uint64(c.head.Number), report.Sample.Number)}) {
		if failure := c.derive(ctx, number); failure != nil {
			return failure
		}
	}
	done := fmt.Sprintf("tried on block %d (transactions: %d)", report.Sample.Number, len(report.Sample.Receipts))
	if info.Name == replay.Name {
		return found(works, "", "%s; %s", info.Reason, done)
	}
	return found(limited, "", "%s: %s; %s", info.Name, info.Reason, done)
}

// derive works a block's changes out as the server would. It returns a finding unless the chosen source succeeds.
func (c *checker) derive(ctx context.Context, number uint64) *finding {
	c.derived = nil
	block, _, err := follow.Fetch(ctx, c.Client, number)
	if err != nil {
		return found(limited, "", "%v", err)
	}
	sources := c.choice.Sources
	if c.derived, err = deriveWith(ctx, sources[0], block); err == nil {
		c.derivedBy = sources[0].Name()
		return nil
	}
	then := "its changes would be missing"
	for _, fallback := range sources[1:] {
		if c.derived, _ = deriveWith(ctx, fallback, block); c.derived != nil {
			c.derivedBy, then = fallback.Name(), "its changes would come from "+fallback.Name()
			if c.derived.Lacks != 0 {
				then += ", without " + c.derived.Lacks.Name()
			}
			break
		}
	}
	return found(limited, "", "%s fails on block %d, so %s: %v", sources[0].Name(), number, then, err)
}

func deriveWith(ctx context.Context, s source.Source, block *chain.Block) (derived *chain.Derived, err error) {
	for range deriveTries {
		if derived, err = s.Derive(ctx, source.Request{Block: block}); err == nil {
			return derived, nil
		}
	}
	return nil, err
}

func (c *checker) tracer(context.Context) *finding {
	switch r := c.report; {
	case r == nil:
		return nil
	case !r.Tracer:
		return found(limited, probe.EnableDebug+", if the node has this tracer", "no prestateTracer: %v", r.WhyNoTracer)
	case !r.Diffs:
		return found(limited, "use a node whose tracer has diffMode", "prestateTracer gives no diffs, which the trace source needs: %v", r.WhyNoTracer)
	case !r.TracedTransactions():
		return found(untried, sendOne, "prestateTracer is accepted, but no recent block has a transaction to trace")
	default:
		return found(works, "", "prestateTracer, with its diff mode, traced block %d", r.Sample.Number)
	}
}

func (c *checker) preimages(context.Context) *finding {
	info := c.choice.Info
	switch {
	case c.report == nil || info.Name == chain.SourceOff:
		return nil
	case !info.Preimages:
		return found(limited, "give the chain's rules with --genesis, or use a node with keccak256PreimageTracer",
			"none, so preKeccak256StorageKey gets -32004")
	case c.report.Sample != nil && (c.derived == nil || c.derived.Lacks.Overlaps(chain.Preimages)):
		return found(limited, "", "none while %s fails", info.Name)
	case !c.report.TracedTransactions():
		return found(untried, "", "no recent block has a transaction to take them from")
	case c.derivedBy == replay.Name:
		return found(works, "", "from %s", replay.Name)
	}
	return found(works, "", "from %s", c.report.PreimageTracer)
}

func (c *checker) etherTransfers(context.Context) *finding {
	info := c.choice.Info
	switch {
	case c.report == nil || info.Name == chain.SourceOff:
		return nil
	case info.Lacks().Overlaps(chain.EtherTransfers):
		return found(limited, "give the chain's rules with --genesis, or use a node with "+trace.CallTracer, "none, so transfers has only tokens")
	case c.report.Sample != nil && (c.derived == nil || c.derived.Lacks.Overlaps(chain.EtherTransfers)):
		return found(limited, "", "none while %s fails", info.Name)
	case !c.report.TracedTransactions():
		return found(untried, "", "no recent block has a transaction to take them from")
	case c.derivedBy == replay.Name:
		return found(works, "", "from %s", replay.Name)
	}
	return found(works, "", "from %s", trace.CallTracer)
}
