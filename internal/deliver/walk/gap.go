package walk

import (
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
)

// maxGapReads bounds the whole records that are decoded to measure one gap. A
// longer gap is reported in pieces. Blocks whose data is missing cost next to nothing.
const maxGapReads = 256

// gapsOf returns what a block lacks that a subscriber must be told of. A source
// that never provides system calls and rewards says so in the status instead.
func gapsOf(lacks chain.Parts, v *journal.View) chain.Parts {
	return lacks &^ (v.Source.Lacks() & chain.SystemParts)
}

// gap returns the error for the run of blocks, from route's move on, that lack
// what w needs; or errPending if the end of that run isn't known yet.
func (r *Router) gap(w *Walker, route Route) error {
	if err := w.Stream.CheckSource(route.View.Source, w.Needs&w.Stream.Uses); err != nil { // it has changed since the start
		return err
	}
	first, last := *route.Move, *route.Move
	var lacks chain.Parts
	for m, reads := route.Move, 0; m != nil && m.back == first.back && reads < maxGapReads; m = route.Move {
		derived, err := r.Blocks.Derived(m.block)
		if errors.Is(err, journal.ErrNotFound) || err == nil && !gapsOf(derived.Lacks, route.View).Overlaps(w.Needs) {
			break
		}
		if err != nil {
			return err
		}
		if last, lacks = *m, lacks|gapsOf(derived.Lacks, route.View)&w.Needs; !derived.Missing() {
			reads++
		}
		if route, err = r.Route(w.Target(), m.To); err != nil {
			break // that is for after the gap
		}
		if final, _ := w.Target().final(route.View); route.Move == nil && derived.Missing() && !m.back && m.block.Number < final {
			return errPending
		}
	}
	if lacks == 0 { // the block has been given its data, or another try, meanwhile
		return ErrStale
	}
	from, to := min(first.block.Number, last.block.Number), max(first.block.Number, last.block.Number)
	blocks := fmt.Sprintf("blocks %d to %d lack their", from, to)
	if from == to {
		blocks = fmt.Sprintf("block %d lacks its", from)
	}
	return api.Errorf(api.CodeGap, "%s %s", blocks, lacks.Name()).WithData(api.ErrorData{
		From:   hexutil.EncodeUint64(from),
		To:     hexutil.EncodeUint64(to),
		Cursor: string(AppendCursor(nil, w.Stream.ID, last.To)),
	})
}
