package statediff

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/common/lru"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
)

// reader gives one run of a block its parent's state. It looks in what has
// already been read, then in the current transaction's prestate, then in the node.
//
// A key that the run reads for the first time has not been written by an earlier
// step, so the current prestate has the parent's value. No later prestate need:
// geth omits empty accounts, so the prestates must not be merged.
type reader struct {
	parent *remoteState
	code   *codeBook
	// fetch sends queries to the node.
	fetch func(...*query) error
	// guessing answers "empty" for what only the node knows, and goes on. One
	// batch then fetches all that the run missed, where waiting would cost a
	// round trip for each.
	guessing bool

	prestate prestate
	accounts map[common.Address]*types.StateAccount // nil for one that doesn't exist

	guessedAccounts []*remoteAccount
	guessedSlots    []*word
	err             error
}

func (r *reader) guesses() int { return len(r.guessedAccounts) + len(r.guessedSlots) }

// guessedRight may be called once the parent's wanted reads have been fetched.
func (r *reader) guessedRight() bool {
	for _, account := range r.guessedAccounts {
		if account.exists() {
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
func (r *reader) wait(queries ...*query) {
	if r.err == nil {
		r.err = r.fetch(queries...)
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
	remote, known := r.parent.accounts[address]
	if traced := r.prestate[address]; traced != nil && !known {
		fields, codeHash := traced.over(account{}), types.EmptyCodeHash
		if traced.hasCodeHash() {
			codeHash = *traced.codeHash
		}
		if len(fields.code) > 0 {
			codeHash = r.code.add(fields.code)
		}
		if !fields.empty() || codeHash != types.EmptyCodeHash {
			return stateAccount(&fields, codeHash)
		}
		if !r.parent.proveExistence {
			return nil
		}
	}
	if !known {
		remote = r.parent.wantAccount(address)
		if r.guessing {
			r.guessedAccounts = append(r.guessedAccounts, remote)
			return nil
		}
		r.wait(r.parent.flush()...)
	}
	if !remote.exists() {
		return nil
	}
	return stateAccount(remote.account(), r.code.add(remote.code))
}

func stateAccount(a *account, codeHash common.Hash) *types.StateAccount {
	return &types.StateAccount{Nonce: a.nonce, Balance: &a.balance, Root: types.EmptyRootHash, CodeHash: codeHash[:]}
}

// Storage implements state.Reader. The StateDB asks for each slot once.
func (r *reader) Storage(address common.Address, slot common.Hash) (common.Hash, error) {
	if r.accounts[address] == nil {
		return common.Hash{}, nil
	}
	if traced := r.prestate[address]; traced != nil {
		if value, ok := traced.storage[slot]; ok {
			return value, nil
		}
	}
	key := slotKey{address, slot}
	value, known := r.parent.slots[key]
	if !known {
		value = r.parent.wantSlot(key)
		if r.guessing {
			r.guessedSlots = append(r.guessedSlots, value)
		} else {
			r.wait(r.parent.flush()...)
		}
	}
	return value.hash(), nil
}

// Code implements state.Reader.
func (r *reader) Code(address common.Address, hash common.Hash) []byte {
	if r.code.get(hash) == nil {
		r.wait(r.code.query(address, r.parent.at))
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

// codeBook holds one block's code, so that other blocks can't push it out of
// the shared cache while it is needed. Code is only ever filed under the hash
// that we computed for it.
type codeBook struct {
	shared *lru.SizeConstrainedCache[common.Hash, []byte]
	held   map[common.Hash][]byte
}

func (c *codeBook) get(hash common.Hash) []byte {
	code, held := c.held[hash]
	if !held {
		if code, held = c.shared.Get(hash); held {
			c.held[hash] = code
		}
	}
	return code
}

func (c *codeBook) add(code []byte) common.Hash {
	if len(code) == 0 {
		return types.EmptyCodeHash
	}
	hash := crypto.Keccak256Hash(code)
	if c.get(hash) == nil {
		c.held[hash] = bytes.Clone(code)
		c.shared.Add(hash, c.held[hash])
	}
	return hash
}

func (c *codeBook) query(address common.Address, at atBlock) *query {
	return &query{method: "eth_getCode", params: []any{address, at}, take: func(raw json.RawMessage) error {
		var code hexutil.Bytes
		if err := json.Unmarshal(raw, &code); err != nil {
			return fmt.Errorf("code of %s: %w", address, err)
		}
		c.add(code)
		return nil
	}}
}

// hasCodeHash reports whether the tracer named code by its hash. geth gives an absent account the zero hash.
func (a *tracedAccount) hasCodeHash() bool {
	return a.codeHash != nil && *a.codeHash != (common.Hash{}) && *a.codeHash != types.EmptyCodeHash
}

// over returns base with the fields that the tracer gave. a may be nil.
func (a *tracedAccount) over(base account) account {
	if a == nil {
		return base
	}
	if a.nonce != nil {
		base.nonce = a.nonce.Uint64()
	}
	if a.balance != nil {
		base.balance = a.balance.Int
	}
	if a.code != nil || a.codeHash != nil && *a.codeHash == types.EmptyCodeHash {
		base.code = a.code
	}
	return base
}
