package stream

import (
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams/match"
)

// maxGapReads bounds the whole blocks that are decoded to measure one gap in
// the preimages. A longer gap is reported in pieces. Missing blocks cost next to nothing.
const maxGapReads = 256

// lacks reports whether a block's changes fall short of what filter selects.
func lacks(c *chain.Derived, filter match.Filter) bool {
	return c != nil && (c.Missing() || c.Lacks.Overlaps(chain.Preimages) && match.NeedsPreimages(filter))
}

// gap returns the error for the run of lacking blocks that starts with r's
// move, or errPending if the end of that run isn't known yet.
func (h *Hub) gap(w *Walker, r route) error {
	first, last, what := r.move.block.Number, *r.move, "preimages"
	for m, reads := r.move, 0; m != nil && m.back == last.back && reads < maxGapReads; m = r.move {
		changes, err := h.journal.Derived(m.block)
		if errors.Is(err, journal.ErrNotFound) || err == nil && !lacks(changes, w.Filter) {
			break
		}
		if err != nil {
			return err
		}
		if last = *m; changes.Missing() {
			what = "account changes"
		} else {
			reads++
		}
		if r, err = h.route(w.course(), m.to); err != nil {
			break // that is for after the gap
		}
		if final, _ := w.course().final(r.view); r.move == nil && changes.Missing() && !m.back && m.block.Number < final {
			return errPending
		}
	}
	from, to := min(first, last.block.Number), max(first, last.block.Number)
	blocks := fmt.Sprintf("blocks %d to %d lack their", from, to)
	if from == to {
		blocks = fmt.Sprintf("block %d lacks its", from)
	}
	return api.Errorf(api.CodeGap, "%s %s", blocks, what).WithData(api.ErrorData{
		From:   hexutil.EncodeUint64(from),
		To:     hexutil.EncodeUint64(to),
		Cursor: string(AppendCursor(nil, w.Stream, last.to)),
	})
}
