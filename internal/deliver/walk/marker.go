package walk

import (
	"time"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
)

// Markers says when a walker's next progress marker is due.
type Markers struct {
	// Last is when the last one was sent, in Unix nanoseconds.
	Last int64
	// Opening says that the first is still to be sent.
	Opening bool
	// CatchingUp says that the walker has yet to arrive for the first time, which calls for one.
	CatchingUp bool
	// Matched and Moved say what has happened since the last.
	Matched, Moved bool
}

// MarkerDue reports whether the walker is to get a marker at the next end of a canonical block.
func (w *Walker) MarkerDue(now time.Time) bool {
	m := &w.Markers
	return w.WantsProgress && (m.Opening || m.Matched || m.Moved && (w.Progress == 0 || now.UnixNano() >= m.Last+int64(w.Progress)))
}

func (w *Walker) mark(out *Batch, marker Result, now time.Time) bool {
	if !out.add(marker) {
		return false
	}
	w.Markers = Markers{Last: now.UnixNano(), CatchingUp: w.Markers.CatchingUp}
	return true
}

// markArrival tells a walker that has arrived at the end of a canonical block, if this is the first time, that it has caught up.
func (w *Walker) markArrival(out *Batch) bool {
	if w.Markers.CatchingUp && w.Markers.Moved && !w.mark(out, marker(w.Stream, w.Position), time.Now()) {
		return false
	}
	w.Markers.CatchingUp = false
	return true
}

// markEnd tells a walker that can't go on, or is out of time, how far it got.
func (w *Walker) markEnd(out *Batch) {
	untold := w.Markers.Opening || w.Markers.Moved || w.Markers.Matched
	if w.WantsProgress && untold && w.Position.AtEnd() && !w.Position.IsFuture() {
		w.mark(out, marker(w.Stream, w.Position), time.Now())
	}
}

func marker(stream *streams.Stream, pos chain.Position) Result {
	b := streams.AppendUint(make([]byte, 0, 224), `{"progress":{"blockNumber":`, pos.Block.Number)
	b = streams.AppendData(b, `,"blockHash":`, pos.Block.Hash[:])
	return Result{Body: append(AppendCursor(append(b, `},"cursor":"`...), stream.ID, pos), `"}`...)}
}

// MarkerAt returns the marker for where a walker stands, if it takes markers and that is the end of a canonical block.
func (r *Router) MarkerAt(w *Walker) (_ Result, ok bool) {
	if !w.WantsProgress {
		return Result{}, false
	}
	route, _ := r.Route(w.Target(), w.Position) // an error is for its next move
	return marker(w.Stream, w.Position), route.settled
}
