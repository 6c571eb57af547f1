package query

import (
	"encoding/json"
	"errors"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethdb/memorydb"
	"github.com/ethereum/go-ethereum/trie"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/upstream"
)

// State is what has been read of the node's state after one block. Reads
// are gathered with the Want methods, so that many share a round trip, and
// their values may be used once the calls that Flush returned have succeeded.
type State struct {
	At       AtBlock
	accounts map[common.Address]*Account
	Slots    map[source.SlotKey]*upstream.Quantity
	wanted   []*Call
	// ProveExistence asks whether an empty account is in the trie, which before EIP-158 changes the gas of a call.
	ProveExistence bool
}

// Account is an account as plain reads give it.
type Account struct {
	Balance, Nonce upstream.Quantity
	Code           hexutil.Bytes
	inTrie         bool
	// wanted says which fields have been, and whole that WantAccount has wanted them.
	wanted [chain.Storage]bool
	whole  bool
}

// Fields returns what has been read.
func (r *Account) Fields() *source.Account {
	return &source.Account{Nonce: r.Nonce.Uint64(), Balance: r.Balance.Int, Code: r.Code}
}

// Exists reports whether the account is in the state.
func (r *Account) Exists() bool { return r.inTrie || !r.Fields().Empty() }

// NewState returns the state after a block, with nothing read yet.
func NewState(block common.Hash) *State {
	return &State{At: AtBlock{Hash: block}, accounts: map[common.Address]*Account{}, Slots: map[source.SlotKey]*upstream.Quantity{}}
}

// Want wants one value, and returns the number of calls that this adds.
func (s *State) Want(key source.Key) (calls int) {
	if s.Wants(key) {
		return 0
	}
	if key.Field == chain.Storage {
		s.WantSlot(source.SlotKey{Address: key.Address, Slot: key.Slot})
		return 1
	}
	a := s.accounts[key.Address]
	if a == nil {
		a = new(Account)
		s.accounts[key.Address] = a
	}
	a.wanted[key.Field] = true
	switch key.Field {
	case chain.Balance:
		s.wanted = append(s.wanted, Into(&a.Balance, "eth_getBalance", key.Address, s.At))
	case chain.Nonce:
		// Where the state is gone, Besu gives a nonce of zero. Only the balance shows that.
		calls = s.Want(source.BalanceOf(key.Address))
		s.wanted = append(s.wanted, Into(&a.Nonce, "eth_getTransactionCount", key.Address, s.At))
	default:
		s.wanted = append(s.wanted, Into(&a.Code, "eth_getCode", key.Address, s.At))
	}
	return calls + 1
}

// Wants reports whether a value has been wanted.
func (s *State) Wants(key source.Key) bool {
	if key.Field == chain.Storage {
		return s.Slots[source.SlotKey{Address: key.Address, Slot: key.Slot}] != nil
	}
	a := s.accounts[key.Address]
	return a != nil && a.wanted[key.Field]
}

// Value returns a value in the form that a change has it. It is nil only if it has not been wanted.
func (s *State) Value(key source.Key) []byte {
	if !s.Wants(key) {
		return nil
	}
	switch a := s.accounts[key.Address]; key.Field {
	case chain.Balance:
		return a.Balance.Bytes()
	case chain.Nonce:
		return a.Nonce.Bytes()
	case chain.Code:
		return append([]byte{}, a.Code...)
	}
	return s.Slots[source.SlotKey{Address: key.Address, Slot: key.Slot}].Hash().Bytes()
}

// Account returns an account that WantAccount has wanted, or nil.
func (s *State) Account(address common.Address) *Account {
	if a := s.accounts[address]; a != nil && a.whole {
		return a
	}
	return nil
}

// WantAccount returns where the account will be.
func (s *State) WantAccount(address common.Address) *Account {
	if known := s.Account(address); known != nil {
		return known
	}
	s.Want(source.Key{Address: address, Field: chain.Nonce})
	s.Want(source.Key{Address: address, Field: chain.Code})
	a := s.accounts[address]
	a.whole = true
	if s.ProveExistence {
		// Without a proof an empty account is taken not to exist, and the receipts judge that.
		s.wanted = append(s.wanted, &Call{
			Method: "eth_getProof", Params: []any{address, []string{}, s.At}, Optional: true,
			Take: func(raw json.RawMessage) (err error) {
				a.inTrie, err = provesExistence(raw, address)
				return err
			},
		})
	}
	return a
}

// WantSlot returns where the value will be.
func (s *State) WantSlot(key source.SlotKey) *upstream.Quantity {
	if s.Slots[key] == nil {
		s.Slots[key] = new(upstream.Quantity)
		s.wanted = append(s.wanted, Into(s.Slots[key], "eth_getStorageAt", key.Address, key.Slot, s.At))
	}
	return s.Slots[key]
}

// Flush hands over the calls for what has been wanted since the last time.
func (s *State) Flush() []*Call {
	wanted := s.wanted
	s.wanted = nil
	return wanted
}

// provesExistence reads the proof itself, since nodes differ in the fields that they give an absent account.
func provesExistence(raw json.RawMessage, address common.Address) (bool, error) {
	var reply struct{ AccountProof []hexutil.Bytes }
	if err := json.Unmarshal(raw, &reply); err != nil {
		return false, err
	}
	if len(reply.AccountProof) == 0 {
		return false, errors.New("the proof is empty")
	}
	nodes := memorydb.New()
	for _, node := range reply.AccountProof {
		if err := nodes.Put(crypto.Keccak256(node), node); err != nil {
			return false, err
		}
	}
	value, err := trie.VerifyProof(crypto.Keccak256Hash(reply.AccountProof[0]), crypto.Keccak256(address[:]), nodes)
	return len(value) > 0, err
}
