package stream

import (
	"errors"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams/match"
)

// course is what decides a subscriber's way through the tree, whatever its filter.
type course struct {
	stream   match.Stream
	finality match.Finality
}

// final returns the number of the block that the finality names.
func (c course) final(v *journal.View) (uint64, error) {
	n, err := tagged(v, c.finality.Tag)
	return n - min(n, c.finality.Depth), err
}

// target returns the number of the last block that may be sent.
func (c course) target(v *journal.View) (uint64, error) {
	n, err := c.final(v)
	if c.stream == match.Accounts {
		n = min(n, v.Ready)
	}
	return n, err
}

func tagged(v *journal.View, tag match.Tag) (uint64, error) {
	pointer := &v.Head.Ref
	switch tag {
	case match.Safe:
		pointer = v.Safe
	case match.Finalized:
		pointer = v.Finalized
	case match.Earliest:
		pointer = &v.Oldest.Ref
	}
	if pointer == nil {
		return 0, api.Errorf(api.CodeUnsupported, "the upstream reports no %q block; give a number instead", tag)
	}
	return pointer.Number, nil
}

// unborn returns the end of whichever block comes to have that number. It is
// where a subscriber stands who asked to start with a later block than the target.
func unborn(number uint64) chain.Position { return chain.EndOf(chain.Ref{Number: number}) }

func isUnborn(pos chain.Position) bool { return pos.Block.Hash == common.Hash{} }

// route is the next thing to do from a position.
type route struct {
	view *journal.View
	// settled says that the position is the end of a canonical block.
	settled bool
	// move is nil if there is nothing to do until the view changes.
	move *move
}

// move crosses one block, or what is left of it.
type move struct {
	block chain.Ref
	back  bool
	to    chain.Position
	// settles says that to is the end of a canonical block.
	settles bool
	// bare says that no item lies on the way.
	bare bool
}

func forward(block chain.Ref) *move {
	return &move{block: block, to: chain.EndOf(block), settles: true}
}

// route decides the next move of the walk. The view is set even with an error.
func (h *Hub) route(c course, pos chain.Position) (r route, err error) {
	r.view = h.journal.Hold()
	defer h.journal.Release()
	v := r.view
	if c.stream == match.Accounts && v.Source.Name == chain.SourceOff {
		return r, errSourceOff(v)
	}
	if isUnborn(pos) {
		r.move, err = h.birth(v, c, pos.Block.Number)
		return r, err
	}
	canonical, err := h.isCanonical(v, pos)
	if err != nil {
		return r, err
	}
	if !canonical {
		r.move, err = h.retreat(v, pos.Block)
		return r, err
	}
	r.settled = pos.AtEnd()
	target, err := c.target(v)
	switch {
	case err != nil:
		return r, err
	case !pos.AtEnd() && pos.Block.Number <= target:
		r.move = forward(pos.Block)
	case pos.Block.Number < target:
		next, err := h.journal.Canonical(pos.Block.Number + 1)
		if err != nil {
			return r, err
		}
		r.move = forward(next.Ref)
	}
	return r, nil
}

func (h *Hub) isCanonical(v *journal.View, pos chain.Position) (bool, error) {
	if !v.Empty && pos == chain.EndOf(v.Base()) {
		return true, nil
	}
	header, err := h.journal.Canonical(pos.Block.Number)
	if errors.Is(err, journal.ErrNotFound) {
		return false, nil
	}
	return header.Ref == pos.Block, err
}

func (h *Hub) retreat(v *journal.View, block chain.Ref) (*move, error) {
	header, err := h.journal.Header(block)
	if errors.Is(err, journal.ErrNotFound) {
		return nil, errLost(v, block)
	}
	if err != nil {
		return nil, err
	}
	m := &move{block: block, back: true, to: chain.EndOf(header.ParentRef())}
	m.settles, err = h.isCanonical(v, m.to)
	return m, err
}

// birth gives an unborn position its block, but no sooner than the finality
// reaches it, so that the subscriber hears of no re-org before its start.
func (h *Hub) birth(v *journal.View, c course, number uint64) (*move, error) {
	if v.Empty {
		return nil, nil
	}
	final, err := c.final(v)
	if err != nil || final < number {
		return nil, err
	}
	pos, err := h.endOfCanonical(v, number)
	return &move{block: pos.Block, to: pos, settles: true, bare: true}, err
}

// endOfCanonical needs v to be held, and number to be at most its head's.
func (h *Hub) endOfCanonical(v *journal.View, number uint64) (chain.Position, error) {
	if base := v.Base(); number == base.Number {
		return chain.EndOf(base), nil
	} else if number < base.Number {
		return chain.Position{}, errPruned(v)
	}
	header, err := h.journal.Canonical(number)
	return chain.EndOf(header.Ref), err
}

func errLost(v *journal.View, block chain.Ref) *api.Error {
	if !v.Empty && block.Number < v.Oldest.Number {
		return errPruned(v)
	}
	return api.Errorf(api.CodeUnknownBlock, "block %d is unknown here; start again from a final block", block.Number).
		WithData(api.ErrorData{Reason: api.ReasonUnknown})
}

func errBehind(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeUnknownBlock, format+"; try again", args...).WithData(api.ErrorData{Reason: api.ReasonBehind})
}

func errPruned(v *journal.View) *api.Error {
	return api.Errorf(api.CodePruned, "that place is older than block %d, the oldest retained", v.Oldest.Number).
		WithData(api.ErrorData{Oldest: hexutil.EncodeUint64(v.Oldest.Number)})
}

func errSourceOff(v *journal.View) *api.Error {
	return api.Errorf(api.CodeUnsupported, "this server has no account updates: %s", v.Source.Reason)
}
