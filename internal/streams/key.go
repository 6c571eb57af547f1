package streams

import "hash/maphash"

// Key is a hash of one thing that can be true of an item, such as "is from this
// address". An item has a few, and an index finds the filters that share one.
// Two things may have the same key, so the filter's Match has the last word.
type Key uint64

var seed = maphash.MakeSeed()

// KeyOf returns the key of a value, such as a struct that says "is from this address".
func KeyOf[T comparable](value T) Key { return Key(maphash.Comparable(seed, value)) }

// KeyOfBytes returns the key of some bytes.
func KeyOfBytes(value []byte) Key { return Key(maphash.Bytes(seed, value)) }
