package receipts

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain/summary"
)

func (f *oneTransaction) MayMatch(b *summary.Block) bool { return b.HasHash(common.Hash(*f)) }

func (f *filter) MayMatch(b *summary.Block) bool {
	return slices.ContainsFunc(f.hashes, b.HasHash) ||
		slices.ContainsFunc(f.singles, func(s single) bool { return b.HasAddress(s.address) }) ||
		slices.ContainsFunc(f.combinations, func(c combination) bool { return c.mayMatch(b) })
}

func (c *combination) mayMatch(b *summary.Block) bool {
	for r := from; r <= topic; r++ {
		if c.roles()&r.bit() != 0 && !b.HasAddress(c.address(r)) {
			return false
		}
	}
	return true
}
