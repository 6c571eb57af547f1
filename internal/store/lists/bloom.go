package lists

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common"
)

// bloom is a Bloom filter that keeps each address's four bits in one word. When it is
// full, it is wrong about one address in a hundred. Anyone may read it while one goroutine adds.
type bloom struct {
	words           []atomic.Uint64
	count, capacity int
}

const addressesPerWord = 5

// bloomSeed is secret, so that nobody can choose addresses that get past.
var bloomSeed = maphash.MakeSeed()

func newBloom(capacity int) *bloom {
	words := capacity/addressesPerWord + 1
	return &bloom{words: make([]atomic.Uint64, words), capacity: words * addressesPerWord}
}

func (b *bloom) locate(a common.Address) (word *atomic.Uint64, mask uint64) {
	h := maphash.Bytes(bloomSeed, a[:])
	index, _ := bits.Mul64(h, uint64(len(b.words)))
	return &b.words[index], 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63)
}

func (b *bloom) add(addresses []common.Address) {
	for _, a := range addresses {
		word, mask := b.locate(a)
		word.Or(mask)
	}
	b.count += len(addresses)
}

func (b *bloom) mayHave(a common.Address) bool {
	word, mask := b.locate(a)
	return word.Load()&mask == mask
}
