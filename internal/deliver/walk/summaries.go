package walk

import (
	"github.com/ethpush/ethpush/internal/chain/summary"
	"github.com/ethpush/ethpush/internal/streams"
)

// maxPassed bounds the bytes of summaries that one move reads, each of which may be worth a probe. So a
// walk keeps to its turns, and its markers come on time.
const maxPassed = 256 << 10

// passOver returns one move over the blocks, from that of the route's move on, whose summaries show that they have
// neither a match for w nor a gap. It returns nil if the first must be read, as an abandoned one always is.
func (r *Router) passOver(w *Walker, route Route) (*Move, error) {
	filter, selective := w.Filter.(streams.Selective)
	v, first := route.View, route.Move.block.Number
	// What is a gap depends on the source, so that must have been chosen.
	if !selective || len(w.Lists) > 0 || route.Move.back || route.Move.empty || w.Stream.Waits(v.Source) && v.Source.Name == "" {
		return nil, nil
	}
	last, err := w.Target().last(v)
	if err != nil {
		return nil, err
	}
	if w.WantsProgress && (w.Progress == 0 || w.Markers.Matched) { // this block is due a marker
		last = first
	}
	budget := maxPassed
	stop, err := r.Blocks.PassOver(first, last+1, func(s *summary.Block) bool {
		spent := budget < 0
		budget -= s.Cost()
		return spent || w.NeedsAny(gapsOf(s.Lacks, v)) || filter.MayMatch(s)
	})
	if err != nil || stop == first {
		return nil, err
	}
	current := r.Blocks.Hold()
	defer r.Blocks.Release()
	if current != v { // the summaries may have been another chain's
		return nil, nil
	}
	to, err := r.endOfCanonical(v, stop-1)
	return new(emptyMove(to)), err
}
