package follow

import (
	"errors"
	"slices"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
)

const (
	// recentTxs is how many transactions are remembered, at the least.
	recentTxs = 1 << 15
	// recentBlocks are read back at a start. Hedera takes a transaction again for 90 blocks.
	recentBlocks = 128
	// maxPlaces bounds the blocks that are remembered for one hash, which a chain may have in every block.
	maxPlaces = 4
)

// recent finds the latest transactions in the journal. It is in memory, because looking
// each of a block's up in the journal's index would take longer than all else. The zero value is ready.
type recent struct{ newer, older generation }

// generation gives, by the start of a hash, the numbers of the blocks of any branch that have it.
type generation struct {
	last map[[8]byte]uint64
	// earlier is for the few that recur, so that the collector has next to nothing to scan.
	earlier map[[8]byte][]uint64
}

func (g *generation) appendNumbers(numbers []uint64, key [8]byte) []uint64 {
	if last, ok := g.last[key]; ok {
		return append(append(numbers, g.earlier[key]...), last)
	}
	return numbers
}

func (rc *recent) add(b *chain.Block) {
	g := &rc.newer
	if g.last == nil || len(g.last) >= recentTxs {
		rc.newer, rc.older = generation{make(map[[8]byte]uint64, len(g.last)), map[[8]byte][]uint64{}}, rc.newer
	}
	for i := range b.Receipts {
		key := [8]byte(b.Receipts[i].TxHash[:])
		if numbers := g.appendNumbers(nil, key); numbers != nil {
			g.earlier[key] = numbers[max(len(numbers)+1-maxPlaces, 0):]
		}
		g.last[key] = b.Number
	}
}

func (rc *recent) load(j *journal.Journal) error {
	for ref, left := j.View().Head.Ref, recentBlocks; left > 0 && len(rc.newer.last) < recentTxs; left-- {
		b, err := j.Block(ref)
		if err != nil {
			return ignoreNotFound(err)
		}
		rc.add(b)
		ref = b.ParentRef()
	}
	return nil
}

// ancestors returns those ancestors of an update's blocks that share a transaction with them.
func (rc *recent) ancestors(j *journal.Journal, u chain.Update) (found []*chain.Block, _ error) {
	if u.Reset || len(u.Blocks) == 0 {
		return nil, nil
	}
	if rc.newer.last == nil {
		if err := rc.load(j); err != nil {
			return nil, err
		}
	}
	var numbers []uint64
	for _, b := range u.Blocks {
		for i := range b.Receipts {
			key := [8]byte(b.Receipts[i].TxHash[:])
			numbers = rc.newer.appendNumbers(rc.older.appendNumbers(numbers, key), key)
		}
	}
	slices.Sort(numbers)
	ref := u.Blocks[0].ParentRef()
	for _, number := range slices.Backward(slices.Compact(numbers)) {
		if number >= u.Blocks[0].Number {
			continue
		}
		var err error
		if ref, err = ancestor(j, ref, number); err != nil {
			return found, ignoreNotFound(err)
		}
		b, err := j.Block(ref)
		if err != nil {
			return found, ignoreNotFound(err)
		}
		if shareHash(append([]*chain.Block{b}, u.Blocks...)) { // anyone can make two hashes start alike
			found = append(found, b)
		}
	}
	return found, nil
}

// ancestor returns the block with that number on the branch that ends with ref.
func ancestor(j *journal.Journal, ref chain.Ref, number uint64) (chain.Ref, error) {
	for ref.Number > number {
		if canonical, err := j.IsCanonical(ref); canonical && err == nil {
			h, err := j.Canonical(number)
			return h.Ref, err
		}
		h, err := j.Header(ref)
		if err != nil {
			return ref, err
		}
		ref = h.ParentRef()
	}
	return ref, nil
}

func ignoreNotFound(err error) error {
	if errors.Is(err, journal.ErrNotFound) {
		return nil
	}
	return err
}
