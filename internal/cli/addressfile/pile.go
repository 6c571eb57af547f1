package addressfile

import (
	"encoding/binary"
	"slices"

	"github.com/ethereum/go-ethereum/common"
)

// chunkSize is in addresses. One growing slice would leave several times its size behind as garbage.
const chunkSize = 1 << 14

// pile holds addresses in the order in which they came, with their repeats.
type pile struct {
	chunks [][]common.Address
	count  int
}

func (p *pile) add(address common.Address) {
	if p.count%chunkSize == 0 {
		p.chunks = append(p.chunks, make([]common.Address, 0, chunkSize))
	}
	last := &p.chunks[len(p.chunks)-1]
	*last = append(*last, address)
	p.count++
}

func (p *pile) all(yield func(int, common.Address) bool) {
	for i := range p.count {
		if !yield(i, p.chunks[i/chunkSize][i%chunkSize]) {
			return
		}
	}
}

// sorted returns a copy that is ascending and has no repeats. The copying deals the
// addresses into buckets by their first two bytes, which leaves a third of the comparisons.
func (p *pile) sorted() []common.Address {
	bucket := func(address common.Address) uint16 { return binary.BigEndian.Uint16(address[:]) }
	sizes := make([]int, 1<<16)
	for _, address := range p.all {
		sizes[bucket(address)]++
	}
	sorted, buckets, start := make([]common.Address, p.count), make([][]common.Address, len(sizes)), 0
	for i, size := range sizes {
		buckets[i] = sorted[start:start]
		start += size
	}
	for _, address := range p.all {
		buckets[bucket(address)] = append(buckets[bucket(address)], address)
	}
	for _, addresses := range buckets {
		slices.SortFunc(addresses, common.Address.Cmp)
	}
	return slices.Compact(sorted)
}
