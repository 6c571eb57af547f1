package accounts

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
)

// fact is one thing that can be true of a change. Unless scoped is set, it is of any account.
type fact struct {
	kind    factKind
	field   chain.Field
	scoped  bool
	account common.Address
	slot    common.Hash
}

type factKind uint8

const (
	byField factKind = iota
	bySlot
	byDestruction
)

func (f fact) key() streams.Key { return streams.KeyOf(f) }

// in narrows a fact to one account.
func (f fact) in(account common.Address) fact {
	f.scoped, f.account = true, account
	return f
}

// fieldFact lumps nonce, balance and code together within one account, which
// costs a wallet one key instead of three.
func fieldFact(field chain.Field, scoped bool) fact {
	if scoped && field != chain.Storage {
		field = chain.Nonce
	}
	return fact{kind: byField, field: field}
}

func (f *filter) Keys(yield func(streams.Key)) {
	inScope := func(x fact) {
		if f.accounts == nil {
			yield(x.key())
		}
		for _, a := range f.accounts {
			yield(x.in(a).key())
		}
	}
	for field := chain.Nonce; field <= chain.Storage; field++ {
		if f.fields.has(field) {
			inScope(fieldFact(field, f.accounts != nil))
		}
	}
	if f.followsStorage() {
		inScope(fact{kind: byDestruction})
	}
	for _, s := range f.slots {
		// A key for each pair is exact, but two long lists have too many pairs.
		if x := (fact{kind: bySlot, slot: s}); len(f.slots) == 1 || len(f.accounts) == 1 {
			inScope(x)
		} else {
			yield(x.key())
		}
	}
	for _, value := range f.values {
		yield(streams.KeyOfBytes(value))
	}
}

func (definition) Keys(c *chain.Change, yield func(streams.Key)) {
	scopedOrNot := func(x fact) {
		yield(x.key())
		yield(x.in(c.Address).key())
	}
	yield(fieldFact(c.Field, false).key())
	yield(fieldFact(c.Field, true).in(c.Address).key())
	if c.Destroyed {
		scopedOrNot(fact{kind: byDestruction})
	}
	if c.Field == chain.Storage {
		scopedOrNot(fact{kind: bySlot, slot: c.Slot})
		eachValue(c.Preimages, func(value []byte) bool {
			yield(streams.KeyOfBytes(value))
			return false
		})
	}
}
