package walk

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"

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

// Delivery is a move with its block's items at hand. It encodes each
// notification once for all who take it, and is safe for concurrent use.
type Delivery struct {
	Move
	// Items is nil if no item lies on the way.
	Items streams.Items
	// All is the index of every item.
	All []int32
	// Lacks is the parts of the block's derived data whose absence is a gap, for a stream that needs any.
	Lacks chain.Parts

	stream *streams.Stream
	marker func() []byte
	// results holds, by form and then by first index, the notifications that leave out none of their items.
	results [streams.Forms]atomic.Pointer[[]atomic.Pointer[[]byte]]
}

func emptyDelivery(stream *streams.Stream, m Move) *Delivery {
	return &Delivery{Move: m, stream: stream, marker: sync.OnceValue(func() []byte { return marker(stream, m.To) })}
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
	if stream.Needs != 0 {
		if block.Derived, err = r.Blocks.Derived(m.block); err != nil {
			return nil, r.explain(err, v, m.block, m.back) // only abandoned blocks are walked before they are ready
		}
		if d.Lacks = gapsOf(block.Derived, v); v.Source.Name == "" && d.Lacks != 0 && !block.Derived.Missing() {
			return nil, errPending // whether that is a gap depends on the source, which is about to be chosen
		}
	}
	if d.Items, err = stream.Items(block); err != nil {
		return nil, r.explain(err, v, m.block, false)
	}
	d.All = make([]int32, d.Items.Len())
	for i := range d.All {
		d.All[i] = int32(i)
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

// nextNotification splits off the indexes of the items that travel together next.
func (d *Delivery) nextNotification(indexes []int32, form streams.Form) (next, rest []int32) {
	if form.Has(streams.Array) {
		return indexes, nil
	}
	if d.back {
		i := len(indexes) - 1
		for i > 0 && d.Items.Together(indexes[i-1], indexes[i]) {
			i--
		}
		return indexes[i:], indexes[:i]
	}
	i := 1
	for i < len(indexes) && d.Items.Together(indexes[i-1], indexes[i]) {
		i++
	}
	return indexes[:i], indexes[i:]
}

// past returns the position of one who has just been sent an item.
func (d *Delivery) past(index int32) chain.Position {
	return chain.Position{Block: d.block, Place: chain.Place{Item: d.Items.ID(index), After: !d.back}}
}

// result returns the result of the notification that carries those items.
func (d *Delivery) result(indexes []int32, form streams.Form) []byte {
	if !d.isWhole(indexes, form) {
		return d.encode(indexes, form)
	}
	if d.results[form].Load() == nil {
		d.results[form].CompareAndSwap(nil, new(make([]atomic.Pointer[[]byte], len(d.All))))
	}
	// Two who race here both encode, to the same bytes.
	shared := &(*d.results[form].Load())[indexes[0]]
	if result := shared.Load(); result != nil {
		return *result
	}
	result := d.encode(indexes, form)
	shared.Store(&result)
	return result
}

func (d *Delivery) isWhole(indexes []int32, form streams.Form) bool {
	if form.Has(streams.Array) {
		return len(indexes) == len(d.All)
	}
	first, last := indexes[0], indexes[len(indexes)-1]
	return int(last-first) == len(indexes)-1 &&
		(first == 0 || !d.Items.Together(first-1, first)) &&
		(int(last) == len(d.All)-1 || !d.Items.Together(last, last+1))
}

func (d *Delivery) encode(indexes []int32, form streams.Form) []byte {
	var fields []byte
	if form.Has(streams.IncludeRemoved | streams.IncludeCursor) {
		fields = make([]byte, 0, 128)
	}
	if form.Has(streams.IncludeRemoved) {
		fields = strconv.AppendBool(append(fields, `,"removed":`...), d.back)
	}
	if form.Has(streams.IncludeCursor) {
		fields = append(AppendCursor(append(fields, `,"cursor":"`...), d.stream.ID, d.past(indexes[0])), '"')
	}
	return d.Items.Encode(indexes, streams.Notification{Block: d.block, Removed: d.back, Fields: fields})
}
