package statediff

import (
	"bytes"

	"github.com/ethereum/go-ethereum/common"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/chain"
)

// account is the fields of an account that changes are reported for, but for its storage.
type account struct {
	nonce   uint64
	balance uint256.Int
	code    []byte
}

func (a *account) empty() bool { return a.nonce == 0 && a.balance.IsZero() && len(a.code) == 0 }

// changeList collects a block's changes step by step. Both sources write
// through it, so that they agree on what a change is.
type changeList struct {
	list   []chain.Change
	step   chain.Step
	txHash common.Hash
}

func (c *changeList) begin(phase chain.Phase) {
	c.step, c.txHash = chain.Step{Phase: phase}, common.Hash{}
}

func (c *changeList) beginTransaction(index int, hash common.Hash) {
	c.step, c.txHash = chain.Step{Phase: chain.Transaction, TxIndex: uint32(index)}, hash
}

func (c *changeList) add(address common.Address, field chain.Field, previous, value []byte) *chain.Change {
	c.list = append(c.list, chain.Change{
		Step: c.step, TxHash: c.txHash, Address: address, Field: field, Previous: previous, Value: value,
	})
	return &c.list[len(c.list)-1]
}

// addAccount adds the fields that differ, and reports whether a contract was
// destroyed. Its slots must then be left out.
func (c *changeList) addAccount(address common.Address, before, after *account) (destroyed bool) {
	if before.nonce != after.nonce {
		c.add(address, chain.Nonce, uint256.NewInt(before.nonce).Bytes(), uint256.NewInt(after.nonce).Bytes())
	}
	if before.balance != after.balance {
		c.add(address, chain.Balance, before.balance.Bytes(), after.balance.Bytes())
	}
	if !bytes.Equal(before.code, after.code) {
		// The only other way to lose code is to clear a delegation, which raises the nonce.
		destroyed = len(after.code) == 0 && after.nonce == 0
		c.add(address, chain.Code, append([]byte{}, before.code...), append([]byte{}, after.code...)).Destroyed = destroyed
	}
	return destroyed
}

// addSlot adds a slot if it differs. known is nil where there are no preimages.
func (c *changeList) addSlot(key slotKey, previous, value common.Hash, known *knownHashes) {
	if previous == value {
		return
	}
	values := append(append(make([]byte, 0, 2*common.HashLength), previous[:]...), value[:]...)
	change := c.add(key.address, chain.Storage, values[:common.HashLength:common.HashLength], values[common.HashLength:])
	change.Slot = key.slot
	if known != nil {
		change.Preimages, change.Offset = known.preimages(key.slot)
	}
}

func (c *changeList) finish(preimages bool) *chain.Derived {
	chain.SortChanges(c.list)
	if !preimages {
		return &chain.Derived{Lacks: chain.Preimages, Changes: c.list}
	}
	return &chain.Derived{Changes: c.list}
}

type slotKey struct {
	address common.Address
	slot    common.Hash
}
