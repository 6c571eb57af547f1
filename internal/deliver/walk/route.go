package walk

import (
	"errors"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams"
)

// Target is what decides a subscriber's way through the tree, whatever its filter.
type Target struct {
	Stream   *streams.Stream
	Finality streams.Finality
	// ToBlock may be nil.
	ToBlock *streams.BlockName
	// NamesLists says that each move must wait for the edits that came before its block.
	NamesLists bool
}

// final returns the number of the block that the finality names.
func (t Target) final(v *journal.View) (uint64, error) {
	n, err := tagged(v, t.Finality.Tag)
	return n - min(n, t.Finality.Depth), err
}

// last returns the number of the last block that may be sent.
func (t Target) last(v *journal.View) (uint64, error) {
	n, err := t.final(v)
	if t.Stream.Waits(v.Source) {
		n = min(n, v.Ready)
	}
	if t.ToBlock == nil || err != nil {
		return n, err
	}
	to, err := named(v, *t.ToBlock)
	return min(n, to), err
}

func named(v *journal.View, block streams.BlockName) (uint64, error) {
	if block.Tag == streams.Numbered {
		return block.Number, nil
	}
	return tagged(v, block.Tag)
}

func tagged(v *journal.View, tag streams.Tag) (uint64, error) {
	pointer := &v.Head.Ref
	switch tag {
	case streams.Safe:
		pointer = v.Safe
	case streams.Finalized:
		pointer = v.Finalized
	case streams.Earliest:
		pointer = &v.Oldest.Ref
	}
	if pointer == nil {
		return 0, api.Errorf(api.CodeUnsupported, "the upstream reports no %q block; give a number instead", tag)
	}
	return pointer.Number, nil
}

// Route is the next thing to do from a position.
type Route struct {
	View *journal.View
	// Move is nil if there is nothing to do until the view changes.
	Move *Move
	// settled says that the position is the end of a canonical block.
	settled bool
}

// Move passes one block, or what is left of it.
type Move struct {
	To chain.Position
	// Settles says that To is the end of a canonical block.
	Settles bool

	block chain.Ref
	back  bool
	// empty says that no item lies on the way.
	empty bool
}

func forward(block chain.Ref) *Move {
	return &Move{block: block, To: chain.EndOf(block), Settles: true}
}

func emptyMove(to chain.Position) Move {
	return Move{block: to.Block, To: to, Settles: true, empty: true}
}

// Route decides the next move of a walk. The view is set even with an error.
func (r *Router) Route(t Target, pos chain.Position) (route Route, err error) {
	v := r.Blocks.Hold()
	defer r.Blocks.Release()
	route.View = v
	if err := t.Stream.CheckSource(v.Source, t.Stream.Needs); err != nil {
		return route, err
	}
	if pos.IsFuture() {
		route.Move, err = r.resolveFuture(v, t, pos)
		return route, err
	}
	canonical, err := r.Blocks.IsCanonical(pos.Block)
	if err != nil {
		return route, err
	}
	if !canonical {
		route.Move, err = r.backward(v, pos.Block)
		return route, err
	}
	if route.settled = pos.AtEnd(); !route.settled && pos.Block.Number < v.Oldest.Number {
		return route, errPruned(v) // of the oldest block's parent only the end is left
	}
	last, err := t.last(v)
	switch {
	case err != nil:
		return route, err
	case !pos.AtEnd() && pos.Block.Number <= last:
		route.Move = forward(pos.Block)
	case pos.Block.Number < last:
		route.Move, err = r.blockAfter(pos.Block.Number, last)
	}
	return route, err
}

func (r *Router) backward(v *journal.View, block chain.Ref) (*Move, error) {
	header, err := r.Blocks.Header(block)
	if errors.Is(err, journal.ErrNotFound) {
		return nil, errLost(v, block)
	}
	if err != nil {
		return nil, err
	}
	m := &Move{block: block, back: true}
	if m.To, err = r.endAt(header.ParentRef()); err != nil {
		return nil, err
	}
	m.Settles, err = r.Blocks.IsCanonical(m.To.Block)
	return m, err
}

// resolveFuture gives a future position its block, but no sooner than the finality
// reaches it, so that the subscriber hears of no re-org before its start.
func (r *Router) resolveFuture(v *journal.View, t Target, pos chain.Position) (*Move, error) {
	if v.Empty {
		return nil, nil
	}
	final, err := t.final(v)
	switch {
	case err != nil:
	case pos.FutureTime() != 0:
		pos, err = r.beforeTime(v, final, pos.FutureTime())
	case final >= pos.Block.Number:
		pos, err = r.endOfCanonical(v, pos.Block.Number)
	}
	if err != nil || pos.IsFuture() {
		return nil, err
	}
	return new(emptyMove(pos)), nil
}

// Destination returns the position at which a walk to t ends for now, and the
// view in which it does. It is a future position if there is none.
func (r *Router) Destination(t Target) (chain.Position, *journal.View) {
	v := r.Blocks.Hold()
	defer r.Blocks.Release()
	if last, err := t.last(v); err == nil && !v.Empty {
		if pos, err := r.endOfCanonical(v, max(last, v.Base().Number)); err == nil {
			return pos, v
		}
	}
	return chain.Future(0), v
}

// endOfCanonical needs v to be held, and number to be at most its head's.
func (r *Router) endOfCanonical(v *journal.View, number uint64) (chain.Position, error) {
	if base := v.Base(); number == base.Number {
		return chain.EndOf(base), nil
	} else if number < base.Number {
		return chain.Position{}, errPruned(v)
	}
	header, err := r.Blocks.Canonical(number)
	if err == nil && header.Skipped() {
		return r.endAt(header.ParentRef())
	}
	return chain.EndOf(header.Ref), err
}
