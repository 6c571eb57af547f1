package follow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/upstream"
)

// readyWithin is how many blocks may be on their way while Ready still says yes.
const readyWithin = 8

// errOtherChain means that the node's chain has no block in common with the journal.
var errOtherChain = errors.New("the upstream's chain does not meet the journal's")

// round brings the journal to one node's head.
func (f *Follower) round(ctx context.Context, node *fetcher, hint *chain.Ref) error {
	if view := f.cfg.Journal.View(); hint != nil && !view.Empty && hint.Number > view.Head.Number+1 {
		hint = nil // its receipts would be held while the blocks before it are fetched
	}
	tip, err := node.fetchTip(ctx, hint)
	if err != nil {
		node.stall = stall{}
		return err
	}
	if !tip.asked && len(tip.txs) > 0 { // a poll has found it
		f.offer(tip.Ref)
	}
	f.cfg.Metrics.UpstreamHead.Set(float64(tip.Number))
	view := f.cfg.Journal.View()
	// A development node may have been started again, as a fork of a later block.
	if !node.askedForFork || f.isDev(node) && tip.Hash != view.Head.Hash && tip.Parent != view.Head.Hash {
		node.askForFork(ctx)
	}
	f.polling.onDemand = f.isDev(node)
	canonical, err := f.isCanonical(tip.Ref)
	switch named := f.cfg.StartBlock; {
	case err != nil:
		return err
	case view.Empty && named != nil && *named > tip.Number:
		f.setReady(fmt.Errorf("waiting for the start block %d: the upstream is at %d", *named, tip.Number))
		return nil
	case view.Empty && named != nil:
		err = f.beginAtStartBlock(ctx, node, tip)
	case view.Empty:
		err = f.beginWherePossible(ctx, node, tip, tip.wantedStart())
	case named == nil && node.fork != nil && *node.fork > view.Head.Number:
		err = f.beginOtherChain(ctx, node, tip)
	case canonical: // our head, or a lagging node's
		err = f.write(ctx, tip, chain.Update{})
	case tip.Number <= view.Head.Number && !f.isReorg(node, view, tip.block):
		f.setReady(fmt.Errorf("upstream %s is behind, at block %s, which is not on the journal's chain", node, tip.Ref))
		return nil
	default:
		err = f.advance(ctx, node, tip)
	}
	for err == nil && f.cfg.Journal.View().Head.Number < tip.Number {
		err = f.advance(ctx, node, tip)
	}
	if head := f.cfg.Journal.View().Head; head.Ref == tip.Ref || head != view.Head {
		f.lastAtHead = node.Node
	}
	if err != nil {
		return err
	}
	f.progress.done(tip.Number)
	f.setReady(nil)
	return nil
}

// isReorg reports whether a latest block that is no higher than our head, and
// not on our chain, is a re-org. It may instead come from a node that is behind.
func (f *Follower) isReorg(node *fetcher, view *journal.View, tip *block) bool {
	// Only a node that has been at our head can have left it. Any other may be
	// on a branch that lost, and must first pass our head.
	if f.cfg.Upstream.Len() > 1 && f.lastAtHead != node.Node {
		return false
	}
	// Below the journal there are no hashes to compare. A node that is syncing
	// has older blocks than ours; a development node that was restarted may too.
	return tip.Number >= view.Base().Number || f.isDev(node) || f.isNewer(view, tip.Header)
}

// isNewer reports whether h was made after most of the journal's first three blocks. So no one odd timestamp decides.
func (f *Follower) isNewer(view *journal.View, h chain.Header) bool {
	count, older := min(view.Head.Number-view.Oldest.Number+1, 3), uint64(0)
	for i := range count {
		if ours, err := f.cfg.Journal.Canonical(view.Oldest.Number + i); err == nil && ours.Time < h.Time {
			older++
		}
	}
	return 2*older > count && h.Time < uint64(time.Now().Unix())+maxSeconds
}

// isDev goes by the node too, since a fork has the ID of the chain that it forks.
func (f *Follower) isDev(node *fetcher) bool {
	return node.fork != nil || upstream.IsDevChain(f.cfg.Upstream.ChainID())
}

