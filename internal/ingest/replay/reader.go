package replay

import (
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/upstream"
)

// reader gives one run of a block its parent's state. It looks in what has
// already been read, then in the current transaction's prestate, then in the node.
//
// A key that the run reads for the first time has not been written by an earlier
// step, so the current prestate has the parent's value. A later prestate may not:
// geth omits empty accounts, so the prestates must not be merged.
type reader struct {
	parent *query.State
	code   *blockCode
	// fetch sends calls to the node.
	fetch func(...*query.Call) error
	// guessing answers "empty" for what only the node knows, and goes on. One
	// batch then fetches all that the run missed, where waiting would cost a
	// round trip for each.
	guessing bool

	prestate query.Prestate
	accounts map[common.Address]*types.StateAccount // nil for one that doesn't exist
	// assumed is what was taken from the prestates.
	assumed []source.Value

	guessedAccounts []*query.Account
	guessedSlots    []*upstream.Quantity
	err             error
}

func (r *reader) guesses() int { return len(r.guessedAccounts) + len(r.guessedSlots) }

// guessedRight may be called once the parent's wanted reads have been fetched.
func (r *reader) guessedRight() bool {
	for _, account := range r.guessedAccounts {
		if account.Exists() {
			return false
		}
	}
	for _, value := range r.guessedSlots {
		if !value.IsZero() {
			return false
		}
	}
	return true
}

// wait fetches what is wanted now. After a failure the run is void, and nothing more is asked.
func (r *reader) wait(calls ...*query.Call) {
	if r.err == nil {
		r.err = r.fetch(calls...)
	}
}

// Account implements state.Reader.
func (r *reader) Account(address common.Address) (*types.StateAccount, error) {
	found, read := r.accounts[address]
	if !read {
		found = r.load(address)
		r.accounts[address] = found
	}
	if found == nil {
		return nil, nil
	}
	return found.Copy(), nil
}

func (r *reader) load(address common.Address) *types.StateAccount {
	remote := r.parent.Account(address)
	known := remote != nil
	if traced := r.prestate[address]; traced != nil && !known {
		fields, codeHash := traced.Over(source.Account{}), types.EmptyCodeHash
		if traced.HasCodeHash() {
			codeHash = *traced.CodeHash
		}
		if len(fields.Code) > 0 {
			codeHash = r.code.add(fields.Code)
		}
		r.assume(address, chain.Balance, common.Hash{}, fields.Balance.Bytes())
		r.assume(address, chain.Nonce, common.Hash{}, uint256.NewInt(fields.Nonce).Bytes())
		if code := r.code.get(codeHash); code != nil || codeHash == types.EmptyCodeHash {
			r.assume(address, chain.Code, common.Hash{}, code)
		}
		if !fields.Empty() || codeHash != types.EmptyCodeHash {
			return stateAccount(&fields, codeHash)
		}
		if !r.parent.ProveExistence {
			return nil
		}
	}
	if !known {
		remote = r.parent.WantAccount(address)
		if r.guessing {
			r.guessedAccounts = append(r.guessedAccounts, remote)
			return nil
		}
		r.wait(r.parent.Flush()...)
	}
	if !remote.Exists() {
		return nil
	}
	return stateAccount(remote.Fields(), r.code.add(remote.Code))
}

func (r *reader) assume(address common.Address, field chain.Field, slot common.Hash, value []byte) {
	r.assumed = append(r.assumed, source.Value{Key: source.Key{Address: address, Field: field, Slot: slot}, Bytes: value})
}

func stateAccount(a *source.Account, codeHash common.Hash) *types.StateAccount {
	return &types.StateAccount{Nonce: a.Nonce, Balance: &a.Balance, Root: types.EmptyRootHash, CodeHash: codeHash[:]}
}

// Storage implements state.Reader. The StateDB asks for each slot once.
func (r *reader) Storage(address common.Address, slot common.Hash) (common.Hash, error) {
	if r.accounts[address] == nil {
		return common.Hash{}, nil
	}
	key := source.SlotKey{Address: address, Slot: slot}
	value, known := r.parent.Slots[key]
	if traced := r.prestate[address]; traced != nil && !known {
		if value, ok := traced.Storage[slot]; ok {
			r.assume(address, chain.Storage, slot, value[:])
			return value, nil
		}
	}
	if !known {
		value = r.parent.WantSlot(key)
		if r.guessing {
			r.guessedSlots = append(r.guessedSlots, value)
		} else {
			r.wait(r.parent.Flush()...)
		}
	}
	return value.Hash(), nil
}

// Code implements state.Reader.
func (r *reader) Code(address common.Address, hash common.Hash) []byte {
	if r.code.get(hash) == nil {
		r.wait(r.code.call(address, r.parent.At))
	}
	code := r.code.get(hash)
	if code == nil && r.err == nil && r.guesses() == 0 {
		r.err = mismatch("the code of %s does not have the hash that the prestate gives it", address)
	}
	return code
}

// CodeSize implements state.Reader.
func (r *reader) CodeSize(address common.Address, hash common.Hash) int {
	return len(r.Code(address, hash))
}

// Has implements state.Reader.
func (r *reader) Has(_ common.Address, hash common.Hash) bool { return r.code.get(hash) != nil }
