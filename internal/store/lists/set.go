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

// set is addresses in order, in about 26 bytes each, where a map or a B-tree of them takes over 35.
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
	// pageSize fills 8 KiB. Smaller pages would be more for the collector to mark, and ones that grew as needed would leave holes in the heap.
	pageSize = 409
	// A page that is full, or under a third so, shares its members out with the next few. That keeps
	// pages nine tenths full, where splitting each in two would leave them two thirds full.
	pagesShared, mostAfterSharing = 8, pageSize * 94 / 100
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
	return s.bloom.Load().mayHave(&a) && s.search(a)
}

// hasAny is much quicker than has is for each.
func (s *set) hasAny(addresses []common.Address) (found bool) {
	s.bloom.Load().each(addresses, func(a *common.Address, word *uint64, mask uint64) {
		found = found || atomic.LoadUint64(word)&mask == mask && s.search(*a)
	})
	return found
}

func (s *set) search(a common.Address) bool {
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
		p.members = slices.Insert(p.members, i, a)
		switch s.size.Add(1); {
		case len(p.members) < pageSize:
		case p.next == nil && i == pageSize-1: // addresses that come in order leave full pages behind
			p.members, p.next = p.members[:i], &page{a, append(newMembers(), a), nil}
			s.pages.Set(pageKey{a, p.next})
		default:
			s.shareOut(p)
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
		if s.size.Add(-1); len(p.members) < pageSize/3 && p.next != nil {
			s.shareOut(p)
		}
	})
	if s.bloom.Load().count > 4*s.len() {
		s.renewBloom()
	}
}

func newMembers() []common.Address { return make([]common.Address, 0, pageSize) }

// shareOut spreads the members of first and of the next few pages evenly, over more pages or fewer if need be.
func (s *set) shareOut(first *page) {
	var (
		buffer  [pagesShared * pageSize]common.Address
		members = buffer[:0]
		pages   = make([]*page, 0, pagesShared+1)
		rest    = first
	)
	for ; rest != nil && len(pages) < pagesShared; rest = rest.next {
		if members, pages = append(members, rest.members...), append(pages, rest); rest != first {
			s.pages.Delete(pageKey{low: rest.low})
		}
	}
	n := max(1, (len(members)+mostAfterSharing-1)/mostAfterSharing)
	if n > len(pages) {
		pages = append(pages, &page{members: newMembers()})
	}
	for i, p := range slices.Backward(pages[:n]) {
		p.members, p.next, rest = append(p.members[:0], members[i*len(members)/n:(i+1)*len(members)/n]...), rest, p
		if p != first {
			p.low = p.members[0]
			s.pages.Set(pageKey{p.low, p})
		}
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
