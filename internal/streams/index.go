package streams

import "hash/maphash"

// Key is a hash of one thing that can be true of an item, such as "is from this
// address". An item has a few, and an Index finds the filters that share one.
// Two things may have the same key, so the filter's Match has the last word.
type Key uint64

var seed = maphash.MakeSeed()

// KeyOf returns the key of a value, such as a struct that says "is from this address".
func KeyOf[T comparable](value T) Key { return Key(maphash.Comparable(seed, value)) }

// KeyOfBytes returns the key of some bytes.
func KeyOfBytes(value []byte) Key { return Key(maphash.Bytes(seed, value)) }

// Index finds, among many subscribers, those that may want an item. The zero
// value is ready; it is not safe for concurrent use.
type Index[T any] struct {
	// one holds every key in use. Most have a single subscriber, and cost no
	// allocation. The others map to nil here, and are in many.
	one  map[Key]*T
	many map[Key]map[*T]struct{}
}

// Add indexes subscriber under filter.
func (x *Index[T]) Add(subscriber *T, filter AnyFilter) {
	if x.one == nil {
		x.one, x.many = map[Key]*T{}, map[Key]map[*T]struct{}{}
	}
	filter.Keys(func(key Key) {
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
func (x *Index[T]) Remove(subscriber *T, filter AnyFilter) {
	filter.Keys(func(key Key) {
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
