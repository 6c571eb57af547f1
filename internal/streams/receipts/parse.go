package receipts

import (
	"math/bits"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/streams"
)

var roleKeys = []string{from: "from", to: "to", topic: "topic"}

func (definition) ParseFilter(p *streams.Parser, params []*jx.Decoder) (streams.Filter[item], error) {
	var (
		f         filter
		withLists []streams.Entry
	)
	d := params[0]
	met, err := p.ObjectWithOptions(d, streams.Named("filter"), []string{"addresses", "transactionHashes"}, func(at *streams.Path) (err error) {
		if at.Key() == "transactionHashes" {
			f.hashes, err = streams.ListOf(p, d, at, streams.Hash)
			return err
		}
		f.singles = []single{}
		return p.List(d, at, func(at *streams.Path) error {
			e, err := p.Entry(d, at, roleKeys)
			if e.NamesList() {
				withLists = append(withLists, e)
			} else {
				f.add(&e)
			}
			return err
		})
	})
	// The nodes' own subscription has at most that one key, and sends an array for each block.
	nodesForm := p.Via == streams.Pushed && (len(met) == 0 || slices.Equal(met, []string{"transactionHashes"}))
	p.Request.Form.Set(streams.Array, nodesForm)
	const empty = "the list is empty, and would match nothing; leave it out to get every receipt"
	switch addresses := len(f.singles) + len(f.combinations); {
	case err != nil:
		return nil, err
	case len(withLists) > 0:
		return &listFilter{f.sorted(), withLists}, nil
	case addresses == 0 && len(f.hashes) == 1:
		return (*oneTransaction)(&f.hashes[0]), nil
	case addresses+len(f.hashes) > 0:
		return f.sorted(), nil
	case f.singles != nil:
		return nil, streams.Invalid(streams.Named("addresses"), empty)
	case f.hashes != nil && !nodesForm: // to the nodes, no hashes means all
		return nil, streams.Invalid(streams.Named("transactionHashes"), empty)
	}
	return nil, nil
}

// add takes an entry that names no list.
func (f *filter) add(e *streams.Entry) {
	switch bits.OnesCount8(e.Keys) {
	case 0:
		f.singles = append(f.singles, single{e.Parties[0].Address, from.bit() | to.bit()})
	case 1:
		f.singles = append(f.singles, single{e.Parties[bits.TrailingZeros8(e.Keys)].Address, e.Keys})
	default:
		var c combination
		for r := from; r <= topic; r++ {
			if e.HasKey(int(r)) {
				c = c.with(r, e.Parties[r].Address)
			}
		}
		f.combinations = append(f.combinations, c)
	}
}

func (f *filter) sorted() *filter {
	return &filter{
		singles:      streams.SortedSet(f.singles, compareSingles),
		combinations: streams.SortedSet(f.combinations, compareCombinations),
		hashes:       streams.SortedSet(f.hashes, common.Hash.Cmp),
	}
}
