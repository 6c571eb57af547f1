package source

import (
	"bytes"

	"github.com/ethereum/go-ethereum/common"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/chain"
)

// Account is the fields of an account that changes are reported for, but for its storage.
type Account struct {
	Nonce   uint64
	Balance uint256.Int
	Code    []byte
}

// Empty reports whether all the fields are zero.
func (a *Account) Empty() bool { return a.Nonce == 0 && a.Balance.IsZero() && len(a.Code) == 0 }

// ChangeList collects a block's changes step by step. Every source writes
// through it, so that all agree on what a change is.
type ChangeList struct {
	list   []chain.Change
	step   chain.Step
	txHash common.Hash
}

// Begin starts a step that is no transaction.
func (c *ChangeList) Begin(phase chain.Phase) {
	c.step, c.txHash = chain.Step{Phase: phase}, common.Hash{}
}

// BeginTransaction starts a transaction's step.
func (c *ChangeList) BeginTransaction(index int, hash common.Hash) {
	c.step, c.txHash = chain.Step{Phase: chain.Transaction, TxIndex: uint32(index)}, hash
}

func (c *ChangeList) add(address common.Address, field chain.Field, previous, value []byte) *chain.Change {
	c.list = append(c.list, chain.Change{
		Step: c.step, TxHash: c.txHash, Address: address, Field: field, Previous: previous, Value: value,
	})
	return &c.list[len(c.list)-1]
}

// AddAccount adds the fields that differ, and reports whether a contract was
// destroyed. Its slots must then be left out.
func (c *ChangeList) AddAccount(address common.Address, before, after *Account) (destroyed bool) {
	if before.Nonce != after.Nonce {
		c.add(address, chain.Nonce, uint256.NewInt(before.Nonce).Bytes(), uint256.NewInt(after.Nonce).Bytes())
	}
	if before.Balance != after.Balance {
		c.add(address, chain.Balance, before.Balance.Bytes(), after.Balance.Bytes())
	}
	if !bytes.Equal(before.Code, after.Code) {
		// The only other way to lose code is to clear a delegation, which raises the nonce.
		destroyed = len(after.Code) == 0 && after.Nonce == 0
		c.add(address, chain.Code, append([]byte{}, before.Code...), append([]byte{}, after.Code...)).Destroyed = destroyed
	}
	return destroyed
}

// AddSlot adds a slot if it differs. known is nil where there are no preimages.
func (c *ChangeList) AddSlot(key SlotKey, previous, value common.Hash, known *KnownHashes) {
	if previous == value {
		return
	}
	values := append(append(make([]byte, 0, 2*common.HashLength), previous[:]...), value[:]...)
	change := c.add(key.Address, chain.Storage, values[:common.HashLength:common.HashLength], values[common.HashLength:])
	change.Slot = key.Slot
	if known != nil {
		change.Preimages, change.Offset = known.Preimages(key.Slot)
	}
}

// Changes returns what has been added so far.
func (c *ChangeList) Changes() []chain.Change { return c.list }

// Finish returns the changes, in order, as derived data that lacks those parts.
func (c *ChangeList) Finish(lacks chain.Parts) *chain.Derived {
	chain.SortChanges(c.list)
	return &chain.Derived{Lacks: lacks, Changes: c.list}
}

// SlotKey names a storage slot.
type SlotKey struct {
	Address common.Address
	Slot    common.Hash
}

// Key names one value of the state. Slot is zero but for chain.Storage.
type Key struct {
	Address common.Address
	Field   chain.Field
	Slot    common.Hash
}

// KeyOf returns the key that a change is of.
func KeyOf(c *chain.Change) Key { return Key{c.Address, c.Field, c.Slot} }

// BalanceOf returns the key of an account's balance.
func BalanceOf(address common.Address) Key { return Key{Address: address, Field: chain.Balance} }

// Value is a key's value, in the form that a change has it.
type Value struct {
	Key
	Bytes []byte
}
