package follow

import (
	"context"
	"slices"
	"time"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/upstream"
)

const (
	// goneAfter is how long the next block must have failed before it may be taken for pruned.
	goneAfter = 2 * time.Second
	// absentFor is how long an upstream that doesn't answer is waited for, since it may have what the others lack.
	absentFor = time.Minute
	// lookBack is how far below our head a block with transactions is looked for.
	// Without one, more than minGone blocks must be missing.
	lookBack = 64
	minGone  = 16
)

// stall is a time in which a node gives its tip, but not the block after our head.
type stall struct {
	head  chain.Ref
	since time.Time
}

// passPruned follows a failed round that began then. It gets past blocks that the node has pruned: by
// another upstream, or else by starting the journal afresh. It reports whether the head has moved.
func (f *Follower) passPruned(ctx context.Context, node *fetcher, began time.Time) bool {
	view := f.cfg.Journal.View()
	if node.stall.head != view.Head.Ref {
		node.stall = stall{view.Head.Ref, began}
		return false
	}
	failing := time.Since(node.stall.since)
	if view.Empty || failing < goneAfter {
		return false
	}
	tip, start, err := f.findPruned(ctx, node, view)
	if err != nil || start.Limit == "" {
		return false
	}
	gone := true
	for _, n := range slices.DeleteFunc(f.cfg.Upstream.Nodes(), func(n *upstream.Node) bool { return n == node.Node }) {
		other := f.fetcherFor(n)
		switch otherTip, otherStart, err := f.findPruned(ctx, other, view); {
		case err != nil:
			gone = gone && failing >= absentFor
		case otherTip.Number <= view.Head.Number:
		case otherStart.Limit == "":
			gone = false
			if _ = f.round(ctx, other, nil); f.cfg.Journal.View().Head != view.Head { // the next round sees what is left
				return true
			}
		case otherStart.First < start.First:
			node, tip, start = other, otherTip, otherStart
		}
	}
	if !gone || f.begin(ctx, node, tip, start.First) != nil {
		return false
	}
	f.cfg.Log.Warn("no upstream has the blocks after the journal's head any more: starting afresh, which ends all subscriptions",
		"head", view.Head.String(), "from", start.First, "lacks", start.Limit)
	return true
}

// findPruned returns a start with a Limit only if the node has pruned the block
// after our head. Then it lacks older blocks too, and serves newer ones. A block
// that fails alone, or a node that fails on all, may yet recover.
func (f *Follower) findPruned(ctx context.Context, node *fetcher, view *journal.View) (*tip, Start, error) {
	tip, err := node.fetchTip(ctx, nil)
	if err != nil {
		return nil, Start{}, err
	}
	start, lastGone := Start{First: view.Head.Number, Head: tip.Number}, view.Head.Number+minGone
	if number, ok := f.lastWithReceipts(view); ok {
		start.First, lastGone = number, view.Head.Number
	}
	h := newHistory(node, tip)
	err = start.limitTo(ctx, h, false)
	if start.First <= lastGone+1 || start.Limit == Receipts && !h.sawReceipts {
		return tip, Start{}, err
	}
	return tip, start.withMargin(), err
}

// lastWithReceipts returns the number of the journal's last block that has any.
func (f *Follower) lastWithReceipts(view *journal.View) (uint64, bool) {
	ref := view.Head.Ref
	for range lookBack {
		b, err := f.cfg.Journal.RawBlock(ref)
		if err != nil {
			break
		}
		if len(b.Receipts) > 0 {
			return b.Number, true
		}
		ref = b.ParentRef()
	}
	return 0, false
}
