package receipts

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
)

// oneTransaction is the commonest filter, a wallet's wait for its transaction,
// in less than half the memory of the general one.
type oneTransaction common.Hash

func (f *oneTransaction) Match(r *item, _ bool) bool { return r.parsed.TxHash == common.Hash(*f) }

func (f *oneTransaction) Keys(yield func(streams.Key)) { yield(streams.KeyOf(common.Hash(*f))) }

// filter selects by address and by transaction hash. Each slice is sorted.
type filter struct {
	singles      []single
	combinations []combination
	hashes       []common.Hash
}

// role is where an address occurs in a receipt.
type role uint8

const (
	from role = iota
	to
	topic
)

func (r role) bit() uint8 { return 1 << r }

// single is an entry of one address, which may have any of the roles. Long lists are of these, so it is small.
type single struct {
	address common.Address
	roles   uint8
}

func compareSingles(a, b single) int {
	return cmp.Or(bytes.Compare(a.address[:], b.address[:]), cmp.Compare(a.roles, b.roles))
}

// combination is an entry of several addresses, which must all have their roles: which
// roles those are, then an address for each, zero if absent. Being bytes, it sorts cheaply.
type combination [1 + 3*common.AddressLength]byte

func compareCombinations(a, b combination) int { return bytes.Compare(a[:], b[:]) }

func (c *combination) roles() uint8 { return c[0] }

func (c *combination) address(r role) common.Address {
	return common.Address(c[1+r*common.AddressLength:])
}

func (c combination) with(r role, a common.Address) combination {
	c[0] |= r.bit()
	copy(c[1+r*common.AddressLength:], a[:])
	return c
}

// eachAddress visits the addresses in r, until visit returns true.
func eachAddress(r *chain.Receipt, visit func(role, common.Address) bool) bool {
	if r.HasFrom && visit(from, r.From) || r.HasTo && visit(to, r.To) {
		return true
	}
	for i := range r.Logs {
		// The first topic counts too: in an anonymous event it is an argument.
		for _, word := range r.Logs[i].Topics {
			if [12]byte(word[:12]) == [12]byte{} && visit(topic, common.Address(word[12:])) {
				return true
			}
		}
	}
	return false
}

// eachCombination visits every combination that would match r, until visit returns true.
func eachCombination(r *chain.Receipt, visit func(combination) bool) bool {
	parties := make([]combination, 0, 3) // those of from and to, which come first
	return eachAddress(r, func(as role, a common.Address) bool {
		for _, c := range parties {
			if c = c.with(as, a); visit(c) {
				return true
			}
			if as != topic {
				parties = append(parties, c)
			}
		}
		if as != topic {
			parties = append(parties, combination{}.with(as, a))
		}
		return false
	})
}

func (f *filter) Match(r *item, _ bool) bool {
	return streams.HasHash(f.hashes, r.parsed.TxHash) ||
		len(f.singles) > 0 && eachAddress(r.parsed, f.hasSingle) ||
		len(f.combinations) > 0 && eachCombination(r.parsed, f.hasCombination)
}

func (f *filter) hasSingle(as role, a common.Address) bool {
	i, _ := slices.BinarySearchFunc(f.singles, single{address: a}, compareSingles)
	for ; i < len(f.singles) && f.singles[i].address == a; i++ {
		if f.singles[i].roles&as.bit() != 0 {
			return true
		}
	}
	return false
}

func (f *filter) hasCombination(c combination) bool {
	_, found := slices.BinarySearchFunc(f.combinations, c, compareCombinations)
	return found
}

// Keys leaves the roles to Match, so that an address costs one key and a receipt has few.
func (f *filter) Keys(yield func(streams.Key)) {
	for _, h := range f.hashes {
		yield(streams.KeyOf(h))
	}
	for _, s := range f.singles {
		yield(streams.KeyOf(s.address))
	}
	for _, c := range f.combinations {
		if c.roles()&topic.bit() != 0 { // it is the likeliest to be rare
			yield(streams.KeyOf(c.address(topic)))
		} else {
			yield(streams.KeyOf([2]common.Address{c.address(from), c.address(to)}))
		}
	}
}

func (definition) Keys(r *item, yield func(streams.Key)) {
	yield(streams.KeyOf(r.parsed.TxHash))
	yield(streams.KeyOf([2]common.Address{r.parsed.From, r.parsed.To}))
	eachAddress(r.parsed, func(_ role, a common.Address) bool {
		yield(streams.KeyOf(a))
		return false
	})
}
