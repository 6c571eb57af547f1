package stream

import (
	"context"
	"errors"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams/match"
)

// patience is how long a request waits for this server to catch up.
const patience = 5 * time.Second

// Start places a new subscriber. If its walk could not take a first step from
// there, Start returns that trouble instead.
func (h *Hub) Start(ctx context.Context, request match.Request, start match.Start, turns Turns) (*Walker, error) {
	w := &Walker{Request: request}
	if start.Cursor != nil {
		if err := w.Seek(*start.Cursor); err != nil {
			return nil, err
		}
	}
	ready := func(v *journal.View) bool { return !v.Empty && (w.Stream != match.Accounts || v.Source.Name != "") }
	v := h.await(ctx, ready)
	switch {
	case v.Empty:
		return nil, errBehind("this server has no blocks yet")
	case v.Source.Name == chain.SourceOff && w.Stream == match.Accounts:
		return nil, errSourceOff(v)
	case v.Source.Name != "" && !v.Source.Preimages && match.NeedsPreimages(w.Filter):
		return nil, api.Errorf(api.CodeUnsupported, "preKeccak256StorageKey needs preimages, which this server lacks: %s", v.Source.Reason)
	}
	var err error
	if start.Cursor != nil {
		err = h.Reach(ctx, w.Position.Block)
	} else {
		w.Position, err = h.place(w.course(), start.FromBlock)
	}
	if err != nil {
		return nil, err
	}
	w.Marks.Opening = w.Position.AtEnd()
	return w, h.firstStep(ctx, w, turns)
}

// firstStep returns the error, if any, that the walk would meet at once.
func (h *Hub) firstStep(ctx context.Context, w *Walker, turns Turns) error {
	r, err := h.route(w.course(), w.Position)
	if err != nil || r.move == nil || w.Stream != match.Accounts {
		return err
	}
	if err := h.takeTurn(ctx, turns); err != nil {
		return err
	}
	defer h.giveTurn(turns)
	if _, err = h.approach(w, r); errors.Is(err, errPending) || errors.Is(err, errStale) {
		return nil
	}
	return err
}

// place returns the position before from, or after the block that the finality names.
func (h *Hub) place(c course, from *match.BlockName) (chain.Position, error) {
	v := h.journal.Hold()
	defer h.journal.Release()
	if v.Empty {
		return chain.Position{}, errBehind("this server has no blocks yet")
	}
	final, err := c.final(v)
	if err != nil {
		return chain.Position{}, err
	}
	if from == nil {
		return h.endOfCanonical(v, final)
	}
	first := from.Number
	if from.Tag != match.Numbered {
		if first, err = tagged(v, from.Tag); err != nil {
			return chain.Position{}, err
		}
	}
	before := max(first, 1) - 1 // genesis has no items
	if before > max(final, v.Base().Number) {
		return unborn(before), nil
	}
	return h.endOfCanonical(v, before)
}

// Reach gives this server a little time to get a block that another has named.
// It fails only if the server is still behind after that; it is for the walk to
// report a block that is pruned or will never be known.
func (h *Hub) Reach(ctx context.Context, block chain.Ref) error {
	settled := func(v *journal.View) bool {
		_, err := h.journal.Header(block)
		return !errors.Is(err, journal.ErrNotFound) || !v.Empty && block.Number < v.Oldest.Number
	}
	if isUnborn(chain.EndOf(block)) || settled(h.journal.View()) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	high := func(v *journal.View) bool { return !v.Empty && block.Number <= v.Head.Number }
	v := h.await(ctx, func(v *journal.View) bool { return high(v) || settled(v) })
	// At a height that we have, it may be on a branch that we are about to hear of.
	if settled(v) || high(v) && h.caughtUp(ctx) == nil {
		return nil
	}
	return errBehind("this server has yet to reach block %d", block.Number)
}

// await returns the first view that is good, or the last when patience runs out.
func (h *Hub) await(ctx context.Context, good func(*journal.View) bool) *journal.View {
	v := h.journal.View()
	if good(v) {
		return v
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ; !good(v); v = h.journal.View() {
		select {
		case <-v.Changed():
		case <-ctx.Done():
			return v
		}
	}
	return v
}
