package lists

import (
	"hash/maphash"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common"
)

// bloom is a Bloom filter that keeps each address's four bits in one word. When it is
// full, it is wrong about one address in a hundred. Anyone may read it while one goroutine adds.
type bloom struct {
	words           []uint64
	count, capacity int
}

const addressesPerWord = 5

// bloomSeed is secret, so that nobody can choose addresses that get past.
var bloomSeed = maphash.MakeSeed()

func newBloom(capacity int) *bloom {
	words := capacity/addressesPerWord + 1
	return &bloom{words: make([]uint64, words), capacity: words * addressesPerWord}
}

func (b *bloom) locate(a *common.Address) (word *uint64, mask uint64) {
	h := maphash.Comparable(bloomSeed, *a)
	index, _ := bits.Mul64(h, uint64(len(b.words)))
	return &b.words[index], 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63)
}

func (b *bloom) mayHave(a *common.Address) bool {
	word, mask := b.locate(a)
	return atomic.LoadUint64(word)&mask == mask
}

// each visits the word and the bits of each address. A large filter is in no cache, so
// it first reads many words in a tight loop, in which the processor waits for them together.
func (b *bloom) each(addresses []common.Address, visit func(a *common.Address, word *uint64, mask uint64)) {
	var (
		words [64]*uint64
		masks [len(words)]uint64
	)
	for some := range slices.Chunk(addresses, len(words)) {
		for i := range some {
			words[i], masks[i] = b.locate(&some[i])
		}
		for i := range some {
			atomic.LoadUint64(words[i])
		}
		for i := range some {
			visit(&some[i], words[i], masks[i])
		}
	}
}

func (b *bloom) add(addresses []common.Address) {
	b.each(addresses, func(_ *common.Address, word *uint64, mask uint64) { atomic.OrUint64(word, mask) })
	b.count += len(addresses)
}
