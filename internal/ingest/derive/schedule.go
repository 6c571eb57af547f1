package derive

import (
	"context"
	"sync"
	"time"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/store/journal"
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
	// pruned is how the node said that the block's state is gone, if it did.
	pruned error
}

// schedule keeps the workers on the lowest pending blocks until ctx ends.
func (d *deriver) schedule(ctx context.Context) {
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
			group.Go(func() { done <- finished{block, d.deriveBlock(ctx, block)} })
		}
		select {
		case <-ctx.Done():
			return
		case <-again:
		case <-view.Changed():
		case f := <-done:
			delete(running, f.block)
			if f.pruned != nil {
				d.markPruned(ctx, running, f.pruned)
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

// stateAt returns that of the canonical block with that number. One that can't be read counts as pending.
func (d *deriver) stateAt(number uint64) journal.DerivedState {
	_, lacks, err := d.Journal.CanonicalLacks(number)
	if err != nil {
		return journal.Pending
	}
	return journal.StateOf(lacks)
}

// prefetch lets the chosen source start on the next block before the journal has it, unless there are others to do first.
func (d *deriver) prefetch(ctx context.Context) {
	s, can := d.Sources[0].(source.Prefetcher)
	for last := (chain.Ref{}); can; {
		select {
		case <-ctx.Done():
			return
		case block := <-d.Announced:
			if v := d.Journal.View(); block != last && block.Number == v.Head.Number+1 && v.Ready == v.Head.Number {
				last = block
				s.Prefetch(ctx, block.Hash)
			}
		}
	}
}
