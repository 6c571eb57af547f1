package match

import (
	"hash/maphash"

	"github.com/ethereum/go-ethereum/common"
)

// Filter selects some of a stream's items. It is a ReceiptFilter, an
// *AccountFilter or a *LogFilter, and never changes.
type Filter interface {
	// keys yields at least one key of each item that the filter matches.
	keys(yield func(Key))
}

// Key is a hash of one thing that can be true of an item, such as "is from this
// address". An item has a few, and an Index finds the filters that share one.
// Two things may have the same key, so the filter's Match has the last word.
type Key uint64

var seed = maphash.MakeSeed()

type keyKind uint8

const (
	byTxHash keyKind = iota
	byField
	bySlot
	byDestruction
	byLogAddress
	byLogTopic
	anyLog
)

// fact is what a Key is a hash of. The zero address with scoped unset means any account.
type fact struct {
	kind    keyKind
	detail  uint8
	scoped  bool
	account common.Address
	word    common.Hash
}

func (f fact) key() Key { return Key(maphash.Comparable(seed, f)) }

// in narrows a fact to one account.
func (f fact) in(account common.Address) fact {
	f.scoped, f.account = true, account
	return f
}

// Index finds, among many subscribers, those that may want an item. The zero
// value is ready; it is not safe for concurrent use.
type Index[T any] struct {
	// one holds every key in use. Most have a single subscriber, and cost no
	// allocation. The others map to nil here, and are in many.
	one  map[Key]*T
	many map[Key]map[*T]struct{}
}

// Add indexes subscriber under filter.
func (x *Index[T]) Add(subscriber *T, filter Filter) {
	if x.one == nil {
		x.one, x.many = map[Key]*T{}, map[Key]map[*T]struct{}{}
	}
	filter.keys(func(key Key) {
		switch only, used := x.one[key]; {
		case !used:
			x.one[key] = subscriber
		case only == nil:
			x.many[key][subscriber] = struct{}{}
		case only != subscriber:
			x.one[key], x.many[key] = nil, map[*T]struct{}{only: {}, subscriber: {}}
		}
	})
}

// Remove undoes Add.
func (x *Index[T]) Remove(subscriber *T, filter Filter) {
	filter.keys(func(key Key) {
		only := x.one[key]
		delete(x.many[key], subscriber)
		if only == subscriber || only == nil && len(x.many[key]) == 0 {
			delete(x.one, key)
			delete(x.many, key)
		}
	})
}

// Empty reports whether nobody is indexed.
func (x *Index[T]) Empty() bool { return len(x.one) == 0 }

// Has reports whether anybody is indexed under key.
func (x *Index[T]) Has(key Key) bool {
	_, used := x.one[key]
	return used
}

// Find visits the subscribers that are indexed under key.
func (x *Index[T]) Find(key Key, visit func(*T)) {
	if only := x.one[key]; only != nil {
		visit(only)
	}
	for subscriber := range x.many[key] {
		visit(subscriber)
	}
}

// Each visits every subscriber, once for each of its keys.
func (x *Index[T]) Each(visit func(*T)) {
	for key := range x.one {
		x.Find(key, visit)
	}
}
