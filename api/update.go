package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// Cause is the kind of step that made a change.
type Cause string

// The causes.
const (
	CauseSystem      Cause = "system"
	CauseTransaction Cause = "transaction"
	CauseWithdrawal  Cause = "withdrawal"
	CauseReward      Cause = "reward"
)

// AccountUpdate is one notification of the account stream. Exactly one of
// Nonce, Balance, Code and Slots is set.
type AccountUpdate struct {
	BlockHash   common.Hash
	BlockNumber uint64
	Cause       Cause
	// TxHash and TxIndex are zero unless Cause is CauseTransaction.
	TxHash  common.Hash
	TxIndex uint

	// Address is whose Nonce, Balance or Code changed. Each of Slots has its own.
	Address common.Address
	Nonce   *Change[uint64]
	Balance *Change[*big.Int]
	Code    *Change[[]byte]
	// Destroyed comes with Code, when a contract was deleted with all its storage.
	Destroyed bool
	// Slots is sorted by contract, then by slot.
	Slots []SlotChange

	// Removed says that the block was abandoned. Previous and Value are then
	// swapped, so Value is always what the account now holds.
	Removed bool
	// Cursor resumes the stream just after this notification.
	Cursor string
	// Raw is the notification as it was sent.
	Raw json.RawMessage
}

// Change is a value before and after a step.
type Change[T any] struct {
	Previous, Value T
}

// SlotChange is the change of one storage slot.
type SlotChange struct {
	Address common.Address
	Slot    common.Hash
	Change[common.Hash]
	// Preimages are the inputs that Slot was hashed from, if it is known to be:
	// Slot is the hash of the last one plus Offset.
	Preimages [][]byte
	Offset    uint64
}

type wireSlot struct {
	Preimages []hexutil.Bytes `json:"preKeccak256StorageKey"`
	Offset    hexutil.Uint64  `json:"offset"`
	Value     common.Hash     `json:"value"`
	Previous  common.Hash     `json:"previous"`
}

// UnmarshalJSON implements json.Unmarshaler.
func (u *AccountUpdate) UnmarshalJSON(data []byte) error {
	var wire struct {
		BlockHash   common.Hash                                 `json:"blockHash"`
		BlockNumber uint64                                      `json:"blockNumber"`
		Cause       Cause                                       `json:"cause"`
		TxHash      common.Hash                                 `json:"transactionHash"`
		TxIndex     hexutil.Uint                                `json:"transactionIndex"`
		Address     common.Address                              `json:"address"`
		Nonce       *hexutil.Uint64                             `json:"nonceUpdate"`
		Balance     *hexutil.Big                                `json:"balanceUpdate"`
		Code        *hexutil.Bytes                              `json:"codeUpdate"`
		Storage     map[common.Address]map[common.Hash]wireSlot `json:"storageUpdate"`
		Previous    json.RawMessage                             `json:"previous"`
		Destroyed   bool                                        `json:"destroyed"`
		Removed     bool                                        `json:"removed"`
		Cursor      string                                      `json:"cursor"`
	}
	if err := json.Unmarshal(data, &wire); err != nil {
		return err
	}
	*u = AccountUpdate{
		BlockHash: wire.BlockHash, BlockNumber: wire.BlockNumber, Cause: wire.Cause,
		TxHash: wire.TxHash, TxIndex: uint(wire.TxIndex), Address: wire.Address,
		Destroyed: wire.Destroyed, Removed: wire.Removed, Cursor: wire.Cursor, Raw: bytes.Clone(data),
	}
	switch {
	case wire.Nonce != nil:
		u.Nonce = &Change[uint64]{Value: uint64(*wire.Nonce)}
		return json.Unmarshal(wire.Previous, (*hexutil.Uint64)(&u.Nonce.Previous))
	case wire.Balance != nil:
		u.Balance = &Change[*big.Int]{Previous: new(big.Int), Value: wire.Balance.ToInt()}
		return json.Unmarshal(wire.Previous, (*hexutil.Big)(u.Balance.Previous))
	case wire.Code != nil:
		u.Code = &Change[[]byte]{Value: *wire.Code}
		return json.Unmarshal(wire.Previous, (*hexutil.Bytes)(&u.Code.Previous))
	case len(wire.Storage) > 0:
		u.Slots = flattenSlots(wire.Storage)
		return nil
	}
	return errors.New("an account update has no nonce, balance, code or storage change")
}

// MarshalJSON returns Raw.
func (u AccountUpdate) MarshalJSON() ([]byte, error) { return u.Raw.MarshalJSON() }

func flattenSlots(storage map[common.Address]map[common.Hash]wireSlot) []SlotChange {
	var list []SlotChange
	for address, slots := range storage {
		for slot, wire := range slots {
			change := SlotChange{Address: address, Slot: slot, Offset: uint64(wire.Offset)}
			change.Previous, change.Value = wire.Previous, wire.Value
			for _, input := range wire.Preimages {
				change.Preimages = append(change.Preimages, input)
			}
			list = append(list, change)
		}
	}
	slices.SortFunc(list, func(a, b SlotChange) int { return cmp.Or(a.Address.Cmp(b.Address), a.Slot.Cmp(b.Slot)) })
	return list
}
