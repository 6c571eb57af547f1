package chain

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/ethereum/go-ethereum/common"
)

// Phase is a part of a block's execution. The values are in execution order,
// and are stored in cursors and in the journal.
type Phase uint8

// The phases. Each transaction is a step; every other phase is one step.
const (
	SystemBefore Phase = iota + 1
	Transaction
	Withdrawals
	SystemAfter
	Rewards
)

// Cause is the phase's name on the wire.
func (p Phase) Cause() string {
	switch p {
	case Transaction:
		return "transaction"
	case Withdrawals:
		return "withdrawal"
	case Rewards:
		return "reward"
	default:
		return "system"
	}
}

// Step names a step in a way that doesn't depend on the account source.
type Step struct {
	Phase Phase
	// TxIndex is zero outside a transaction.
	TxIndex uint32
}

// Compare orders steps as they are run.
func (s Step) Compare(o Step) int {
	return cmp.Or(cmp.Compare(s.Phase, o.Phase), cmp.Compare(s.TxIndex, o.TxIndex))
}

// Field is the part of an account that changed. The values are stored in
// cursors and in the journal.
type Field uint8

// The fields, in the order in which an account's changes are sent.
const (
	Nonce Field = iota + 1
	Balance
	Code
	Storage
)

// Change is the net change of one field or one slot over one step.
type Change struct {
	Step
	// TxHash is zero outside a transaction.
	TxHash  common.Hash
	Address common.Address
	Field   Field
	// Previous and Value differ. A nonce or balance is big-endian with no
	// leading zero, code is itself, and a slot's value is 32 bytes.
	Previous, Value []byte
	// Destroyed marks the Code change of a contract that was deleted with all
	// its storage. Those slots are not listed.
	Destroyed bool

	// The rest is for Storage alone. If there are Preimages, Slot is the hash
	// of the last one plus Offset.
	Slot      common.Hash
	Preimages [][]byte
	Offset    uint64
}

// ID names the notification that the change goes in. A step's slots share one.
func (c *Change) ID() ItemID {
	if c.Field == Storage {
		return ItemID{Step: c.Step, Address: common.MaxAddress, Field: Storage}
	}
	return ItemID{Step: c.Step, Address: c.Address, Field: c.Field}
}

// SortChanges puts a block's changes in the order in which they are sent.
// It sorts step by step, which is quick because the steps are in order as a rule.
func SortChanges(changes []Change) {
	slices.SortFunc(changes, func(a, b Change) int { return a.Compare(b.Step) })
	for len(changes) > 0 {
		end := 1
		for end < len(changes) && changes[end].Step == changes[0].Step {
			end++
		}
		slices.SortFunc(changes[:end], func(a, b Change) int {
			return cmp.Or(a.ID().Compare(b.ID()), a.Address.Cmp(b.Address), bytes.Compare(a.Slot[:], b.Slot[:]))
		})
		changes = changes[end:]
	}
}
