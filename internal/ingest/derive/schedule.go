package derive

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/statediff"
)

const (
	// workers is how many blocks are worked on at once. Most of a block's time is spent waiting for the node.
	workers = 8
	// abandonedWorkers of them may be on abandoned blocks, which must not hold up the chain.
	abandonedWorkers = 2
	// window is how many pending blocks are looked at, and how many one request of a sweep covers.
	window = 512
)

// finished is a worker's last word.
type finished struct {
	block chain.Ref
	// lost is why a canonical block was given up. Its neighbours may be lost for the same cause.
	lost error
}

// schedule keeps the workers on the lowest pending blocks until ctx ends.
func (a *attacher) schedule(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	running := map[chain.Ref]bool{} // true for a block that was abandoned when it was started
	done := make(chan finished, workers)
	for failures := 0; ; {
		view := a.Journal.View()
		var retry <-chan time.Time
		next, err := a.next(running)
		if err != nil {
			a.warnSometimes(ctx, failures, "cannot list the blocks that await account changes", "err", err)
			retry = time.After(backoff(failures))
			failures++
		}
		for _, block := range next {
			group.Go(func() { done <- finished{block, a.work(ctx, block)} })
		}
		select {
		case <-ctx.Done():
			return
		case <-retry:
		case <-view.Changed():
		case f := <-done:
			delete(running, f.block)
			if f.lost != nil && !errors.Is(f.lost, statediff.ErrMismatch) {
				a.sweep(ctx, running, f.lost)
			}
		}
	}
}

// next picks the blocks to start, canonical ones first, and adds them to running.
func (a *attacher) next(running map[chain.Ref]bool) ([]chain.Ref, error) {
	if len(running) == workers {
		return nil, nil
	}
	pending, err := a.Journal.Pending(window)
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
		case a.canonical(block):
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

func (a *attacher) canonical(block chain.Ref) bool {
	header, err := a.Journal.Canonical(block.Number)
	return err == nil && header.Ref == block
}

// sweep marks a run of pruned blocks missing, at the cost of one small read for
// each. Whatever it leaves, for whatever reason, the workers deal with.
func (a *attacher) sweep(ctx context.Context, running map[chain.Ref]bool, cause error) {
	height, err := a.differ.Height(ctx)
	for err == nil {
		var pending []chain.Ref
		if pending, err = a.Journal.Pending(window); err != nil {
			return
		}
		var (
			blocks  []chain.Ref
			parents []common.Hash
		)
		for _, block := range pending {
			_, started := running[block]
			if header, err := a.Journal.Header(block); err == nil && !started && block.Number+pruneDepth <= height {
				blocks, parents = append(blocks, block), append(parents, header.Parent)
			}
		}
		var pruned []bool
		if pruned, err = a.differ.Pruned(ctx, parents, cause); err != nil {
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
		a.Log.Warn("account changes are missing: the node has pruned the state", "from", gone[0].Number, "to", gone[len(gone)-1].Number)
		if !a.markMissing(ctx, gone...) || !pruned[len(pruned)-1] {
			return
		}
	}
}

func (a *attacher) markMissing(ctx context.Context, blocks ...chain.Ref) bool {
	var update chain.Update
	gaps := 0.0 // nodes forget abandoned blocks as a matter of course
	for _, block := range blocks {
		if a.canonical(block) {
			gaps++
		}
		update.Derived = append(update.Derived, chain.BlockDerived{Block: block, Derived: &chain.Derived{Lacks: chain.AllParts}})
	}
	written := a.write(ctx, update)
	if written {
		a.Metrics.MissingChanges.Add(gaps)
	}
	return written
}
