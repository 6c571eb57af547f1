// Package guarantee checks ethpush's named guarantees against what clients
// recorded, with the node as the oracle. It is for tests, and sees the server
// only through the wire.
package guarantee

import (
	"errors"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/testkit"
)

// History is what one client got, over all its connections.
type History struct {
	Query testkit.Query
	// Start is the block after which it began.
	Start common.Hash
	// End, if set, is the block whose end it should have reached.
	End   common.Hash
	Items []testkit.Item
	// Arrived has the time at which each of Items came. Only Isolated needs it.
	Arrived []time.Time
	// Resumes has the index in Items of whatever came first after each resumption from a cursor.
	Resumes []int
	// Err is the error that ended it, if any.
	Err error
}

// place is one of the query's matches, linked to the match before it in the
// chain. The tree of places has nil at its root. A client's position is the
// last place that it holds.
type place struct {
	item     testkit.Item
	index    int // among its block's matches
	depth    int
	previous *place
}

func (p *place) String() string {
	if p == nil {
		return "nothing"
	}
	return fmt.Sprintf("match %d of block %d %s", p.index, p.item.Number, p.item.Block.TerminalString())
}

// within says whether a client at position q holds p.
func (p *place) within(q *place) bool {
	for p != nil && q != nil && q.depth > p.depth {
		q = q.previous
	}
	return p == nil || p == q
}

// Checker checks histories of one query. It keeps what it has learnt of the
// chain, so it is cheap to check many. It is for one goroutine at a time.
type Checker struct {
	oracle *testkit.Oracle
	query  testkit.Query
	blocks map[common.Hash]*matches
}

type matches struct {
	byItem    map[testkit.Key]*place
	byRemoval map[testkit.Key]*place // made when first needed
	last      *place                 // the position at the end of the block
	marker    testkit.Item
}

// NewChecker returns a checker for histories that select what q does.
func NewChecker(oracle *testkit.Oracle, q testkit.Query) *Checker {
	return &Checker{oracle: oracle, query: q, blocks: map[common.Hash]*matches{}}
}

func (c *Checker) block(hash common.Hash) (*matches, error) {
	if known := c.blocks[hash]; known != nil {
		return known, nil
	}
	block := c.oracle.Block(hash)
	if block == nil {
		return nil, fmt.Errorf("the node has no block %s", hash)
	}
	m := &matches{byItem: map[testkit.Key]*place{}, marker: testkit.End(block)}
	if block.NumberU64() > 0 {
		parent, err := c.block(block.ParentHash())
		if err != nil {
			return nil, err
		}
		m.last = parent.last
	}
	items, err := c.oracle.Matches(c.query, block)
	if err != nil {
		return nil, err
	}
	for i, item := range items {
		p := &place{item: item, index: i, previous: m.last}
		if m.last != nil {
			p.depth = m.last.depth + 1
		}
		m.byItem[item.Key()], m.last = p, p
	}
	c.blocks[hash] = m
	return m, nil
}

// locate returns the match that an item sends or removes, or the position that a marker names.
func (c *Checker) locate(it testkit.Item) (*place, error) {
	m, err := c.block(it.Block)
	if err != nil {
		return nil, err
	}
	if it.Marker {
		if it.Key() != m.marker.Key() {
			return nil, fmt.Errorf("that block's marker is %s", m.marker)
		}
		return m.last, nil
	}
	index := m.byItem
	if it.Removed && !c.query.NoRemoved {
		if m.byRemoval == nil {
			m.byRemoval = map[testkit.Key]*place{}
			for _, p := range m.byItem {
				m.byRemoval[p.item.Removal().Key()] = p
			}
		}
		index = m.byRemoval
	}
	if p := index[it.Key()]; p != nil {
		return p, nil
	}
	return nil, errors.New("the node has no such match")
}

// move is an item of a history, with the client's position on each side of it.
type move struct {
	testkit.Item
	index         int
	place         *place
	before, after *place
}

// walk calls check for each item, and returns the position after the last. An
// item that isn't the node's is an error, whichever guarantee is being checked.
func (c *Checker) walk(h History, check func(move) error) (*place, error) {
	start, err := c.block(h.Start)
	if err != nil {
		return nil, err
	}
	at := start.last
	for i, it := range h.Items {
		p, err := c.locate(it)
		m := move{Item: it, index: i, place: p, before: at, after: p}
		if err == nil {
			if it.Removed {
				m.after = p.previous
			}
			err = check(m)
		}
		if err != nil {
			return nil, fmt.Errorf("item %d of %d: %w\n%s", i, len(h.Items), err, it)
		}
		at = m.after
	}
	return at, nil
}
