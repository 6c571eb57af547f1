package transfers

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain/summary"
)

func (f *filter) MayMatch(b *summary.Block) bool {
	if f.kinds&etherKinds != 0 && f.mayHaveParties(b.HasEtherTransfer) {
		return true
	}
	// Wrapping and unwrapping are transfers with the zero address, which their logs don't name.
	inLogs := func(a common.Address) bool { return a == common.Address{} || b.HasAddress(a) }
	return f.kinds&^etherKinds != 0 && f.mayHaveParties(inLogs) && (f.tokens == nil || slices.ContainsFunc(f.tokens, b.HasAddress))
}

func (f *filter) mayHaveParties(has func(common.Address) bool) bool {
	return !f.namesParties() || slices.ContainsFunc(f.either, has) || slices.ContainsFunc(f.from, has) || slices.ContainsFunc(f.to, has) ||
		slices.ContainsFunc(f.pairs, func(p pair) bool { return has(p.from) && has(p.to) })
}
