package derive

import (
	"context"
	"fmt"
	"sync"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/probe"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

// newest is the highest canonical block that has been dealt with. The status describes it.
type newest struct {
	mu    sync.Mutex
	block chain.Ref
	// shortfall is what that block lacks, and the chosen source should have provided.
	shortfall chain.Parts
}

// announce makes a choice the one in use. No block may be under way.
func (d *deriver) announce(ctx context.Context, choice probe.Choice) {
	info := choice.Info
	d.Log.Info("account source chosen", "source", info.Name, "preimages", info.Preimages, "reason", info.Reason)
	d.Choice, d.newest.shortfall = choice, 0
	d.write(ctx, chain.Update{Source: &info})
}

// store writes a block's data, which the named source gave after some trouble, or none.
// A block that has its changes keeps them, and takes only ether transfers that it lacks.
// When the newest block falls short in a new way, or no longer does, the source's Reason says so.
func (d *deriver) store(ctx context.Context, data chain.BlockDerived, from string, trouble error) bool {
	n := &d.newest
	n.mu.Lock() // through the write, so that the last Reason is the newest block's
	defer n.mu.Unlock()
	update := chain.Update{Derived: []chain.BlockDerived{data}}
	stored, err := d.Journal.Derived(data.Block)
	switch fresh := data.Derived; {
	case err == nil && !stored.Missing():
		if !stored.Lacks.Overlaps(chain.EtherTransfers) || fresh.Lacks.Overlaps(chain.EtherTransfers) {
			return true
		}
		update.Derived[0].Derived = &chain.Derived{
			Lacks: stored.Lacks &^ chain.EtherTransfers, Changes: stored.Changes, Transfers: source.Balanced(fresh.Transfers, stored.Changes),
		}
	case !fresh.Missing() && d.Info.Shortfall(fresh.Lacks).Overlaps(chain.EtherTransfers):
		defer d.withoutTransfers.add(data.Block)
	}
	if d.isCanonical(data.Block) && (data.Block.Number >= n.block.Number || !d.isCanonical(n.block)) {
		info, shortfall := d.Info, d.Info.Shortfall(data.Derived.Lacks)
		if shortfall != 0 {
			info.Name = from
			info.Reason = fmt.Sprintf("since block %d the %s are lacking (%.400v); otherwise %s", data.Block.Number, shortfall.Name(), trouble, info.Reason)
		}
		if shortfall != n.shortfall {
			update.Source = &info
		}
		n.block, n.shortfall = data.Block, shortfall
	}
	return d.write(ctx, update)
}

// write returns once the update is made, or false when ctx ends.
func (d *deriver) write(ctx context.Context, update chain.Update) bool {
	backoff := newBackoff()
	return backoff.Until(ctx, func() error {
		err := d.Write(ctx, update)
		if err != nil {
			d.warnSometimes(ctx, backoff, "cannot store account changes; trying again", "err", err)
		}
		return err
	}) == nil
}
