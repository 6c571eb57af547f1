package derive

import (
	"context"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/query"
)

// giveUp marks one block missing.
func (d *deriver) giveUp(ctx context.Context, block chain.Ref, cause error) {
	if d.isCanonical(block) {
		d.Log.Warn("a block's account changes are missing", "block", block, "err", cause)
	} else {
		d.Log.Debug("an abandoned block's account changes are missing", "block", block, "err", cause)
	}
	if d.store(ctx, chain.MissingDerived(block), d.Info.Name, cause) {
		d.noteMissing(block)
	}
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
		var failures []error
		if failures, err = d.node.StateErrors(ctx, parents...); err != nil {
			return
		}
		var (
			gone   []chain.Ref
			update chain.Update
		)
		for i, block := range blocks {
			if query.Pruned(failures[i], cause) {
				gone, update.Derived = append(gone, block), append(update.Derived, chain.MissingDerived(block))
			}
		}
		if len(gone) == 0 || !d.write(ctx, update) {
			return
		}
		d.Log.Warn("account changes are missing: the node has pruned the state", "from", gone[0].Number, "to", gone[len(gone)-1].Number)
		if d.noteMissing(gone...); gone[len(gone)-1] != blocks[len(blocks)-1] {
			return
		}
	}
}

// noteMissing counts blocks that have been marked missing, and has them tried again.
func (d *deriver) noteMissing(blocks ...chain.Ref) {
	for _, block := range blocks {
		if d.isCanonical(block) { // nodes forget abandoned blocks as a matter of course
			d.Metrics.MissingChanges.Inc()
			d.missing.add(block)
		}
	}
}
