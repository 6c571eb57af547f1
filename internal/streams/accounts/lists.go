package accounts

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
)

// listFilter is a filter with lists among its accounts, or among the keys of its slots.
type listFilter struct {
	*filter
	accountLists, keyLists streams.Lists
}

func (f *listFilter) hasAccount(a common.Address, back bool) bool {
	return f.accounts == nil || f.namesAccount(a) || f.accountLists.Have(a, back)
}

func (f *listFilter) Match(c *chain.Change, back bool) bool {
	inScope := f.hasAccount(c.Address, back)
	if f.matches(c, inScope) {
		return true
	}
	// Lists decide only now which keys are accounts too, and so count in every contract.
	scoped := valueSet(f.values[f.anywhere:])
	return len(f.keyLists)+len(scoped) > 0 && eachAddress(c.Preimages, func(value []byte) bool {
		a := common.Address(value)
		return (f.keyLists.Have(a, back) || scoped.has(value)) && (inScope || f.hasAccount(a, back))
	})
}

// Unneeded spares a list of wallets a stop at a block that lacks only system calls.
func (f *listFilter) Unneeded() chain.Parts {
	if slices.ContainsFunc(chain.SystemContracts, func(a common.Address) bool { return f.hasAccount(a, true) }) {
		return 0
	}
	return chain.SystemCalls
}
