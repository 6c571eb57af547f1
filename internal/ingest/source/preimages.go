package source

import (
	"slices"
	"unsafe"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/holiman/uint256"
)

const (
	maxInputSize = 256 // longer inputs are not storage keys
	maxPreimages = 16  // for one slot
	maxChunk     = 256 << 10
)

// KnownHashes are the KECCAK256 results of one step. Adding is on the EVM's hot
// path, so it only appends; the order that resolving needs is made on demand.
type KnownHashes struct {
	hashes []knownHash
	sorted bool
	// chunk takes the next inputs. A full one stays where it is, since a step may hash 50 MB.
	chunk []byte

	stepBytes, givenBytes int
}

type knownHash struct {
	hash  uint256.Int
	input []byte
	// given says that input is a copy of its own, which all of the step's slots share.
	given bool
}

// Add takes a hash on trust.
func (k *KnownHashes) Add(hash common.Hash, input []byte) {
	if len(input) > maxInputSize {
		return
	}
	if cap(k.chunk)-len(k.chunk) < len(input) {
		k.chunk = make([]byte, 0, min(2*cap(k.chunk)+maxInputSize, maxChunk))
	}
	k.chunk = append(k.chunk, input...)
	known := knownHash{input: k.chunk[len(k.chunk)-len(input):]}
	known.hash.SetBytes32(hash[:])
	k.hashes, k.sorted = append(k.hashes, known), false
	k.stepBytes += int(unsafe.Sizeof(known)) + len(input)
}

// Size returns about how many bytes it holds, with all that Preimages has given out.
func (k *KnownHashes) Size() int { return k.stepBytes + k.givenBytes }

// AddInput hashes input itself, so that no tracer can pass off a false preimage.
func (k *KnownHashes) AddInput(input []byte) {
	if len(input) <= maxInputSize {
		k.Add(crypto.Keccak256Hash(input), input)
	}
}

// Reset forgets them, for the next step.
func (k *KnownHashes) Reset() {
	clear(k.hashes)
	k.hashes, k.chunk, k.stepBytes = k.hashes[:0], k.chunk[:0], 0
}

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
		input := k.give(&k.hashes[found[next]])
		inputs = append(inputs, input)
		for ; len(input) >= common.HashLength && len(found) < maxPreimages; input = input[common.HashLength:] {
			if index, _, ok := k.resolve(input[:common.HashLength]); ok && !slices.Contains(found, index) {
				found = append(found, index)
			}
		}
	}
	slices.Reverse(inputs)
	return inputs, offset
}

// give returns an input that outlasts Reset.
func (k *KnownHashes) give(known *knownHash) []byte {
	if !known.given {
		known.input, known.given = append([]byte{}, known.input...), true
		k.givenBytes += len(known.input)
	}
	return known.input
}
