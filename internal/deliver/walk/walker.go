package walk

import (
	"sort"
	"time"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams"
)

// Walker is a subscriber: what it wants, and how far it has got. One goroutine uses it at a time.
type Walker struct {
	streams.Request
	Position chain.Position
	Markers  Markers
}

// Target returns where the walker is going.
func (w *Walker) Target() Target { return Target{w.Stream, w.Finality, w.ToBlock, len(w.Lists) > 0} }

// Take adds to out those of its matches, ascending indexes of d's items,
// that lie ahead of the walker, and so makes d's move. If out fills first, or has no room
// for the marker that is then due, it stops just past the last one taken, and reports false.
func (w *Walker) Take(d *Delivery, matches []int32, out *Batch, now time.Time) bool {
	place := chain.BlockStart
	if w.Position.Block == d.block {
		place = w.Position.Place
	}
	taken := sort.Search(len(matches), func(i int) bool { return !place.Taken(d.Items.ID(matches[i])) })
	switch {
	case !d.back && len(matches) > 0 && len(matches)-taken == len(d.All.Indexes) && d.addEverything(out, w.Form):
		w.Position, w.Markers.Matched, matches = d.past(matches[len(matches)-1]), true, nil
	case !d.back:
		matches = matches[taken:]
	case w.Form.Has(streams.IncludeRemoved):
		matches = matches[:taken]
	default:
		matches = nil
	}
	for len(matches) > 0 {
		var indexes []int32
		if indexes, matches = d.nextNotification(matches, w.Form); !out.add(d.result(indexes, w.Form)) {
			return false
		}
		w.Position, w.Markers.Matched = d.past(indexes[0]), true
	}
	moved := w.Markers.Moved
	if w.Markers.Moved = true; d.Settles && w.MarkerDue(now) && !w.mark(out, d.marker(), now) {
		w.Markers.Moved = moved
		return false
	}
	w.Position = d.To
	return true
}

// Cursor names the walker's position.
func (w *Walker) Cursor() string { return string(AppendCursor(nil, w.Stream.ID, w.Position)) }

// Searched returns the number of the last block that a position has all of. For a future one, that is no higher than v's head.
func Searched(pos chain.Position, v *journal.View) uint64 {
	switch {
	case pos.IsFuture():
		return min(pos.Block.Number, v.Head.Number)
	case pos.AtEnd():
		return pos.Block.Number
	}
	return pos.Block.Number - 1
}
