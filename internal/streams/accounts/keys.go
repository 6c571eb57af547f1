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
	if f.followsStorage() && !f.fields.has(chain.Storage) {
		inScope(fact{kind: byDestruction})
	}
	// A key for each pair with an account is exact, but two long lists have too many pairs.
	pairs := func(list int) bool { return list == 1 || len(f.accounts) == 1 }
	for _, s := range f.slots {
		if x := (fact{kind: bySlot, slot: s}); pairs(len(f.slots)) {
			inScope(x)
		} else {
			yield(x.key())
		}
	}
	for i, value := range f.values {
		// An input has too many addresses for each to have two keys.
		if key := streams.KeyOfBytes(value); i < int(f.anywhere) || len(value) == common.AddressLength || !pairs(len(f.values)) {
			yield(key)
		} else {
			for _, a := range f.accounts {
				yield(key ^ streams.KeyOf(a))
			}
		}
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
		scopedOrNot(fact{kind: byField, field: chain.Storage})
	}
	if c.Field != chain.Storage {
		return
	}
	scopedOrNot(fact{kind: bySlot, slot: c.Slot})
	account := streams.KeyOf(c.Address)
	eachWord(c.Preimages, func(value []byte) bool {
		key := streams.KeyOfBytes(value)
		yield(key)
		yield(key ^ account)
		return false
	})
	eachAddress(c.Preimages, func(value []byte) bool {
		yield(streams.KeyOfBytes(value))
		return false
	})
}
