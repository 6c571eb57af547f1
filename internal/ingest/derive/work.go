package derive

import (
	"context"
	"errors"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/statediff"
	"github.com/ethpush/ethpush/internal/store/journal"
)

const (
	// convincing is how many tries must fail in one way before it is believed. A
	// single wrong answer from the node is enough to spoil one.
	convincing = 3
	// pruneDepth is how far below the node's head a block must be for "no such
	// state" to mean pruned. Nearer, it is as likely a node behind a load balancer that lags.
	pruneDepth = 16
	// silenceFactor stretches Patience for requests that time out or are
	// throttled, to about as long as geth keeps mainnet's state.
	silenceFactor = 10
)

// effort is the history of one block's tries.
type effort struct {
	job statediff.Job
	// tracing is set once replay has been given up, or if the source is trace.
	tracing bool
	// The tries that failed: in all, and by cause.
	failures, mismatches, refusals, prunings int
	// healthySince is the start of the present run of failures on a healthy node.
	healthySince time.Time
}

// work tries a block until it has changes, is marked missing, or has left the
// journal. If a canonical block was marked missing, it returns the cause.
func (a *attacher) work(ctx context.Context, ref chain.Ref) (lost error) {
	e := &effort{tracing: a.source.Name == statediff.ModeTrace}
	for ; ; e.failures++ {
		block, err := a.Journal.Block(ref)
		if errors.Is(err, journal.ErrNotFound) {
			return nil
		}
		if err == nil {
			var changes *chain.Derived
			e.job.Block, e.job.Ancestor = block, a.ancestors(block.Header)
			if changes, err = a.try(ctx, e); err == nil {
				a.keep(ctx, e, changes)
				return nil
			}
			if ctx.Err() == nil && a.hopeless(ctx, e, err) {
				return a.giveUp(ctx, ref, err)
			}
		}
		a.warnSometimes(ctx, e.failures, "cannot get a block's account changes; trying again", "block", ref, "err", err)
		if !sleep(ctx, backoff(e.failures)) {
			return nil
		}
	}
}

func (a *attacher) try(ctx context.Context, e *effort) (*chain.Derived, error) {
	if e.tracing {
		return a.differ.Trace(ctx, e.job)
	}
	return a.differ.Replay(ctx, e.job)
}

// hopeless takes note of a failed try, and changes the approach where another is left.
func (a *attacher) hopeless(ctx context.Context, e *effort, err error) bool {
	silent := errors.Is(err, statediff.ErrUnreachable)
	if errors.Is(err, statediff.ErrMismatch) {
		e.mismatches++
		return e.mismatches >= convincing && !a.fallBack(e, err)
	}
	if !silent {
		e.refusals++
	}
	if errors.Is(err, statediff.ErrPruned) {
		e.prunings++
	}
	if e.failures+1 < convincing {
		return false
	}
	if !silent && e.refusals >= convincing && !a.canonical(e.job.Ref) {
		return true // it gets a new chance if it returns to the chain
	}
	height, unhealthy := a.differ.Height(ctx)
	if unhealthy != nil || height < e.job.Number {
		e.healthySince = time.Time{}
		return false
	}
	if errors.Is(err, statediff.ErrPruned) && e.prunings >= convincing && e.job.Number+pruneDepth <= height {
		return true
	}
	if e.healthySince.IsZero() {
		e.healthySince = time.Now()
	}
	patience := a.Patience
	if silent {
		patience *= silenceFactor
	}
	if time.Since(e.healthySince) < patience {
		// The prestates may be too much for the node, and replay is as exact without them. A
		// preimage tracer that has used up one block's patience must not hold up each of the next.
		suspect := !e.tracing && silent || e.tracing && a.preimagesFail.Load()
		e.job.Frugal = suspect && !e.job.Frugal
		return false
	}
	if !e.tracing {
		// With the state gone, tracing an empty block would pass its system calls over in silence.
		pruned, unsure := a.differ.Pruned(ctx, []common.Hash{e.job.Parent}, err)
		return unsure == nil && (pruned[0] || errors.Is(err, statediff.ErrUnknownBlock) || !a.fallBack(e, err))
	}
	// The preimage tracer may be what fails, and changes without preimages are better than none.
	hopeless := e.job.Frugal
	e.job.Frugal = true
	return hopeless
}

// fallBack turns from replay to trace, if the node has it.
func (a *attacher) fallBack(e *effort, cause error) bool {
	a.Metrics.ReplayFallbacks.Inc()
	if !a.report.Diffs {
		return false
	}
	a.Log.Warn("replay failed: taking this block's account changes from the node's tracer, without system calls and rewards",
		"block", e.job.Ref, "err", cause)
	e.tracing, e.job.Frugal, e.healthySince, e.refusals = true, false, time.Time{}, 0
	return true
}

func (a *attacher) keep(ctx context.Context, e *effort, changes *chain.Derived) {
	if e.tracing && len(e.job.Receipts) > 0 {
		dropped := e.job.Frugal && a.report.PreimageTracer != ""
		if a.preimagesFail.Store(dropped); dropped {
			a.Log.Warn("a block's preimages are missing: the node's tracer keeps failing", "block", e.job.Ref, "tracer", a.report.PreimageTracer)
		}
	}
	a.write(ctx, chain.Update{Derived: []chain.BlockDerived{{Block: e.job.Ref, Derived: changes}}})
}

func (a *attacher) giveUp(ctx context.Context, block chain.Ref, cause error) (lost error) {
	if a.canonical(block) {
		lost = cause
		a.Log.Warn("a block's account changes are missing", "block", block, "err", cause)
	} else {
		a.Log.Debug("an abandoned block's account changes are missing", "block", block, "err", cause)
	}
	a.markMissing(ctx, block)
	return lost
}

// ancestors looks hashes up along a block's own branch, for BLOCKHASH.
func (a *attacher) ancestors(block chain.Header) func(uint64) (common.Hash, bool) {
	hashes := []common.Hash{block.Parent} // the parent's first
	return func(number uint64) (common.Hash, bool) {
		back := block.Number - 1 - number
		for uint64(len(hashes)) <= back {
			header, err := a.Journal.Header(chain.Ref{Number: block.Number - uint64(len(hashes)), Hash: hashes[len(hashes)-1]})
			if err != nil {
				return common.Hash{}, false
			}
			hashes = append(hashes, header.Parent)
		}
		return hashes[back], true
	}
}
