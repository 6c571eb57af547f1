package accounts

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/summary"
)

func (f *filter) MayMatch(b *summary.Block) bool {
	changed := func(field chain.Field) bool {
		return f.accounts == nil || slices.ContainsFunc(f.accounts, func(a common.Address) bool { return b.HasChange(a, field) })
	}
	inPreimage := func(value []byte) bool {
		if len(value) == common.AddressLength {
			return b.HasInPreimage(common.Address(value))
		}
		return b.HasAlignedInPreimage(value)
	}
	for field := chain.Nonce; field <= chain.Storage; field++ {
		if f.fields.has(field) && changed(field) {
			return true
		}
	}
	anywhere, scoped := f.values[:f.anywhere], f.values[f.anywhere:]
	return slices.ContainsFunc(anywhere, inPreimage) ||
		len(f.slots) > 0 && (b.HasDestruction() || slices.ContainsFunc(f.slots, b.HasSlot)) && changed(chain.Storage) ||
		slices.ContainsFunc(scoped, inPreimage) && changed(chain.Storage)
}
