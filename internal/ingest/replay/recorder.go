package replay

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/tracing"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/ingest/source"
)

// recorder is the EVM's state. It notes what each key held when a step first
// wrote to it, and compares when the step ends, so only calls need to heed reverts.
// geth's state hooks would not do: they are silent on a revert.
type recorder struct {
	*state.StateDB
	source.ChangeList

	accounts map[common.Address]original
	slots    map[source.SlotKey]common.Hash
	known    source.KnownHashes
	calls    calls
	reserve  func(bytes int) // may be nil
}

// original is an account as the step found it. Its code is only loaded if the step may change it.
type original struct {
	source.Account
	hasCode bool
}

func newRecorder(db *state.StateDB, reserve func(int)) *recorder {
	return &recorder{StateDB: db, reserve: reserve, accounts: map[common.Address]original{}, slots: map[source.SlotKey]common.Hash{}}
}

func (r *recorder) current(address common.Address) source.Account {
	return source.Account{Nonce: r.GetNonce(address), Balance: *r.GetBalance(address)}
}

func (r *recorder) note(address common.Address) {
	if _, noted := r.accounts[address]; !noted {
		r.accounts[address] = original{Account: r.current(address)}
	}
}

func (r *recorder) noteCode(address common.Address) {
	r.note(address)
	if before := r.accounts[address]; !before.hasCode {
		before.Code, before.hasCode = r.GetCode(address), true
		r.accounts[address] = before
	}
}

func (r *recorder) AddBalance(address common.Address, amount *uint256.Int, why tracing.BalanceChangeReason) uint256.Int {
	if !amount.IsZero() {
		r.note(address)
		r.calls.credit(address, amount, why)
	}
	return r.StateDB.AddBalance(address, amount, why)
}

func (r *recorder) SubBalance(address common.Address, amount *uint256.Int, why tracing.BalanceChangeReason) uint256.Int {
	if !amount.IsZero() {
		r.note(address)
		r.calls.debit(address, amount, why)
	}
	return r.StateDB.SubBalance(address, amount, why)
}

func (r *recorder) Snapshot() int {
	r.calls.snapshot = r.StateDB.Snapshot()
	return r.calls.snapshot
}

func (r *recorder) RevertToSnapshot(snapshot int) {
	r.calls.revert(snapshot)
	r.StateDB.RevertToSnapshot(snapshot)
}

func (r *recorder) SetNonce(address common.Address, nonce uint64, why tracing.NonceChangeReason) {
	r.note(address)
	r.StateDB.SetNonce(address, nonce, why)
}

func (r *recorder) SetCode(address common.Address, code []byte, why tracing.CodeChangeReason) []byte {
	r.noteCode(address)
	return r.StateDB.SetCode(address, code, why)
}

func (r *recorder) SelfDestruct(address common.Address) {
	r.noteCode(address)
	r.calls.destroyed()
	r.StateDB.SelfDestruct(address)
}

func (r *recorder) SetState(address common.Address, slot, value common.Hash) common.Hash {
	previous := r.StateDB.SetState(address, slot, value)
	if previous != value {
		key := source.SlotKey{Address: address, Slot: slot}
		if _, noted := r.slots[key]; !noted {
			r.slots[key] = previous
		}
	}
	return previous
}

func (r *recorder) AddPreimage(hash common.Hash, input []byte) {
	if r.known.Add(hash, input); r.reserve != nil {
		r.reserve(r.known.Size())
	}
}

// endStep adds the step's net changes. The state must have been finalised, so
// that what self-destructed is gone.
func (r *recorder) endStep() {
	var destroyed []common.Address
	for address, before := range r.accounts {
		after := r.current(address)
		if before.hasCode {
			after.Code = r.GetCode(address)
		}
		if r.AddAccount(address, &before.Account, &after) {
			destroyed = append(destroyed, address)
		}
	}
	for key, previous := range r.slots {
		if !slices.Contains(destroyed, key.Address) {
			r.AddSlot(key, previous, r.GetState(key.Address, key.Slot), &r.known)
		}
	}
	clear(r.accounts)
	clear(r.slots)
	r.known.Reset()
	r.calls.reset()
}
