package derive

import (
	"context"
	"errors"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/store/journal"
)

const (
	// minFailures is how many tries must fail in one way before that counts. A
	// single wrong answer from the node is enough to spoil one.
	minFailures = 3
	// pruneDepth is how far below the node's head a block must be for "no such
	// state" to mean pruned. Nearer, it is as likely a node behind a load balancer that lags.
	pruneDepth = 16
	// unansweredFactor stretches GiveUpAfter for requests that time out or are
	// throttled, to about as long as geth keeps mainnet's state.
	unansweredFactor = 10
)

// verdict is what to do after a try.
type verdict int

const (
	stop verdict = iota // the block has its data or has left the journal, or the context has ended
	tryAgain
	nextSource
	giveUp // no source would do better
)

// tries is the history of one source's tries of one block.
type tries struct {
	request source.Request
	// The tries that failed: in all, and by cause.
	failed, mismatched, refused, pruned int
	// healthySince is the start of the present run of failures on a healthy node.
	healthySince time.Time
}

// deriveBlock asks each source in turn, and marks the block missing if none can
// provide its data. It returns the cause if that block was canonical.
func (d *deriver) deriveBlock(ctx context.Context, sources []source.Source, ref chain.Ref) (missing error) {
	for ; ; sources = sources[1:] {
		v, cause := d.trySource(ctx, sources[0], ref)
		if v == stop {
			return nil
		}
		if v == nextSource && sources[0].Lacks() == 0 { // a block that should have been complete won't be
			d.Metrics.SourceFallbacks.Inc()
		}
		if v == giveUp || len(sources) == 1 {
			return d.giveUp(ctx, ref, cause)
		}
		d.Log.Warn("a source has failed: taking this block's account changes from the next, which may lack some",
			"block", ref, "source", sources[0].Name(), "next", sources[1].Name(), "err", cause)
	}
}

// trySource goes on until the verdict is not tryAgain.
func (d *deriver) trySource(ctx context.Context, s source.Source, ref chain.Ref) (verdict, error) {
	var t tries
	for backoff := newBackoff(); ; {
		block, err := d.Journal.Block(ref)
		if errors.Is(err, journal.ErrNotFound) {
			return stop, nil
		}
		if err == nil {
			var derived *chain.Derived
			t.request.Block, t.request.Ancestor = block, d.ancestors(block.Header)
			if derived, err = s.Derive(ctx, t.request); err == nil {
				d.store(ctx, s, ref, derived)
				return stop, nil
			}
			if v := d.judge(ctx, &t, err); v != tryAgain && ctx.Err() == nil {
				return v, err
			}
		}
		d.warnSometimes(ctx, backoff, "cannot get a block's account changes; trying again", "block", ref, "err", err)
		if backoff.Wait(ctx) != nil {
			return stop, nil
		}
	}
}

// judge takes note of a failed try.
func (d *deriver) judge(ctx context.Context, t *tries, err error) verdict {
	t.failed++
	if errors.Is(err, source.ErrMismatch) {
		if t.mismatched++; t.mismatched < minFailures {
			return tryAgain
		}
		return nextSource
	}
	block, unanswered, pruned := t.request.Header, errors.Is(err, source.ErrUnreachable), errors.Is(err, source.ErrPruned)
	if !unanswered {
		t.refused++
	}
	if pruned {
		t.pruned++
	}
	if t.failed < minFailures {
		return tryAgain
	}
	if !unanswered && t.refused >= minFailures && !d.isCanonical(block.Ref) {
		return giveUp // it gets a new chance if it returns to the chain
	}
	height, unhealthy := d.node.Height(ctx)
	if unhealthy != nil || height < block.Number {
		t.healthySince, t.request.LastTry = time.Time{}, false
		return tryAgain
	}
	if pruned && t.pruned >= minFailures && block.Number+pruneDepth <= height {
		return giveUp
	}
	return d.judgeOnHealthyNode(ctx, t, err)
}

// judgeOnHealthyNode lets a source fail for GiveUpAfter, and then once more.
func (d *deriver) judgeOnHealthyNode(ctx context.Context, t *tries, err error) verdict {
	if t.healthySince.IsZero() {
		t.healthySince = time.Now()
	}
	limit := d.GiveUpAfter
	if errors.Is(err, source.ErrUnreachable) {
		limit *= unansweredFactor
	}
	t.request.Failures, t.request.LastErr = t.request.Failures+1, err
	if overdue := time.Since(t.healthySince) >= limit; !overdue || !t.request.LastTry {
		t.request.LastTry = overdue
		return tryAgain
	}
	// With the state gone, a source that needs none for an empty block would hide the loss of its system calls.
	switch pruned, unsure := d.node.Pruned(ctx, []common.Hash{t.request.Parent}, err); {
	case unsure != nil:
		return tryAgain
	case pruned[0] || errors.Is(err, source.ErrUnknownBlock):
		return giveUp
	}
	return nextSource
}

func (d *deriver) store(ctx context.Context, s source.Source, ref chain.Ref, derived *chain.Derived) {
	if (derived.Lacks &^ s.Lacks()).Overlaps(chain.Preimages) {
		d.Log.Warn("a block's preimages are missing: the node keeps failing to give them", "block", ref, "source", s.Name())
	}
	d.write(ctx, chain.Update{Derived: []chain.BlockDerived{{Block: ref, Derived: derived}}})
}

func (d *deriver) giveUp(ctx context.Context, block chain.Ref, cause error) (missing error) {
	if d.isCanonical(block) {
		missing = cause
		d.Log.Warn("a block's account changes are missing", "block", block, "err", cause)
	} else {
		d.Log.Debug("an abandoned block's account changes are missing", "block", block, "err", cause)
	}
	d.markMissing(ctx, block)
	return missing
}

// ancestors looks hashes up along a block's own branch, for BLOCKHASH.
func (d *deriver) ancestors(block chain.Header) func(uint64) (common.Hash, bool) {
	hashes := []common.Hash{block.Parent} // the parent's first
	return func(number uint64) (common.Hash, bool) {
		back := block.Number - 1 - number
		for uint64(len(hashes)) <= back {
			header, err := d.Journal.Header(chain.Ref{Number: block.Number - uint64(len(hashes)), Hash: hashes[len(hashes)-1]})
			if err != nil {
				return common.Hash{}, false
			}
			hashes = append(hashes, header.Parent)
		}
		return hashes[back], true
	}
}
