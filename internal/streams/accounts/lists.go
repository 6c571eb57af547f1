package accounts

import (
	"slices"
	"sync"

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
	return (len(scoped) > 0 || f.keyOccursIn(c.Preimages, back)) && eachAddress(c.Preimages, func(value []byte) bool {
		a := common.Address(value)
		return (f.keyLists.Have(a, back) || scoped.has(value)) && (inScope || f.hasAccount(a, back))
	})
}

// candidates has room for the addresses in one input.
var candidates = sync.Pool{New: func() any { return new([maxInput]common.Address) }}

// keyOccursIn is the quick way to find that no input has a member of keyLists, as nearly none does.
func (f *listFilter) keyOccursIn(inputs [][]byte, back bool) bool {
	if len(f.keyLists) == 0 {
		return false
	}
	buffer := candidates.Get().(*[maxInput]common.Address)
	defer candidates.Put(buffer)
	for i := range inputs {
		addresses := buffer[:0]
		eachAddress(inputs[i:i+1], func(value []byte) bool {
			addresses = append(addresses, common.Address(value))
			return false
		})
		if slices.ContainsFunc(f.keyLists, func(l *streams.ListRef) bool { return l.HasAny(addresses, back) }) {
			return true
		}
	}
	return false
}

// Unneeded spares a list of wallets a stop at a block that lacks only system calls.
func (f *listFilter) Unneeded() chain.Parts {
	if slices.ContainsFunc(chain.SystemContracts, func(a common.Address) bool { return f.hasAccount(a, true) }) {
		return 0
	}
	return chain.SystemCalls
}