// advance moves the head once: to tip, or as far towards it as one fetch goes.
func (f *Follower) advance(ctx context.Context, node *fetcher, tip *tip) error {
	view := f.cfg.Journal.View()
	branch := []*block{tip.block}
	if tip.Number > view.Head.Number+1 {
		f.noteDistance(view.Head.Number+1, tip.Number)
		var err error
		if branch, err = f.fetchRun(ctx, node, view.Head.Number+1, tip); err != nil {
			return err
		}
	}
	head := branch[len(branch)-1].Ref
	branch, fork, err := f.walkBack(ctx, node, view, branch)
	if errors.Is(err, errOtherChain) {
		return f.beginOtherChain(ctx, node, tip)
	}
	if err != nil {
		return err
	}
	if fork != view.Head.Ref {
		if err := node.Verify(ctx); err != nil {
			return err
		}
	}
	// A branch too large for memory is stored in parts, and the head moves with the last.
	for {
		whole, err := node.fill(ctx, branch, f.blockBytes)
		if err != nil {
			return err
		}
		update := chain.Update{Blocks: toChainBlocks(branch[:whole])}
		clear(branch[:whole])
		if branch = branch[whole:]; len(branch) == 0 {
			update.Head = &head
		}
		if err := f.write(ctx, tip, update); err != nil {
			return err
		}
		if update.Head != nil {
			break
		}
	}
	if fork != view.Head.Ref {
		f.cfg.Log.Info("re-org", "abandoned", view.Head.Number-fork.Number, "fork", fork.String(),
			"from", view.Head.String(), "to", head.String())
	}
	return nil
}

// walkBack extends branch downwards until it meets the canonical chain. It
// returns the blocks that the journal lacks, and where they meet.
func (f *Follower) walkBack(ctx context.Context, node *fetcher, view *journal.View, branch []*block) (_ []*block, fork chain.Ref, err error) {
	if err := node.link(ctx, branch[0]); err != nil {
		return nil, fork, err
	}
	var (
		below []*block
		known *block
	)
	for h := branch[0].Header; ; {
		if h.Number <= view.Base().Number {
			return nil, fork, errOtherChain
		}
		fork = h.ParentRef()
		if canonical, err := f.isCanonical(fork); err != nil {
			return nil, fork, err
		} else if canonical {
			break
		}
		if h, err = f.cfg.Journal.Header(fork); errors.Is(err, journal.ErrNotFound) {
			b, err := node.parent(ctx, fork, known)
			if err != nil {
				return nil, fork, err
			}
			below, h, known = append(below, b), b.Header, b.below
		} else if err != nil {
			return nil, fork, journalError{err}
		}
	}
	slices.Reverse(below)
	return slices.DeleteFunc(append(below, branch...), func(b *block) bool { return f.has(b.Ref) }), fork, nil
}

func (f *Follower) isCanonical(ref chain.Ref) (bool, error) {
	canonical, err := f.cfg.Journal.IsCanonical(ref)
	if err != nil {
		return false, journalError{err}
	}
	return canonical, nil
}

// has takes a block that can't be read for one that is absent, which only costs fetching it again.
func (f *Follower) has(ref chain.Ref) bool {
	has, _ := f.cfg.Journal.Has(ref)
	return has
}

// write adds the safe and finalized blocks to u, and applies it unless it says nothing new.
func (f *Follower) write(ctx context.Context, tip *tip, u chain.Update) error {
	view := f.cfg.Journal.View()
	switch {
	case u.Head != nil:
		u.Safe, u.Finalized = atMost(tip.safe, *u.Head), atMost(tip.finalized, *u.Head)
		if !u.Reset && len(u.Blocks) > 0 && u.Blocks[0].ParentRef() == view.Head.Ref {
			u.Safe, u.Finalized = beyond(u.Safe, view.Safe), beyond(u.Finalized, view.Finalized)
		}
	case len(u.Blocks) == 0:
		u.Safe, u.Finalized = beyond(tip.safe, view.Safe), beyond(tip.finalized, view.Finalized)
		if u.Safe == nil && u.Finalized == nil {
			return nil
		}
	}
	ancestors, err := f.recent.ancestors(f.cfg.Journal, u)
	if err != nil {
		return journalError{err}
	}
	dropRepeats(ancestors, u.Blocks)
	for _, b := range u.Blocks {
		if b.Skipped() {
			u.Derived = append(u.Derived, chain.BlockDerived{Block: b.Ref, Derived: &chain.Derived{}})
		}
	}
	if err := f.cfg.Write(ctx, u); err != nil {
		return journalError{fmt.Errorf("writing to the journal: %w", err)}
	}
	f.setBusy(time.Now())
	for _, b := range u.Blocks {
		f.polling.noteBlock(b.Header)
		f.recent.add(b)
	}
	return nil
}

// atMost lowers a pointer that is ahead of a catch-up to head, which is its ancestor.
func atMost(pointer *chain.Ref, head chain.Ref) *chain.Ref {
	if pointer != nil && pointer.Number > head.Number {
		return &head
	}
	return pointer
}

// beyond returns pointer only if it moves forwards: a node that lags must not take finality back.
func beyond(pointer, current *chain.Ref) *chain.Ref {
	if pointer != nil && current != nil && pointer.Number <= current.Number {
		return nil
	}
	return pointer
}

// noteDistance tells Ready and the log about a catch-up that has blocks next to last to go.
func (f *Follower) noteDistance(next, last uint64) {
	if last-next >= readyWithin {
		f.setReady(fmt.Errorf("catching up: %d blocks behind the upstream's head %d", last-next+1, last))
	}
	f.progress.at(time.Now(), next, last)
}
