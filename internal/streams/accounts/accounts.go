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

// Together holds for a step's slots, which come last in it.
func (definition) Together(a, b *chain.Change) bool {
	return a.Field == chain.Storage && a.Step == b.Step
}
