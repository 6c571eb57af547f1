package match

import (
	"hash/maphash"

	"github.com/ethereum/go-ethereum/common"
)

// Filter selects some of a stream's items. It is a *ReceiptFilter, an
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
type Index[T comparable] struct {
	buckets map[Key]bucket[T]
}

// bucket spends no allocation on the usual case, a key with one subscriber.
type bucket[T comparable] struct {
	one  T
	many map[T]struct{}
}

// Add indexes subscriber under filter.
func (x *Index[T]) Add(subscriber T, filter Filter) {
	if x.buckets == nil {
		x.buckets = make(map[Key]bucket[T])
	}
	filter.keys(func(key Key) {
		switch b, ok := x.buckets[key]; {
		case !ok:
			x.buckets[key] = bucket[T]{one: subscriber}
		case b.many != nil:
			b.many[subscriber] = struct{}{}
		case b.one != subscriber:
			x.buckets[key] = bucket[T]{many: map[T]struct{}{b.one: {}, subscriber: {}}}
		}
	})
}

// Remove undoes Add.
func (x *Index[T]) Remove(subscriber T, filter Filter) {
	filter.keys(func(key Key) {
		b := x.buckets[key]
		delete(b.many, subscriber)
		if b.one == subscriber || b.many != nil && len(b.many) == 0 {
			delete(x.buckets, key)
		}
	})
}

// Empty reports whether nobody is indexed.
func (x *Index[T]) Empty() bool { return len(x.buckets) == 0 }

// Has reports whether anybody is indexed under key.
func (x *Index[T]) Has(key Key) bool {
	_, ok := x.buckets[key]
	return ok
}

// Find visits the subscribers that are indexed under key.
func (x *Index[T]) Find(key Key, visit func(T)) {
	b, ok := x.buckets[key]
	if ok && b.many == nil {
		visit(b.one)
	}
	for subscriber := range b.many {
		visit(subscriber)
	}
}
