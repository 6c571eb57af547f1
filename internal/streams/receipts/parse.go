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
	var f lists
	d := params[0]
	met, err := p.ObjectWithOptions(d, streams.Named("filter"), []string{"addresses", "transactionHashes"}, func(at *streams.Path) (err error) {
		if at.Key() == "transactionHashes" {
			f.hashes, err = streams.ListOf(p, d, at, streams.Hash)
			return err
		}
		f.singles = []single{}
		return p.List(d, at, func(at *streams.Path) error { return f.addEntry(d, at) })
	})
	// The nodes' own subscription has at most that one key, and sends an array for each block.
	nodesForm := p.Via == streams.Pushed && (len(met) == 0 || slices.Equal(met, []string{"transactionHashes"}))
	p.Request.Form.Set(streams.Array, nodesForm)
	const empty = "the list is empty, and would match nothing; leave it out to get every receipt"
	switch addresses := len(f.singles) + len(f.combinations); {
	case err != nil:
		return nil, err
	case addresses == 0 && len(f.hashes) == 1:
		return (*oneTransaction)(&f.hashes[0]), nil
	case addresses+len(f.hashes) > 0:
		return &lists{
			singles:      streams.SortedSet(f.singles, compareSingles),
			combinations: streams.SortedSet(f.combinations, compareCombinations),
			hashes:       streams.SortedSet(f.hashes, common.Hash.Cmp),
		}, nil
	case f.singles != nil:
		return nil, streams.Invalid(streams.Named("addresses"), empty)
	case f.hashes != nil && !nodesForm: // to the nodes, no hashes means all
		return nil, streams.Invalid(streams.Named("transactionHashes"), empty)
	}
	return nil, nil
}

// addEntry reads one of the filter's addresses.
func (f *lists) addEntry(d *jx.Decoder, at *streams.Path) error {
	var (
		c    combination
		last common.Address
	)
	err := streams.AddressEntry(d, at, roleKeys,
		func(a common.Address) { f.singles = append(f.singles, single{a, from.bit() | to.bit()}) },
		func(key int, a common.Address) { c, last = c.with(role(key), a), a })
	switch roles := bits.OnesCount8(c.roles()); {
	case roles == 1:
		f.singles = append(f.singles, single{last, c.roles()})
	case roles > 1:
		f.combinations = append(f.combinations, c)
	}
	return err
}
