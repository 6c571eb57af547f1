package transfers

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
)

// filter selects transfers. Each slice of addresses is sorted.
type filter struct {
	// With all five empty, any parties will do.
	either, from, to []common.Address
	pairs            []pair
	withLists        []streams.Entry

	kinds      kindSet
	tokens     []common.Address // nil for all
	tokenLists streams.Lists
}

type pair struct{ from, to common.Address }

func (a pair) compare(b pair) int { return cmp.Or(a.from.Cmp(b.from), a.to.Cmp(b.to)) }

type kindSet uint16

const (
	allKinds   kindSet = 1<<(chain.ERC1155+1) - 1<<chain.TransactionValue
	etherKinds kindSet = 1<<chain.ERC20 - 1<<chain.TransactionValue
)

func (s kindSet) has(kind chain.TransferKind) bool { return s&(1<<kind) != 0 }

func (definition) ParseFilter(p *streams.Parser, params []*jx.Decoder) (streams.Filter[item], error) {
	p.Request.Form.Set(streams.IncludeRemoved, true)
	f, d := new(filter), params[0]
	_, err := p.ObjectWithOptions(d, streams.Named("filter"), []string{"addresses", "kinds", "tokens"}, func(at *streams.Path) (err error) {
		before := p.Request.Entries
		switch at.Key() {
		case "addresses":
			err = p.List(d, at, func(at *streams.Path) error { return f.addEntry(p, d, at) })
		case "kinds":
			err = p.List(d, at, func(at *streams.Path) error { return f.addKind(d, at) })
		default:
			f.tokens, f.tokenLists, err = streams.ValuesOrLists(p, d, at, streams.Address)
		}
		if err == nil && p.Request.Entries == before {
			return streams.Invalid(at, "the list is empty; leave it out to take all %s", at.Key())
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if f.kinds = cmp.Or(f.kinds, allKinds); f.kinds&etherKinds != 0 {
		p.Request.Needs |= etherParts
	}
	if f.kinds.has(chain.Reward) || f.kinds.has(chain.Adjustment) { // the DAO fork is in that part too
		p.Request.Needs, p.Request.Optional = p.Request.Needs|chain.MiningRewards, chain.MiningRewards
	}
	if f.kinds == allKinds && f.tokens == nil && !f.namesParties() {
		return nil, nil
	}
	for _, list := range []*[]common.Address{&f.either, &f.from, &f.to, &f.tokens} {
		*list = streams.SortedSet(*list, common.Address.Cmp)
	}
	f.pairs = streams.SortedSet(f.pairs, pair.compare)
	return f, nil
}

// The keys of an entry.
const (
	fromKey = iota
	toKey
)

var partyKeys = []string{fromKey: "from", toKey: "to"}

func (f *filter) addEntry(p *streams.Parser, d *jx.Decoder, at *streams.Path) error {
	e, err := p.Entry(d, at, partyKeys)
	switch from, to := e.Parties[fromKey].Address, e.Parties[toKey].Address; {
	case e.NamesList():
		f.withLists = append(f.withLists, e)
	case e.Keys == 0:
		f.either = append(f.either, e.Parties[0].Address)
	case !e.HasKey(toKey):
		f.from = append(f.from, from)
	case !e.HasKey(fromKey):
		f.to = append(f.to, to)
	default:
		f.pairs = append(f.pairs, pair{from, to})
	}
	return err
}

func (f *filter) addKind(d *jx.Decoder, at *streams.Path) error {
	if d.Next() != jx.String {
		return streams.Mistyped(d, at, "the name of a kind")
	}
	name, _ := d.Str() // a string that can't be read is no kind either
	i := slices.Index(chain.TransferKindNames, strings.ToLower(name))
	if i < 0 {
		return streams.Invalid(at, "want one of %s; got %s", strings.Join(chain.TransferKindNames, ", "), streams.Quote(name))
	}
	f.kinds |= 1 << (i + 1)
	return nil
}

func (f *filter) namesParties() bool {
	return len(f.either)+len(f.from)+len(f.to)+len(f.pairs)+len(f.withLists) > 0
}

func (f *filter) Match(it *item, back bool) bool {
	if !f.kinds.has(it.Kind) || it.Kind.IsToken() && !f.takesToken(it.token, back) {
		return false
	}
	for i := range f.withLists {
		if fits(&f.withLists[i], it, back) {
			return true
		}
	}
	_, paired := slices.BinarySearchFunc(f.pairs, pair{it.From, it.To}, pair.compare)
	return !f.namesParties() || it.HasFrom && it.HasTo && paired ||
		it.HasFrom && (streams.HasAddress(f.either, it.From) || streams.HasAddress(f.from, it.From)) ||
		it.HasTo && (streams.HasAddress(f.either, it.To) || streams.HasAddress(f.to, it.To))
}

func (f *filter) takesToken(token common.Address, back bool) bool {
	return f.tokens == nil || streams.HasAddress(f.tokens, token) || f.tokenLists.Have(token, back)
}

func fits(e *streams.Entry, it *item, back bool) bool {
	from := func(party *streams.Party) bool { return it.HasFrom && party.Is(it.From, back) }
	to := func(party *streams.Party) bool { return it.HasTo && party.Is(it.To, back) }
	if e.Keys == 0 {
		return from(&e.Parties[0]) || to(&e.Parties[0])
	}
	return (!e.HasKey(fromKey) || from(&e.Parties[fromKey])) && (!e.HasKey(toKey) || to(&e.Parties[toKey]))
}

// keyOfToken says whose a token transfer is. It differs from the key of a transfer to that contract.
func keyOfToken(token common.Address) streams.Key { return ^streams.KeyOf(token) }

// Keys picks the part of the filter that is likely to be rarest: its parties, else its tokens, else its kinds.
func (f *filter) Keys(yield func(streams.Key)) {
	for _, list := range [][]common.Address{f.either, f.from, f.to} {
		for _, a := range list {
			yield(streams.KeyOf(a))
		}
	}
	for _, p := range f.pairs {
		yield(streams.KeyOf(p))
	}
	if f.namesParties() {
		return
	}
	for _, token := range f.tokens {
		yield(keyOfToken(token))
	}
	for kind := chain.TransactionValue; kind <= chain.ERC1155; kind++ {
		if f.kinds.has(kind) && (f.tokens == nil || !kind.IsToken()) {
			yield(streams.KeyOf(kind))
		}
	}
}

func (definition) Keys(it *item, yield func(streams.Key)) {
	yield(streams.KeyOf(it.Kind))
	if it.HasFrom {
		yield(streams.KeyOf(it.From))
	}
	if it.HasTo {
		yield(streams.KeyOf(it.To))
	}
	if it.HasFrom && it.HasTo {
		yield(streams.KeyOf(pair{it.From, it.To}))
	}
	if it.Kind.IsToken() {
		yield(keyOfToken(it.token))
	}
}
