package receipts

import (
	"bytes"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
)

// oneTransaction is the commonest filter, a wallet's wait for its transaction,
// in less than half the memory of the general one.
type oneTransaction common.Hash

func (f *oneTransaction) Match(r *item) bool { return r.parsed.TxHash == common.Hash(*f) }

func (f *oneTransaction) Keys(yield func(streams.Key)) { yield(streams.KeyOf(common.Hash(*f))) }

// lists selects by address and by transaction hash.
type lists struct {
	entries []entry       // sorted
	hashes  []common.Hash // sorted
}

// entry is one of a filter's addresses: which parts it has, then from, to and
// topic, each zero if absent. Being bytes, it sorts and hashes cheaply.
type entry [1 + 3*common.AddressLength]byte

const (
	partFrom = iota
	partTo
	partTopic
)

var entryKeys = []string{partFrom: "from", partTo: "to", partTopic: "topic"}

func (e entry) with(part int, a common.Address) entry {
	e[0] |= 1 << part
	copy(e[1+part*common.AddressLength:], a[:])
	return e
}

func (e *entry) part(part int) (a common.Address, has bool) {
	return common.Address(e[1+part*common.AddressLength:]), e[0]&(1<<part) != 0
}

func (e *entry) matches(r *chain.Receipt) bool {
	if from, has := e.part(partFrom); has && (!r.HasFrom || from != r.From) {
		return false
	}
	if to, has := e.part(partTo); has && (!r.HasTo || to != r.To) {
		return false
	}
	topic, has := e.part(partTopic)
	return !has || slices.ContainsFunc(r.Logs, func(l chain.Log) bool { return slices.Contains(l.Topics, common.BytesToHash(topic[:])) })
}

func compareEntries(a, b entry) int { return bytes.Compare(a[:], b[:]) }

func (definition) ParseFilter(p *streams.Parser, params []*jx.Decoder) (streams.Filter[item], error) {
	var f lists
	d := params[0]
	met, err := p.ObjectWithOptions(d, streams.Named("filter"), []string{"addresses", "transactionHashes"}, func(at *streams.Path) (err error) {
		if at.Key() == "transactionHashes" {
			f.hashes, err = streams.ListOf(p, d, at, streams.Hash)
			return err
		}
		f.entries = []entry{}
		return p.List(d, at, func(at *streams.Path) (err error) {
			f.entries, err = appendEntry(f.entries, d, at)
			return err
		})
	})
	// The nodes' own subscription has at most that one key, and sends an array for each block.
	nodesForm := p.Via == streams.Pushed && (len(met) == 0 || slices.Equal(met, []string{"transactionHashes"}))
	p.Request.Form.Set(streams.Array, nodesForm)
	const empty = "the list is empty, and would match nothing; leave it out to get every receipt"
	switch {
	case err != nil:
		return nil, err
	case len(f.entries) == 0 && len(f.hashes) == 1:
		return (*oneTransaction)(&f.hashes[0]), nil
	case len(f.entries)+len(f.hashes) > 0:
		return &lists{streams.SortedSet(f.entries, compareEntries), streams.SortedSet(f.hashes, common.Hash.Cmp)}, nil
	case f.entries != nil:
		return nil, streams.Invalid(streams.Named("addresses"), empty)
	case f.hashes != nil && !nodesForm: // to the nodes, no hashes means all
		return nil, streams.Invalid(streams.Named("transactionHashes"), empty)
	}
	return nil, nil
}

func appendEntry(entries []entry, d *jx.Decoder, at *streams.Path) ([]entry, error) {
	var e entry
	switch d.Next() {
	case jx.String:
		a, err := streams.Address(d, at)
		return append(entries, e.with(partFrom, a), e.with(partTo, a)), err
	case jx.Object:
		at = at.AsEntry()
		_, err := streams.Object(d, at, entryKeys, func(at *streams.Path) error {
			a, err := streams.Address(d, at)
			e = e.with(slices.Index(entryKeys, at.Key()), a)
			return err
		})
		if err == nil && e[0] == 0 {
			err = streams.Invalid(at, "want at least one of from, to and topic")
		}
		return append(entries, e), err
	default:
		return nil, streams.Mistyped(d, at, "an address, or an object with from, to or topic")
	}
}

// eachEntry visits every entry that would match r, until visit returns true.
func eachEntry(r *chain.Receipt, visit func(entry) bool) bool {
	parties := append(make([]entry, 0, 4), entry{})
	if r.HasFrom {
		parties = append(parties, entry{}.with(partFrom, r.From))
	}
	if r.HasTo {
		for _, e := range parties {
			parties = append(parties, e.with(partTo, r.To))
		}
	}
	if slices.ContainsFunc(parties[1:], visit) {
		return true
	}
	for i := range r.Logs {
		// The first topic counts too: in an anonymous event it is an argument.
		for _, topic := range r.Logs[i].Topics {
			if [12]byte(topic[:12]) != [12]byte{} {
				continue
			}
			for _, e := range parties {
				if visit(e.with(partTopic, common.Address(topic[12:]))) {
					return true
				}
			}
		}
	}
	return false
}

func (f *lists) Match(receipt *item) bool {
	r := receipt.parsed
	if streams.HasHash(f.hashes, r.TxHash) {
		return true
	}
	if len(f.entries) <= streams.ShortList {
		return slices.ContainsFunc(f.entries, func(e entry) bool { return e.matches(r) })
	}
	return eachEntry(r, func(e entry) bool {
		_, ok := slices.BinarySearchFunc(f.entries, e, compareEntries)
		return ok
	})
}

func (f *lists) Keys(yield func(streams.Key)) {
	for _, h := range f.hashes {
		yield(streams.KeyOf(h))
	}
	for _, e := range f.entries {
		yield(streams.KeyOf(e))
	}
}

func (definition) Keys(r *item, yield func(streams.Key)) {
	yield(streams.KeyOf(r.parsed.TxHash))
	eachEntry(r.parsed, func(e entry) bool {
		yield(streams.KeyOf(e))
		return false
	})
}
