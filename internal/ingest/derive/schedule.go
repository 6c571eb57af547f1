package derive

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

const (
	// workers is how many blocks are worked on at once. Most of a block's time is spent waiting for the node.
	workers = 8
	// abandonedWorkers of them may be on abandoned blocks, which must not hold up the chain.
	abandonedWorkers = 2
	// window is how many pending blocks are looked at, and how many one request of markPruned covers.
	window = 512
)

// finished is what a worker reports.
type finished struct {
	block chain.Ref
	// missing is why a canonical block was given up. Its neighbours may be missing for the same cause.
	missing error
}

// schedule keeps the workers on the lowest pending blocks until ctx ends.
func (d *deriver) schedule(ctx context.Context, sources []source.Source) {
	var group sync.WaitGroup
	defer group.Wait()
	running := map[chain.Ref]bool{} // true for a block that was abandoned when it was started
	done := make(chan finished, workers)
	for backoff := newBackoff(); ; {
		view := d.Journal.View()
		var again <-chan time.Time
		next, err := d.next(running)
		if err != nil {
			d.warnSometimes(ctx, backoff, "cannot list the blocks that await account changes", "err", err)
			again = time.After(backoff.Next())
		}
		for _, block := range next {
			group.Go(func() { done <- finished{block, d.deriveBlock(ctx, sources, block)} })
		}
		select {
		case <-ctx.Done():
			return
		case <-again:
		case <-view.Changed():
		case f := <-done:
			delete(running, f.block)
			if f.missing != nil && !errors.Is(f.missing, source.ErrMismatch) {
				d.markPruned(ctx, running, f.missing)
			}
		}
	}
}

// next picks the blocks to start, canonical ones first, and adds them to running.
func (d *deriver) next(running map[chain.Ref]bool) ([]chain.Ref, error) {
	if len(running) == workers {
		return nil, nil
	}
	pending, err := d.Journal.Pending(window)
	if err != nil {
		return nil, err
	}
	var picked, abandoned []chain.Ref
	for _, block := range pending {
		if len(running) == workers {
			break
		}
		switch _, started := running[block]; {
		case started:
		case d.isCanonical(block):
			picked, running[block] = append(picked, block), false
		default:
			abandoned = append(abandoned, block)
		}
	}
	room := abandonedWorkers
	for _, wasAbandoned := range running {
		if wasAbandoned {
			room--
		}
	}
	for _, block := range abandoned[:min(len(abandoned), room, workers-len(running))] {
		picked, running[block] = append(picked, block), true
	}
	return picked, nil
}

func (d *deriver) isCanonical(block chain.Ref) bool {
	canonical, _ := d.Journal.IsCanonical(block) // an error shows when the block is read
	return canonical
}

// markPruned marks a run of pruned blocks missing, at the cost of one small read for
// each. Whatever it leaves, for whatever reason, the workers deal with.
func (d *deriver) markPruned(ctx context.Context, running map[chain.Ref]bool, cause error) {
	height, err := d.node.Height(ctx)
	for err == nil {
		var pending []chain.Ref
		if pending, err = d.Journal.Pending(window); err != nil {
			return
		}
		var (
			blocks  []chain.Ref
			parents []common.Hash
		)
		for _, block := range pending {
			_, started := running[block]
			if header, err := d.Journal.Header(block); err == nil && !started && block.Number+pruneDepth <= height {
				blocks, parents = append(blocks, block), append(parents, header.Parent)
			}
		}
		var pruned []bool
		if pruned, err = d.node.Pruned(ctx, parents, cause); err != nil {
			return
		}
		var gone []chain.Ref
		for i, block := range blocks {
			if pruned[i] {
				gone = append(gone, block)
			}
		}
		if len(gone) == 0 {
			return
		}
		d.Log.Warn("account changes are missing: the node has pruned the state", "from", gone[0].Number, "to", gone[len(gone)-1].Number)
		if !d.markMissing(ctx, gone...) || !pruned[len(pruned)-1] {
			return
		}
	}
}

func (d *deriver) markMissing(ctx context.Context, blocks ...chain.Ref) bool {
	var update chain.Update
	gaps := 0.0 // nodes forget abandoned blocks as a matter of course
	for _, block := range blocks {
		if d.isCanonical(block) {
			gaps++
		}
		update.Derived = append(update.Derived, chain.MissingDerived(block))
	}
	written := d.write(ctx, update)
	if written {
		d.Metrics.MissingChanges.Add(gaps)
	}
	return written
}
