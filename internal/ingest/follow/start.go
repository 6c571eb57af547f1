package follow

import (
	"context"
	"fmt"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/upstream"
)

const (
	// StartDepth is how far below the head an empty journal starts, if the node
	// allows: as far as mainnet's finalized block, and within the 128 states that geth keeps.
	StartDepth = 96
	// maxStartDepth is how far back a finalized block may take the start. The server isn't ready until it has fetched them all.
	maxStartDepth = 1024
	// A node prunes on while we fetch, so a start keeps clear of the end of its
	// history by one block in marginShare, and at most maxMargin.
	marginShare = 8
	maxMargin   = 16
)

// Limit is what keeps a journal from starting earlier. It is empty if nothing does.
type Limit string

// The limits. The first three are what the node lacks.
const (
	Blocks   Limit = "blocks"
	Receipts Limit = "receipts"
	State    Limit = "state"
	// Fork is the block at which a development node has forked another chain. It would have to ask its provider for all up to there.
	Fork Limit = "fork"
)

// Start says where a journal starts.
type Start struct {
	// First is the first block. It is Head+1 if the node can serve none yet.
	First uint64
	// Wanted is what First would be with no Limit, and Head the node's latest block.
	Wanted, Head uint64
	Limit        Limit
}

// FindStart returns where an empty journal would start on the active node.
// withState says that its blocks' derived data is wanted too.
func FindStart(ctx context.Context, client *upstream.Client, withState bool) (Start, error) {
	node := newFetcher(client, client.Active())
	tip, err := node.fetchTip(ctx, nil)
	if err != nil {
		return Start{}, err
	}
	return findStart(ctx, node, tip, tip.wantedStart(), withState)
}

// wantedStart goes back to the finalized block, so that a subscriber can start there.
func (t *tip) wantedStart() uint64 {
	first := t.Number - min(t.Number, StartDepth)
	if t.finalized != nil && t.finalized.Number+maxStartDepth >= t.Number {
		return min(first, t.finalized.Number)
	}
	return first
}

// findStart lets the state limit the start though older receipts are there: with
// those blocks, one who wants finalized account updates would get an error, and without them only waits.
func findStart(ctx context.Context, node *fetcher, tip *tip, wanted uint64, withState bool) (Start, error) {
	start := Start{First: wanted, Wanted: wanted, Head: tip.Number}
	if node.askForFork(ctx); node.fork != nil && *node.fork >= wanted {
		start.First, start.Limit = min(*node.fork, tip.Number)+1, Fork
	}
	err := start.limitTo(ctx, newHistory(node, tip), withState)
	return start.withMargin(), err
}

// limitTo raises First to where the node has all that is needed.
func (s *Start) limitTo(ctx context.Context, h *history, withState bool) error {
	for _, kind := range []struct {
		limit Limit
		first func(context.Context, uint64) (uint64, error)
	}{{Blocks, h.firstBlock}, {State, h.firstState}, {Receipts, h.firstReceipts}} {
		if s.First > s.Head || kind.limit == State && !withState {
			continue
		}
		first, err := kind.first(ctx, s.First)
		if err != nil {
			return err
		}
		if first > s.First {
			s.First, s.Limit = first, kind.limit
		}
	}
	return nil
}

func (s Start) withMargin() Start {
	if s.Limit != "" && s.Limit != Fork {
		s.First += min((s.Head+1-s.First)/marginShare, maxMargin)
	}
	return s
}

// begin starts the journal at block first, forgetting all that it holds. A journal needs a
// head, so if first is still to come it starts with tip, whose derived data is then missing.
func (f *Follower) begin(ctx context.Context, node *fetcher, tip *tip, first uint64) error {
	update := chain.Update{Reset: !f.cfg.Journal.View().Empty}
	if first > tip.Number {
		first, update.Derived = tip.Number, []chain.BlockDerived{chain.MissingDerived(tip.Ref)}
	}
	if err := node.Verify(ctx); err != nil {
		return err
	}
	f.noteDistance(first, tip.Number)
	run, err := f.fetchRun(ctx, node, first, tip)
	if err != nil {
		return err
	}
	if err := node.link(ctx, run[0]); err != nil {
		return err
	}
	update.Blocks, update.Head = toChainBlocks(run), &run[len(run)-1].Ref
	return f.write(ctx, tip, update)
}

// beginWherePossible starts the journal at block wanted, or as soon after it as the node can serve.
func (f *Follower) beginWherePossible(ctx context.Context, node *fetcher, tip *tip, wanted uint64) error {
	start, err := findStart(ctx, node, tip, wanted, !f.cfg.ReceiptsOnly)
	if err == nil {
		err = f.begin(ctx, node, tip, start.First)
	}
	if err == nil && start.Limit != "" {
		f.cfg.Log.Info("the journal starts where the upstream can serve it", "from", start.First, "instead_of", wanted, "limited_by", start.Limit)
	}
	return err
}

// beginOtherChain gives the journal's chain up for the node's.
func (f *Follower) beginOtherChain(ctx context.Context, node *fetcher, tip *tip) error {
	err := f.beginWherePossible(ctx, node, tip, min(f.cfg.Journal.View().Oldest.Number, tip.wantedStart()))
	if err == nil {
		f.cfg.Log.Warn("the upstream's chain no longer meets the journal's: starting afresh, which ends all subscriptions",
			"from", f.cfg.Journal.View().Oldest.Number, "head", tip.String())
	}
	return err
}

// beginAtStartBlock starts the journal at the block that the operator has named, or says why it can't.
func (f *Follower) beginAtStartBlock(ctx context.Context, node *fetcher, tip *tip) error {
	first := *f.cfg.StartBlock
	err := f.begin(ctx, node, tip, first)
	if err == nil || isOurs(err) {
		return err
	}
	start := Start{First: first, Head: tip.Number}
	if start.limitTo(ctx, newHistory(node, tip), false) != nil || start.Limit == "" || start.First > tip.Number {
		return err
	}
	return fmt.Errorf("upstream %s has no %s before block %d, so it can't serve --start-block %d: give a later one, or a node that keeps more",
		node, start.Limit, start.First, first)
}
