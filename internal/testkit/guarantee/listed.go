package guarantee

import (
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/testkit"
)

// before reports whether something happened, and did so before t.
func before(happened, t time.Time) bool { return !happened.IsZero() && happened.Before(t) }

// Durable checks that a list has every edit that was acknowledged, and the whole or none of each other.
func Durable(batches []Batch, members []common.Address) error {
	isMember := map[common.Address]bool{}
	for i, a := range members {
		if isMember[a] = true; i > 0 && members[i-1].Cmp(a) >= 0 {
			return fmt.Errorf("%s is listed after %s", a, members[i-1])
		}
	}
	total := 0
	for i, b := range batches {
		n := len(slices.DeleteFunc(slices.Clone(b.Addresses), func(a common.Address) bool { return !isMember[a] }))
		switch total += n; {
		case n > 0 && n < len(b.Addresses):
			return fmt.Errorf("batch %d has %d of its %d addresses", i, n, len(b.Addresses))
		case n > 0 && !b.Removed.Acknowledged.IsZero():
			return fmt.Errorf("batch %d was removed, and is there", i)
		case n == 0 && !b.Added.Acknowledged.IsZero() && b.Removed.Sent.IsZero():
			return fmt.Errorf("batch %d was added, and is gone", i)
		}
	}
	if total != len(members) {
		return fmt.Errorf("%d of the members were never added", len(members)-total)
	}
	return nil
}

// Listed checks the history of a List's Query, given when each block was made. By the end of a block, on any branch, the client has had
// each of its items for an address that was added before the block was made, and not removed since. It gets none for one that was
// removed by then, and none twice. And it holds nothing of a block that was abandoned, whatever became of the address.
func Listed(oracle *testkit.Oracle, h History, batches []Batch, made map[common.Hash]time.Time) error {
	c := listChecker{oracle: oracle, stream: h.Query.Stream, made: made, batches: map[common.Address]*Batch{}}
	for i, b := range batches {
		for _, a := range b.Addresses {
			c.batches[a] = &batches[i]
		}
	}
	for i, it := range h.Items {
		var err error
		switch {
		case it.Marker:
			err = c.reach(oracle.Block(it.Block), h.Arrived[i])
		case it.Removed:
			// A walk back uses the list as it is now, and so may take back what it never sent.
			if top := len(c.held) - 1; top >= 0 && c.held[top].Removal().Key() == it.Key() {
				c.held = c.held[:top]
			}
		default:
			err = c.take(it, h.Arrived[i])
		}
		if err != nil {
			return fmt.Errorf("item %d of %d: %w\n%s", i, len(h.Items), err, it)
		}
	}
	return nil
}

type listChecker struct {
	oracle  *testkit.Oracle
	stream  testkit.Stream
	made    map[common.Hash]time.Time
	batches map[common.Address]*Batch
	// held is what was sent and not taken back, in order.
	held []testkit.Item
	// passed is the canonical chain as of the last marker, from the first on.
	passed []testkit.Block
}

// batchOf returns that of the address that an item pays, or nil.
func (c *listChecker) batchOf(it testkit.Item) *Batch {
	key := "to"
	if c.stream == testkit.Updates {
		key = "address"
	}
	address, _ := it.Fields()[key].(string)
	return c.batches[common.HexToAddress(address)]
}

func (c *listChecker) items(block testkit.Block) ([]testkit.Item, error) {
	return c.oracle.Matches(testkit.Query{Stream: c.stream, Balance: c.stream == testkit.Updates}, block)
}

func has(items []testkit.Item, it testkit.Item) bool {
	return slices.ContainsFunc(items, func(other testkit.Item) bool { return other.Key() == it.Key() })
}

func (c *listChecker) take(it testkit.Item, arrived time.Time) error {
	block := c.oracle.Block(it.Block)
	if block == nil {
		return fmt.Errorf("the node has no block %s", it.Block)
	}
	items, err := c.items(block)
	switch b := c.batchOf(it); {
	case err != nil:
		return err
	case !has(items, it):
		return fmt.Errorf("the node has no such item in block %d", it.Number)
	case b == nil || !before(b.Added.Sent, arrived):
		return fmt.Errorf("its address had not been added by block %d", it.Number)
	case before(b.Removed.Acknowledged, c.made[it.Block]):
		return fmt.Errorf("its address was removed before block %d was made", it.Number)
	case has(c.held, it):
		return fmt.Errorf("the client holds it already, from block %d", it.Number)
	}
	c.held = append(c.held, it)
	return nil
}

// reach checks the blocks that a marker puts the client past.
func (c *listChecker) reach(end testkit.Block, arrived time.Time) error {
	var joined []testkit.Block
	for block := end; len(c.passed) > 0; block = c.oracle.Block(block.ParentHash()) {
		for len(c.passed) > 0 && c.passed[len(c.passed)-1].NumberU64() >= block.NumberU64() && c.passed[len(c.passed)-1].Hash() != block.Hash() {
			c.passed = c.passed[:len(c.passed)-1]
		}
		if len(c.passed) > 0 && c.passed[len(c.passed)-1].Hash() == block.Hash() {
			break
		}
		joined = append(joined, block)
	}
	slices.Reverse(joined)
	if c.passed = append(c.passed, joined...); len(c.passed) == 0 {
		c.passed = append(c.passed, end)
	}
	for _, it := range c.held {
		if i := it.Number - c.passed[0].NumberU64(); i >= uint64(len(c.passed)) || c.passed[i].Hash() != it.Block {
			return fmt.Errorf("this was never taken back: %s", it)
		}
	}
	for _, block := range joined {
		items, err := c.items(block)
		if err != nil {
			return err
		}
		for _, it := range items {
			if b := c.batchOf(it); b != nil && before(b.Added.Acknowledged, c.made[it.Block]) && !before(b.Removed.Sent, arrived) && !has(c.held, it) {
				return fmt.Errorf("this was missed: %s", it)
			}
		}
	}
	return nil
}
