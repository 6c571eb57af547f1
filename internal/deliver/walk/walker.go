package walk

import (
	"sort"
	"time"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
)

// Walker is a subscriber: what it wants, and how far it has got. One goroutine uses it at a time.
type Walker struct {
	streams.Request
	Position chain.Position
	Markers  Markers
}

// Target returns where the walker is going.
func (w *Walker) Target() Target { return Target{w.Stream, w.Finality, len(w.Lists) > 0} }

// Take adds to out those of its matches, ascending indexes of d's items,
// that lie ahead of the walker, and so makes d's move. If out fills first, it
// stops just past the last one taken, and reports false.
func (w *Walker) Take(d *Delivery, matches []int32, out *Batch, now time.Time) bool {
	place := chain.BlockStart
	if w.Position.Block == d.block {
		place = w.Position.Place
	}
	taken := sort.Search(len(matches), func(i int) bool { return !place.Taken(d.Items.ID(matches[i])) })
	switch {
	case !d.back && len(matches) > 0 && len(matches)-taken == len(d.All.Indexes) && d.addEverything(out, w.Form):
		matches, w.Markers.Matched = nil, true
	case !d.back:
		matches = matches[taken:]
	case w.Form.Has(streams.IncludeRemoved):
		matches = matches[:taken]
	default:
		matches = nil
	}
	for sent := int32(-1); len(matches) > 0; {
		var indexes []int32
		indexes, matches = d.nextNotification(matches, w.Form)
		if !out.add(d.result(indexes, w.Form)) {
			if sent >= 0 {
				w.Position = d.past(sent)
			}
			return false
		}
		sent, w.Markers.Matched = indexes[0], true
	}
	w.Position, w.Markers.Moved = d.To, true
	if d.Settles && w.MarkerDue(now) {
		return w.mark(out, d.marker(), now)
	}
	return true
}
