package source

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/holiman/uint256"
)

const (
	maxInputSize = 256 // longer inputs are not storage keys
	maxPreimages = 16  // for one slot
)

// KnownHashes are the KECCAK256 results of one step. Adding is on the EVM's hot
// path, so it only appends; the order that resolving needs is made on demand.
type KnownHashes struct {
	hashes []knownHash
	inputs []byte
	sorted bool
}

type knownHash struct {
	hash       uint256.Int
	start, end int // in inputs
}

// Add takes a hash on trust.
func (k *KnownHashes) Add(hash common.Hash, input []byte) {
	if len(input) > maxInputSize {
		return
	}
	known := knownHash{start: len(k.inputs), end: len(k.inputs) + len(input)}
	known.hash.SetBytes32(hash[:])
	k.hashes, k.inputs, k.sorted = append(k.hashes, known), append(k.inputs, input...), false
}

// AddInput hashes input itself, so that no tracer can pass off a false preimage.
func (k *KnownHashes) AddInput(input []byte) {
	if len(input) <= maxInputSize {
		k.Add(crypto.Keccak256Hash(input), input)
	}
}

// Reset forgets them, for the next step.
func (k *KnownHashes) Reset() { k.hashes, k.inputs = k.hashes[:0], k.inputs[:0] }

// resolve finds the greatest known hash that is at most 2^64 - 1 below a 32-byte word.
func (k *KnownHashes) resolve(word []byte) (index int, offset uint64, ok bool) {
	var target uint256.Int
	target.SetBytes32(word)
	index, exact := slices.BinarySearchFunc(k.hashes, target, func(h knownHash, t uint256.Int) int { return h.hash.Cmp(&t) })
	if exact {
		return index, 0, true
	}
	if index == 0 {
		return 0, 0, false
	}
	target.Sub(&target, &k.hashes[index-1].hash)
	return index - 1, target.Uint64(), target.IsUint64()
}

// Preimages returns the inputs that slot was hashed from, the outermost last,
// and the slot's distance from that last one's hash.
func (k *KnownHashes) Preimages(slot common.Hash) (inputs [][]byte, offset uint64) {
	if !k.sorted {
		slices.SortFunc(k.hashes, func(a, b knownHash) int { return a.hash.Cmp(&b.hash) })
		k.hashes = slices.CompactFunc(k.hashes, func(a, b knownHash) bool { return a.hash == b.hash })
		k.sorted = true
	}
	first, offset, ok := k.resolve(slot[:])
	if !ok {
		return nil, 0
	}
	found := append(make([]int, 0, maxPreimages), first)
	for next := 0; next < len(found); next++ {
		known := k.hashes[found[next]]
		input := k.inputs[known.start:known.end]
		inputs = append(inputs, append([]byte{}, input...))
		for ; len(input) >= common.HashLength && len(found) < maxPreimages; input = input[common.HashLength:] {
			if index, _, ok := k.resolve(input[:common.HashLength]); ok && !slices.Contains(found, index) {
				found = append(found, index)
			}
		}
	}
	slices.Reverse(inputs)
	return inputs, offset
}
