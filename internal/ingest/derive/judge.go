package derive

import (
	"context"
	"errors"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/upstream"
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
	giveUp    // no source would do better
	stateGone // the same, and the block's neighbours may have lost theirs too
)

// tries is the history of one source's tries of one block.
type tries struct {
	request source.Request
	// The tries that failed: in all, and by cause.
	failed, mismatched, refused, pruned int
	// healthySince is the start of the present run of failures on a healthy node, whatever the source.
	healthySince time.Time
	// trouble is why the source before this one was given up.
	trouble error
}

// judge takes note of a failed try.
func (d *deriver) judge(ctx context.Context, t *tries, err error) verdict {
	t.failed++
	wasLast := t.request.LastTry
	t.request.LastTry = false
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
	if t.failed < minFailures && !pruned {
		return tryAgain
	}
	if !unanswered && t.refused >= minFailures && !d.isCanonical(block.Ref) {
		return giveUp // it gets a new chance if it returns to the chain
	}
	height, unhealthy := d.node.Height(ctx)
	if unhealthy != nil || height < block.Number {
		t.healthySince = time.Time{}
		return tryAgain
	}
	if pruned && block.Number+pruneDepth <= height && (t.pruned >= minFailures || d.confirmPruned(ctx, block.Parent)) {
		return stateGone
	}
	if t.failed < minFailures {
		return tryAgain
	}
	if t.healthySince.IsZero() {
		t.healthySince = time.Now()
	}
	t.request.Failures, t.request.LastErr = t.request.Failures+1, err
	if overdue := d.overdue(ctx, t, err); !overdue || !wasLast {
		t.request.LastTry = overdue
		return tryAgain
	}
	// With the state gone, a source that needs none for an empty block would hide the loss of its system calls.
	switch failures, unsure := d.node.StateErrors(ctx, block.Parent); {
	case unsure != nil || errors.Is(err, source.ErrUnknownBlock):
		return giveUp
	case query.Pruned(failures[0], err):
		return stateGone
	}
	return nextSource
}

// confirmPruned is one small read, where another try would trace the block again.
func (d *deriver) confirmPruned(ctx context.Context, parent common.Hash) bool {
	return errors.Is(d.node.Ask(ctx, query.AnyState(parent)), source.ErrPruned)
}

// overdue reports whether a block has failed on a healthy node for as long as it may.
func (d *deriver) overdue(ctx context.Context, t *tries, err error) bool {
	limit, failing := d.GiveUpAfter, time.Since(t.healthySince)
	if errors.Is(err, source.ErrUnreachable) {
		limit *= unansweredFactor
	}
	if failing >= limit || upstream.Throttled(err) { // a block that is only throttled can be had
		return failing >= limit
	}
	// A run of blocks that can't be had shares one wait, however long the run is.
	number := t.request.Number
	inRun := d.anyBelow(number, 0, journal.Missing)
	return (inRun || failing >= d.HoldUpFor) && d.holdsUp(ctx, number)
}

// anyBelow reports whether one of the few canonical blocks just below number, and above floor, is in that state.
func (d *deriver) anyBelow(number, floor uint64, want journal.DerivedState) bool {
	for n := max(number-min(number, workers), floor+1); n < number; n++ {
		if d.stateAt(n) == want {
			return true
		}
	}
	return false
}

// holdsUp reports whether a newer block can be had, whose subscribers are then waiting for this one.
func (d *deriver) holdsUp(ctx context.Context, number uint64) bool {
	head := d.Journal.View().Head
	if d.anyBelow(number+1+workers, number, journal.Stored) || d.anyBelow(head.Number+1, number, journal.Stored) {
		return true
	}
	// Every worker may be on a block like this one, so that none has got further.
	if head.Number < number+workers {
		return false
	}
	_, err, _ := d.headTry.Do("", func() (any, error) { return nil, d.tryOnce(ctx, head.Ref) })
	return err == nil
}
