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
	// Matched and Moved say what has happened since the last.
	Matched, Moved bool
}

// NextMarker returns when the passing of time will call for a marker, in Unix nanoseconds.
func (w *Walker) NextMarker() int64 { return w.Markers.Last + int64(w.Progress) }

// MarkerDue reports whether the walker is to get a marker at the next end of a canonical block.
func (w *Walker) MarkerDue(now time.Time) bool {
	m := &w.Markers
	return w.WantsProgress && (m.Opening || m.Matched || m.Moved && (w.Progress == 0 || now.UnixNano() >= w.NextMarker()))
}

func (w *Walker) mark(out *Batch, marker []byte, now time.Time) bool {
	if !out.add(marker) {
		return false
	}
	w.Markers = Markers{Last: now.UnixNano()}
	return true
}

// markEnd tells a walker that can't go on how far it got.
func (w *Walker) markEnd(out *Batch) {
	untold := w.Markers.Opening || w.Markers.Moved || w.Markers.Matched
	if w.WantsProgress && untold && w.Position.AtEnd() && !w.Position.IsFuture() {
		w.mark(out, marker(w.Stream, w.Position), time.Now())
	}
}

func marker(stream *streams.Stream, pos chain.Position) []byte {
	b := streams.AppendUint(make([]byte, 0, 224), `{"progress":{"blockNumber":`, pos.Block.Number)
	b = streams.AppendData(b, `,"blockHash":`, pos.Block.Hash[:])
	return append(AppendCursor(append(b, `},"cursor":"`...), stream.ID, pos), `"}`...)
}
