package streams

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"
)

// SortedSet sorts values for binary search, and keeps no duplicate and no spare capacity.
func SortedSet[T any](values []T, compare func(a, b T) int) []T {
	slices.SortFunc(values, compare)
	values = slices.CompactFunc(values, func(a, b T) bool { return compare(a, b) == 0 })
	if len(values) == cap(values) {
		return values
	}
	return append(make([]T, 0, len(values)), values...)
}

// HasAddress searches a SortedSet.
func HasAddress(set []common.Address, a common.Address) bool {
	_, ok := slices.BinarySearchFunc(set, a, common.Address.Cmp)
	return ok
}

// HasHash searches a SortedSet.
func HasHash(set []common.Hash, h common.Hash) bool {
	_, ok := slices.BinarySearchFunc(set, h, common.Hash.Cmp)
	return ok
}
