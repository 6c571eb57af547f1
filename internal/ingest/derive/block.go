package derive

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/retry"
	"github.com/ethpush/ethpush/internal/store/journal"
)

// deriveBlock asks each source in turn, and marks the block missing if none can
// provide its data. If that is because the state is gone, it returns the node's words.
func (d *deriver) deriveBlock(ctx context.Context, ref chain.Ref) (pruned error) {
	var t tries
	for sources := d.Sources; ; sources = sources[1:] {
		v, cause := d.trySource(ctx, sources[0], ref, &t)
		if v == stop {
			return nil
		}
		if v == nextSource && sources[0].Lacks() == 0 { // a block that should have been complete won't be
			d.Metrics.SourceFallbacks.Inc()
		}
		if v != nextSource || len(sources) == 1 {
			if d.giveUp(ctx, ref, cause); v == stateGone {
				return cause
			}
			return nil
		}
		d.Log.Warn("a source has failed: taking this block's account changes from the next, which may lack some",
			"block", ref, "source", sources[0].Name(), "next", sources[1].Name(), "err", cause)
		t = tries{healthySince: t.healthySince, trouble: cause}
	}
}

// trySource goes on until the verdict is not tryAgain.
func (d *deriver) trySource(ctx context.Context, s source.Source, ref chain.Ref, t *tries) (verdict, error) {
	for backoff := newBackoff(); ; {
		err := d.try(ctx, s, ref, t)
		if err == nil || ctx.Err() != nil {
			return stop, nil
		}
		if t.request.Block != nil { // or else it is the journal that fails
			if v := d.judge(ctx, t, err); v != tryAgain && ctx.Err() == nil {
				return v, err
			}
		}
		d.warnSometimes(ctx, backoff, "cannot get a block's account changes; trying again", "block", ref, "err", err)
		pause := backoff.Next()
		if left := d.HoldUpFor - time.Since(t.healthySince); left > 0 {
			pause = min(pause, left)
		}
		if !t.request.LastTry && retry.Sleep(ctx, pause) != nil {
			return stop, nil
		}
	}
}

// try asks a source once, and stores what it gives. A block that has left the journal is no error.
func (d *deriver) try(ctx context.Context, s source.Source, ref chain.Ref, t *tries) (err error) {
	reserve, end := d.large.begin(ctx)
	defer end()
	request := t.request
	if request.Block, err = d.readBlock(ctx, ref, reserve); errors.Is(err, journal.ErrNotFound) {
		return nil
	} else if err != nil {
		t.request.Block, t.request.LastTry = nil, false
		return err
	}
	t.request.Block = &chain.Block{Header: request.Header} // its receipts must not outlast the turn
	request.Ancestor, request.Reserve = d.ancestors(request.Header), reserve
	derived, err := s.Derive(ctx, request)
	if err != nil {
		return err
	}
	if (derived.Lacks &^ s.Lacks()).Overlaps(chain.Preimages) {
		d.Log.Warn("a block's preimages are missing: the node keeps failing to give them", "block", ref, "source", s.Name())
	}
	d.store(ctx, chain.BlockDerived{Block: ref, Derived: derived}, s.Name(), cmp.Or(t.trouble, t.request.LastErr))
	return nil
}

func (d *deriver) readBlock(ctx context.Context, ref chain.Ref, reserve func(int)) (*chain.Block, error) {
	size, err := d.Journal.BlockSize(ref)
	if err != nil {
		return nil, err
	}
	if reserve(size); ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return d.Journal.Block(ref)
}

// tryOnce derives a block without waiting for the node to recover. Only a mismatch makes it turn to the next source.
func (d *deriver) tryOnce(ctx context.Context, ref chain.Ref) (err error) {
	for _, s := range d.Sources {
		t := tries{trouble: err}
		for range minFailures {
			if err = d.try(ctx, s, ref, &t); !errors.Is(err, source.ErrMismatch) {
				return err
			}
		}
	}
	return err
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
