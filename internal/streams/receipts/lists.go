package receipts

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
)

// listFilter is a filter with some more entries, each of which names a list.
type listFilter struct {
	*filter
	entries []streams.Entry
}

func (f *listFilter) Match(r *item, back bool) bool {
	for i := range f.entries {
		if fits(&f.entries[i], r.parsed, back) {
			return true
		}
	}
	return f.filter.Match(r, back)
}

func fits(e *streams.Entry, r *chain.Receipt, back bool) bool {
	has := func(want role, party *streams.Party) bool {
		return eachAddress(r, func(as role, a common.Address) bool { return as == want && party.Is(a, back) })
	}
	if e.Keys == 0 {
		return has(from, &e.Parties[0]) || has(to, &e.Parties[0])
	}
	for as := from; as <= topic; as++ {
		if e.HasKey(int(as)) && !has(as, &e.Parties[as]) {
			return false
		}
	}
	return true
}
