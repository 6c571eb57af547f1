package logs

import (
	"slices"

	"github.com/ethpush/ethpush/internal/chain/summary"
)

func (f *filter) MayMatch(b *summary.Block) bool {
	for _, choices := range f.topics {
		if len(choices) > 0 && !slices.ContainsFunc(choices, b.HasHash) {
			return false
		}
	}
	return len(f.addresses) == 0 || slices.ContainsFunc(f.addresses, b.HasAddress)
}
