package walk

import (
	"errors"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
)

// A walk passes over the heights that a chain has skipped, and stops only at blocks. The one exception
// is the journal's base, below which there is nothing to stop at. Both functions need the view to be held.

// blockAfter returns the move to the first canonical block above number, or nil if there is none up to last.
func (r *Router) blockAfter(number, last uint64) (*Move, error) {
	for n := number + 1; n <= last; n++ {
		next, err := r.Blocks.Canonical(n)
		if err != nil {
			return nil, err
		}
		if !next.Skipped() {
			return forward(next.Ref), nil
		}
	}
	return nil, nil
}

// endAt returns the end of the last block at or below ref, on its branch.
func (r *Router) endAt(ref chain.Ref) (chain.Position, error) {
	for {
		header, err := r.Blocks.Header(ref)
		if errors.Is(err, journal.ErrNotFound) {
			return chain.EndOf(ref), nil
		}
		if err != nil || !header.Skipped() {
			return chain.EndOf(ref), err
		}
		ref = header.ParentRef()
	}
}
