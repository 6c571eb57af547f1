// Package accounts is the stream of account updates: each step's net changes of nonce, balance, code and storage.
package accounts

import (
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
)

// Stream is accountUpdate.
var Stream = streams.New[chain.Change](streams.Spec{
	ID: 2, Name: "accountUpdate", FilterMethod: "eth_newStorageUpdateFilter", Params: 2,
	Needs: chain.AccountChanges,
	Refusals: map[chain.Parts]string{
		chain.AccountChanges: "this server has no account updates",
		chain.Preimages:      "preKeccak256StorageKey needs preimages, which this server lacks",
		chain.SystemCalls:    "a system contract's storage changes by system calls, which this server lacks",
	},
}, definition{})

type definition struct{}

func (definition) Items(b streams.Block) ([]chain.Change, error) { return b.Derived.Changes, nil }

func (definition) ID(c *chain.Change, _ int) chain.ItemID { return c.ID() }

// Cost makes much of preimages, since a filter's address is looked for at each of their bytes.
func (definition) Cost(c *chain.Change) int {
	return 256 + 2*(len(c.Value)+len(c.Previous)) + 8*preimageBytes(c)
}

func preimageBytes(c *chain.Change) (size int) {
	for _, input := range c.Preimages {
		size += len(input)
	}
	return size
}

// Together holds for a step's slots, which come last in it.
func (definition) Together(a, b *chain.Change) bool {
	return a.Field == chain.Storage && a.Step == b.Step
}
