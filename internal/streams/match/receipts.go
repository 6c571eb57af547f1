package match

import (
	"bytes"
	"hash/maphash"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/chain"
)

// ReceiptFilter selects receipts.
type ReceiptFilter interface {
	Filter
	// Match reports whether the filter selects r.
	Match(r *chain.Receipt) bool
}

// oneTransaction is the commonest filter, a wallet's wait for its transaction,
// in less than half the memory of the general one.
type oneTransaction common.Hash

func (f *oneTransaction) Match(r *chain.Receipt) bool { return r.TxHash == common.Hash(*f) }

func (f *oneTransaction) keys(yield func(Key)) { yield(txKey(common.Hash(*f))) }

func txKey(tx common.Hash) Key { return fact{kind: byTxHash, word: tx}.key() }

// receiptLists selects by address and by transaction hash.
type receiptLists struct {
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

func (e entry) key() Key { return Key(maphash.Comparable(seed, e)) }

func compareEntries(a, b entry) int { return bytes.Compare(a[:], b[:]) }

func (p *parser) receipts(d *jx.Decoder, via Transport) error {
	var f receiptLists
	met, err := p.withOptions(d, named("filter"), []string{"addresses", "transactionHashes"}, func(at *path) (err error) {
		if at.key == "transactionHashes" {
			f.hashes, err = listOf(p, d, at, hash)
			return err
		}
		f.entries = []entry{}
		return p.list(d, at, func(at *path) (err error) {
			f.entries, err = appendEntry(f.entries, d, at)
			return err
		})
	})
	p.request.Arrays = via == Pushed && (len(met) == 0 || slices.Equal(met, []string{"transactionHashes"}))
	const empty = "the list is empty, and would match nothing; leave it out to get every receipt"
	switch {
	case err != nil:
		return err
	case len(f.entries) == 0 && len(f.hashes) == 1:
		p.request.Filter = (*oneTransaction)(&f.hashes[0])
	case len(f.entries)+len(f.hashes) > 0:
		p.request.Filter = &receiptLists{sortedSet(f.entries, compareEntries), sortedSet(f.hashes, common.Hash.Cmp)}
	case f.entries != nil:
		return invalid(named("addresses"), empty)
	case f.hashes != nil && !p.request.Arrays: // to the nodes, no hashes means all
		return invalid(named("transactionHashes"), empty)
	}
	return nil
}

func appendEntry(entries []entry, d *jx.Decoder, at *path) ([]entry, error) {
	var e entry
	switch d.Next() {
	case jx.String:
		a, err := address(d, at)
		return append(entries, e.with(partFrom, a), e.with(partTo, a)), err
	case jx.Object:
		if at.parent == nil { // a lone entry stands for a list of one
			at = &path{parent: at}
		}
		_, err := object(d, at, entryKeys, func(at *path) error {
			a, err := address(d, at)
			e = e.with(slices.Index(entryKeys, at.key), a)
			return err
		})
		if err == nil && e[0] == 0 {
			err = invalid(at, "want at least one of from, to and topic")
		}
		return append(entries, e), err
	default:
		return nil, mistyped(d, at, "an address, or an object with from, to or topic")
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

// few is the length up to which trying each of a list's entries is quicker than
// searching it for each that could match. That is most of a wallet's poll or catch-up.
const few = 8

func (f *receiptLists) Match(r *chain.Receipt) bool {
	if hasHash(f.hashes, r.TxHash) {
		return true
	}
	if len(f.entries) <= few {
		return slices.ContainsFunc(f.entries, func(e entry) bool { return e.matches(r) })
	}
	return eachEntry(r, func(e entry) bool {
		_, ok := slices.BinarySearchFunc(f.entries, e, compareEntries)
		return ok
	})
}

func (f *receiptLists) keys(yield func(Key)) {
	for _, h := range f.hashes {
		yield(txKey(h))
	}
	for _, e := range f.entries {
		yield(e.key())
	}
}

// ReceiptKeys yields the keys under which the filters that match r are indexed.
func ReceiptKeys(r *chain.Receipt, yield func(Key)) {
	yield(txKey(r.TxHash))
	eachEntry(r, func(e entry) bool {
		yield(e.key())
		return false
	})
}
