package walk

import (
	"errors"
	"fmt"
	"sync"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams"
)

var (
	// ErrStale says that the block went away after the move was chosen: ask for the route again.
	ErrStale = errors.New("the route is out of date")
	// errPending says that the move must wait for derived data, or for its source to be chosen.
	errPending = errors.New("the block's derived data is pending")
)

// Delivery is a move with its block's items at hand. It is safe for concurrent use.
type Delivery struct {
	Move
	*blockItems
	// Lacks is the parts of the block's derived data whose absence is a gap, for a stream that needs or uses any.
	Lacks chain.Parts

	stream *streams.Stream
	marker func() Result
}

var (
	noItems = new(blockItems)
	// notDerived stands in for the derived data of a server whose source is off.
	notDerived = &chain.Derived{Lacks: chain.AllParts}
)

func emptyDelivery(stream *streams.Stream, m Move) *Delivery {
	return &Delivery{Move: m, blockItems: noItems, stream: stream, marker: sync.OnceValue(func() Result { return marker(stream, m.To) })}
}

// MarkerDelivery returns a delivery that stays at pos, the end of a canonical
// block, and so brings only the markers that are due.
func MarkerDelivery(stream *streams.Stream, pos chain.Position) *Delivery {
	return emptyDelivery(stream, emptyMove(pos))
}

// Read reads the block of a route's move, for walkers with any filter and form.
func (r *Router) Read(stream *streams.Stream, route Route) (*Delivery, error) {
	return r.read(stream, route.View, *route.Move, false)
}

func (r *Router) read(stream *streams.Stream, v *journal.View, m Move, verbatim bool) (_ *Delivery, err error) {
	d := emptyDelivery(stream, m)
	if m.empty {
		return d, nil
	}
	block := streams.Block{Ref: m.block, Journal: r.Blocks, Verbatim: verbatim}
	if stream.Needs|stream.Uses != 0 {
		if block.Derived, err = r.Blocks.Derived(m.block); errors.Is(err, journal.ErrNotFound) && !stream.Waits(v.Source) {
			block.Derived = notDerived
		} else if err != nil {
			return nil, r.explain(err, v, m.block, m.back) // only abandoned blocks are walked before they are ready
		}
		if d.Lacks = gapsOf(block.Derived.Lacks, v); v.Source.Name == "" && d.Lacks != 0 && !block.Derived.Missing() {
			return nil, errPending // whether that is a gap depends on the source, which is about to be chosen
		}
	}
	if d.blockItems, err = r.items(stream, block, m.back); err != nil {
		return nil, r.explain(err, v, m.block, false)
	}
	return d, nil
}

// explain says why a record that v promised could not be read.
func (r *Router) explain(err error, v *journal.View, block chain.Ref, mayBePending bool) error {
	if !errors.Is(err, journal.ErrNotFound) {
		return err
	}
	current := r.Blocks.Hold() // an update that is being made counts as a change
	defer r.Blocks.Release()
	switch {
	case current != v:
		return ErrStale
	case mayBePending:
		return errPending
	default:
		return r.Blocks.Damaged(fmt.Errorf("it has lost a record of block %s", block))
	}
}
