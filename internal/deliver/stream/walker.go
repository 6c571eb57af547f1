package stream

import (
	"context"
	"errors"
	"sort"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams/match"
)

// Walker is a subscriber: what it wants, and how far it has got. One goroutine uses it at a time.
type Walker struct {
	match.Request
	Position chain.Position
	Marks    Marks
}

// Marks says when a walker's next progress marker is due.
type Marks struct {
	// Last is when the last one was sent, in Unix nanoseconds.
	Last int64
	// Opening says that the first is still to be sent.
	Opening bool
	// Matched and Moved say what has happened since the last.
	Matched, Moved bool
}

func (w *Walker) course() course { return course{w.Stream, w.Finality} }

// Seek puts the walker at a cursor.
func (w *Walker) Seek(cursor string) error {
	stream, pos, err := ParseCursor(cursor)
	switch {
	case err != nil:
		return api.Errorf(api.CodeInvalidParams, "cursor: %v", err)
	case stream != w.Stream:
		return api.Errorf(api.CodeInvalidParams, "cursor: belongs to the %s stream, not to %s", stream, w.Stream)
	case pos != w.Position:
		// A cursor inside a block came from a match, so that block is owed its marker.
		w.Position, w.Marks = pos, Marks{Last: w.Marks.Last, Matched: !pos.AtEnd()}
	}
	return nil
}

// slice is how long one walk may keep its turn while others wait.
const slice = 5 * time.Millisecond

// Advance walks on alone and adds what it finds to out, until out is full or
// its turn is over. If the walker has arrived, Advance returns the view in
// which it has. With an error, out holds all that came before the trouble.
func (h *Hub) Advance(ctx context.Context, w *Walker, turns Turns, out *Batch) (arrived *journal.View, err error) {
	var began time.Time
	for !out.Full && (began.IsZero() || time.Since(began) < slice) {
		r, err := h.route(w.course(), w.Position)
		if err != nil {
			return nil, w.end(out, err)
		}
		if now := time.Now(); w.markerDue(now) && (r.settled || w.Marks.Opening && !isUnborn(w.Position)) {
			w.mark(out, marker(w.Stream, w.Position), now)
			continue
		}
		if r.move == nil {
			return r.view, nil
		}
		if began.IsZero() {
			if err := h.takeTurn(ctx, turns); err != nil {
				return nil, err
			}
			defer h.giveTurn(turns)
			began = time.Now()
			continue // the route may have changed during the wait
		}
		switch x, err := h.approach(w, r); {
		case errors.Is(err, errStale):
		case errors.Is(err, errPending):
			return r.view, nil
		case err != nil:
			return nil, w.end(out, err)
		default:
			w.cross(x, x.all, out, time.Now())
		}
	}
	return nil, nil
}

// takeTurn takes one of the client's turns and then one of the hub's, so that
// a client with many walks has only a few in the common queue.
func (h *Hub) takeTurn(ctx context.Context, client Turns) error {
	if err := client.Take(ctx); err != nil {
		return err
	}
	err := h.turns.Take(ctx)
	if err != nil {
		client.Give()
	}
	return err
}

func (h *Hub) giveTurn(client Turns) {
	h.turns.Give()
	client.Give()
}

// approach prepares r's move for one walker.
func (h *Hub) approach(w *Walker, r route) (*crossing, error) {
	m := *r.move
	m.bare = m.bare || m.back && !w.IncludeRemoved
	x, err := h.newCrossing(r.view, w.Stream, m, w.Filter != nil)
	if err == nil && lacks(x.changes, w.Filter) {
		return nil, h.gap(w, r)
	}
	return x, err
}

// cross takes the matches among candidates, ascending indexes into x's page,
// that lie ahead of the walker. If out fills first, it stops just past the last
// one taken, and reports false.
func (w *Walker) cross(x *crossing, candidates []int32, out *Batch, now time.Time) bool {
	cut := chain.BlockStart
	if w.Position.Block == x.block {
		cut = w.Position.Place
	}
	taken := sort.Search(len(candidates), func(i int) bool { return !cut.Taken(x.page.item(candidates[i])) })
	switch {
	case !x.back:
		candidates = candidates[taken:]
	case w.IncludeRemoved:
		candidates = candidates[:taken]
	default:
		candidates = nil
	}
	for sent := int32(-1); len(candidates) > 0; {
		var atoms []int32
		atoms, candidates = x.nextGroup(candidates, w.Arrays)
		if atoms = x.selected(atoms, w.Filter); len(atoms) == 0 {
			continue
		}
		if !out.add(x.body(atoms, w.Form)) {
			if sent >= 0 {
				w.Position = x.past(sent)
			}
			return false
		}
		sent, w.Marks.Matched = atoms[0], true
	}
	w.Position, w.Marks.Moved = x.to, true
	if x.settles && w.markerDue(now) {
		return w.mark(out, x.marker(), now)
	}
	return true
}

// nextMarker returns when the passing of time will call for a marker.
func (w *Walker) nextMarker() int64 { return w.Marks.Last + int64(w.Progress) }

func (w *Walker) markerDue(now time.Time) bool {
	m := &w.Marks
	return w.WantsProgress && (m.Opening || m.Matched || m.Moved && (w.Progress == 0 || now.UnixNano() >= w.nextMarker()))
}

func (w *Walker) mark(out *Batch, marker []byte, now time.Time) bool {
	if !out.add(marker) {
		return false
	}
	w.Marks = Marks{Last: now.UnixNano()}
	return true
}

// end tells a walker that can't go on how far it got. If that marker doesn't
// fit, it withholds err: the next Advance meets the same trouble.
func (w *Walker) end(out *Batch, err error) error {
	untold := w.Marks.Opening || w.Marks.Moved || w.Marks.Matched
	if w.WantsProgress && untold && w.Position.AtEnd() && !isUnborn(w.Position) &&
		!w.mark(out, marker(w.Stream, w.Position), time.Now()) {
		return nil
	}
	return err
}

// Batch collects the results of notifications, up to a size. It always takes
// one, however large. The bytes are shared, and may not be modified.
type Batch struct {
	MaxItems, MaxBytes int

	Results [][]byte
	// Full says that something was turned away.
	Full  bool
	bytes int
}

func (b *Batch) add(result []byte) bool {
	// One byte more for each is the comma between them in a poll's reply.
	if len(b.Results) > 0 && (len(b.Results) >= b.MaxItems || b.bytes+len(result)+1 > b.MaxBytes) {
		b.Full = true
		return false
	}
	b.Results = append(b.Results, result)
	b.bytes += len(result) + 1
	return true
}

func (b *Batch) reset() {
	clear(b.Results)
	b.Results, b.Full, b.bytes = b.Results[:0], false, 0
}
