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
	// BlockTime is in Unix seconds. It is zero unless timestamps were asked for.
	BlockTime uint64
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

// UnmarshalJSON implements json.Unmarshaler.
func (u *AccountUpdate) UnmarshalJSON(data []byte) error {
	*u = AccountUpdate{Raw: bytes.Clone(data)}
	var previous, storage json.RawMessage
	err := decodeFields(data, func(key []byte) any {
		switch string(key) {
		case "blockHash":
			return &u.BlockHash
		case "blockNumber":
			return &u.BlockNumber
		case "blockTimestamp":
			return (*hexutil.Uint64)(&u.BlockTime)
		case "cause":
			return (*string)(&u.Cause)
		case "transactionHash":
			return &u.TxHash
		case "transactionIndex":
			return (*hexutil.Uint)(&u.TxIndex)
		case "address":
			return &u.Address
		case "nonceUpdate":
			return (*hexutil.Uint64)(&allocate(&u.Nonce).Value)
		case "balanceUpdate":
			return (*hexutil.Big)(allocate(&allocate(&u.Balance).Value))
		case "codeUpdate":
			return (*hexutil.Bytes)(&allocate(&u.Code).Value)
		case "storageUpdate":
			return &storage
		case "previous":
			return &previous
		case "destroyed":
			return &u.Destroyed
		case "removed":
			return &u.Removed
		case "cursor":
			return &u.Cursor
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case u.Nonce != nil:
		return (*hexutil.Uint64)(&u.Nonce.Previous).UnmarshalJSON(previous)
	case u.Balance != nil:
		return (*hexutil.Big)(allocate(&u.Balance.Previous)).UnmarshalJSON(previous)
	case u.Code != nil:
		return (*hexutil.Bytes)(&u.Code.Previous).UnmarshalJSON(previous)
	case storage != nil:
		if u.Slots, err = decodeSlots(storage); err != nil || len(u.Slots) > 0 {
			return err
		}
	}
	return errors.New("an account update has no nonce, balance, code or storage change")
}

// MarshalJSON returns Raw.
func (u AccountUpdate) MarshalJSON() ([]byte, error) { return u.Raw.MarshalJSON() }

func decodeSlots(storage []byte) (list []SlotChange, _ error) {
	err := eachField(storage, func(contract, slots []byte) error {
		return eachField(slots, func(slot, fields []byte) error {
			var c SlotChange
			err := cmp.Or(c.Address.UnmarshalText(contract), c.Slot.UnmarshalText(slot), c.decode(fields))
			list = append(list, c)
			return err
		})
	})
	slices.SortFunc(list, func(a, b SlotChange) int { return cmp.Or(a.Address.Cmp(b.Address), a.Slot.Cmp(b.Slot)) })
	return list, err
}

func (c *SlotChange) decode(fields []byte) error {
	var inputs []hexutil.Bytes
	err := decodeFields(fields, func(key []byte) any {
		switch string(key) {
		case "preKeccak256StorageKey":
			return &inputs
		case "offset":
			return (*hexutil.Uint64)(&c.Offset)
		case "value":
			return &c.Value
		case "previous":
			return &c.Previous
		}
		return nil
	})
	for _, input := range inputs {
		c.Preimages = append(c.Preimages, input)
	}
	return err
}
