package walk

import (
	"cmp"
	"slices"
	"sort"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
)

// beforeTime returns the position before the first block whose timestamp is at least seconds. That is a
// future one until there is such a block, and the finality has reached its parent. v must be held, and not empty.
func (r *Router) beforeTime(v *journal.View, final, seconds uint64) (_ chain.Position, err error) {
	first := v.Head.Number + 1
	if seconds <= v.Head.Time {
		first = v.Oldest.Number + uint64(sort.Search(int(first-v.Oldest.Number), func(i int) bool {
			t, failure := r.timeAt(v, v.Oldest.Number+uint64(i))
			err = cmp.Or(err, failure)
			return t >= seconds
		}))
	}
	if err == nil && first == v.Oldest.Number && first > 1 { // genesis has no items to lose
		err = r.checkOldestIsFirst(v, seconds)
	}
	before := max(first, 1) - 1
	switch {
	case err != nil:
		return chain.Position{}, err
	case first > v.Head.Number || before > max(final, v.Base().Number):
		return chain.FutureAt(before, seconds), nil
	}
	return r.endOfCanonical(v, before)
}

// timeAt returns the median of a block's timestamp and its neighbours'. That is
// its own, unless it is an odd one, which would send a search the wrong way.
func (r *Router) timeAt(v *journal.View, number uint64) (uint64, error) {
	times, err := r.times(max(number, v.Oldest.Number+1)-1, min(number+1, v.Head.Number))
	switch {
	case err != nil:
		return 0, err
	case number == v.Head.Number:
		return v.Head.Time, nil
	case number == v.Oldest.Number:
		return slices.Min(times), nil
	}
	slices.Sort(times)
	return times[1], nil
}

// checkOldestIsFirst fails if a block that is no longer retained may be as late as seconds.
func (r *Router) checkOldestIsFirst(v *journal.View, seconds uint64) error {
	const sample = 8 // enough to tell a chain whose blocks share their seconds
	times, err := r.times(v.Oldest.Number, min(v.Oldest.Number+sample, v.Head.Number))
	if err == nil && (seconds < v.Oldest.Time || len(slices.Compact(times)) < len(times)) {
		return errPruned(v)
	}
	return err
}

func (r *Router) times(first, last uint64) (times []uint64, _ error) {
	for number := first; number <= last; number++ {
		header, err := r.Blocks.Canonical(number)
		if err != nil {
			return nil, err
		}
		times = append(times, header.Time)
	}
	return times, nil
}
