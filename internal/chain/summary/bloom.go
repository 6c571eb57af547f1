package summary

import (
	"math/bits"

	"github.com/cespare/xxhash/v2"
	"github.com/ethereum/go-ethereum/common"
)

const (
	// With these a filter is wrong about one key in 1,700. A wallet asks about 19.
	bytesPerKey = 2
	bitsSet     = 8
	// maxKeys, which counts repeats, bounds what a block can make its summary cost: a few
	// milliseconds and 128 KiB. A full mainnet block has a fifth as many.
	maxKeys = 1 << 16
)

// hasher makes keys. They are salted with the block's hash, so that no value is mistaken for another in every block.
type hasher [saltSize + 1 + common.HashLength]byte

const saltSize = 8

func newHasher(block common.Hash) (h hasher) {
	copy(h[:saltSize], block[common.HashLength-saltSize:]) // a mined block's may begin with zeros
	return h
}

func (h *hasher) key(kind byte, value []byte) uint64 {
	return xxhash.Sum64(append(append(h[:saltSize], kind), value...))
}

// keySet gathers the keys for a bloom.
type keySet struct {
	hasher hasher
	keys   []uint64
}

func newKeySet(block common.Hash, expected int) *keySet {
	return &keySet{newHasher(block), make([]uint64, 0, min(expected, maxKeys))}
}

func (s *keySet) add(kind byte, value []byte) {
	if len(s.keys) <= maxKeys {
		s.keys = append(s.keys, s.hasher.key(kind, value))
	}
}

// appendBloom adds nothing if there were too many keys.
func (s *keySet) appendBloom(record []byte) []byte {
	if len(s.keys) > maxKeys {
		return record
	}
	b := make(bloom, 8+bytesPerKey*countDistinct(s.keys))
	for _, key := range s.keys {
		for range bitsSet {
			at, mask := b.nextBit(&key)
			b[at] |= mask
		}
	}
	return append(record, b...)
}

// countDistinct counts the bits that keys set in a sparse bitmap, and so misses about 1% of them. Sorting would cost more than all the rest.
func countDistinct(keys []uint64) (count int) {
	seen := make(bloom, 8*len(keys))
	for _, key := range keys {
		at, mask := seen.nextBit(&key)
		count += bits.OnesCount8(mask &^ seen[at])
		seen[at] |= mask
	}
	return count
}

// bloom is a Bloom filter. One with no bytes may have anything.
type bloom []byte

func (b bloom) mayHave(key uint64) bool {
	for i := 0; i < bitsSet && len(b) > 0; i++ {
		if at, mask := b.nextBit(&key); b[at]&mask == 0 {
			return false
		}
	}
	return true
}

// nextBit returns the place of one of a key's bits, and steps the key on.
func (b bloom) nextBit(key *uint64) (at uint64, mask byte) {
	const multiplier = 0xd1342543de82ef95 // Steele and Vigna's, for a 64-bit linear congruential generator
	bit, _ := bits.Mul64(*key, 8*uint64(len(b)))
	*key = *key*multiplier + 1
	return bit / 8, 1 << (bit % 8)
}
