package lists

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common"
	"github.com/tidwall/btree"
)

// set is addresses in order, in about 24 bytes each, where a map or a B-tree of them takes over 35.
// Anyone may read it while one goroutine changes it.
type set struct {
	// bloom answers for nearly every address that isn't in the set, at the cost of one read of memory.
	bloom atomic.Pointer[bloom]
	size  atomic.Int64

	mu    sync.RWMutex
	pages *btree.BTreeG[pageKey]
}

// page has the members from low up to the next page's. The first page's low is zero.
type page struct {
	low     common.Address
	members []common.Address
	next    *page
}

// pageKey repeats low, so that a search reads no page but the one that it finds.
type pageKey struct {
	low  common.Address
	page *page
}

const (
	// pageSize bounds what an insertion moves.
	pageSize = 128
	// pageSlack is how much a page grows by. Doubling would waste a third of the memory.
	pageSlack = 8
	// changesUnderLock keeps a reader's wait to a fraction of a millisecond.
	changesUnderLock = 256
)

// compare is common.Address.Cmp, but quicker.
func compare(a, b common.Address) int {
	if order := cmp.Compare(binary.BigEndian.Uint64(a[:]), binary.BigEndian.Uint64(b[:])); order != 0 {
		return order
	}
	return bytes.Compare(a[8:], b[8:])
}

func newSet() *set {
	s := &set{pages: btree.NewBTreeGOptions(func(a, b pageKey) bool { return compare(a.low, b.low) < 0 }, btree.Options{NoLocks: true})}
	s.pages.Set(pageKey{page: new(page)})
	s.bloom.Store(newBloom(0))
	return s
}

func (s *set) len() int { return int(s.size.Load()) }

func (s *set) pageOf(a common.Address) (found *page) {
	s.pages.Descend(pageKey{low: a}, func(key pageKey) bool { found = key.page; return false })
	return found
}

func (s *set) has(a common.Address) bool {
	if !s.bloom.Load().mayHave(a) {
		return false
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	_, found := slices.BinarySearchFunc(s.pageOf(a).members, a, compare)
	return found
}

// after returns the first members above an address, or the very first if that is nil.
func (s *set) after(a *common.Address, limit int) []common.Address {
	found := make([]common.Address, 0, min(limit, s.len()))
	s.mu.RLock()
	defer s.mu.RUnlock()
	p, skip := s.pageOf(*cmp.Or(a, &common.Address{})), 0
	if a != nil {
		var member bool
		if skip, member = slices.BinarySearchFunc(p.members, *a, compare); member {
			skip++
		}
	}
	for ; p != nil && len(found) < limit; p, skip = p.next, 0 {
		found = append(found, p.members[skip:min(len(p.members), skip+limit-len(found))]...)
	}
	return found
}

// edit calls change with the place of each of addresses, which ascend.
func (s *set) edit(addresses []common.Address, change func(p *page, i int, a common.Address, member bool)) {
	for some := range slices.Chunk(addresses, changesUnderLock) {
		s.mu.Lock()
		var p *page
		for _, a := range some {
			if p == nil || p.next != nil && compare(a, p.next.low) >= 0 {
				p = s.pageOf(a)
			}
			i, member := slices.BinarySearchFunc(p.members, a, compare)
			change(p, i, a, member)
		}
		s.mu.Unlock()
	}
}

// add takes addresses that ascend, as does remove.
func (s *set) add(addresses []common.Address) {
	s.edit(addresses, func(p *page, i int, a common.Address, member bool) {
		if member {
			return
		}
		if len(p.members) == cap(p.members) {
			p.members = withSlack(p.members)
		}
		p.members = slices.Insert(p.members, i, a)
		if s.size.Add(1); len(p.members) > pageSize {
			s.split(p)
		}
	})
	if b := s.bloom.Load(); b.count+len(addresses) <= b.capacity {
		b.add(addresses)
	} else {
		s.renewBloom()
	}
}

func (s *set) remove(addresses []common.Address) {
	s.edit(addresses, func(p *page, i int, _ common.Address, member bool) {
		if !member {
			return
		}
		p.members = slices.Delete(p.members, i, i+1)
		if s.size.Add(-1); cap(p.members) > len(p.members)+4*pageSlack {
			p.members = withSlack(p.members)
		}
		if len(p.members) < pageSize/4 && p.next != nil {
			s.joinNext(p)
		}
	})
	if s.bloom.Load().count > 4*s.len() {
		s.renewBloom()
	}
}

func withSlack(members []common.Address) []common.Address {
	return append(slices.Grow([]common.Address(nil), len(members)+pageSlack), members...)
}

func (s *set) split(p *page) {
	lower, upper := p.members[:pageSize/2], p.members[pageSize/2:]
	p.members, p.next = slices.Clone(lower), &page{upper[0], withSlack(upper), p.next}
	s.pages.Set(pageKey{p.next.low, p.next})
}

func (s *set) joinNext(p *page) {
	s.pages.Delete(pageKey{low: p.next.low})
	if p.members, p.next = slices.Concat(p.members, p.next.members), p.next.next; len(p.members) > pageSize {
		s.split(p)
	}
}

// renewBloom needs no lock, since only its own goroutine changes the pages.
func (s *set) renewBloom() {
	b := newBloom(s.len() * 3 / 2)
	for p := s.pageOf(common.Address{}); p != nil; p = p.next {
		b.add(p.members)
	}
	s.bloom.Store(b)
}
