package query

import (
	"encoding/json"
	"errors"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethdb/memorydb"
	"github.com/ethereum/go-ethereum/trie"

	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/upstream"
)

// State is what has been read of the node's state after one block. Reads
// are gathered with the Want methods, so that many share a round trip, and
// their values may be used once the calls that Flush returned have succeeded.
type State struct {
	At       AtBlock
	Accounts map[common.Address]*Account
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
}

// Fields returns what has been read.
func (r *Account) Fields() *source.Account {
	return &source.Account{Nonce: r.Nonce.Uint64(), Balance: r.Balance.Int, Code: r.Code}
}

// BalanceAndNonce asks for the balance and the nonce.
func (r *Account) BalanceAndNonce(address common.Address, at AtBlock) []*Call {
	return []*Call{Into(&r.Balance, "eth_getBalance", address, at), Into(&r.Nonce, "eth_getTransactionCount", address, at)}
}

// Exists reports whether the account is in the state.
func (r *Account) Exists() bool { return r.inTrie || !r.Fields().Empty() }

// NewState returns the state after a block, with nothing read yet.
func NewState(block common.Hash) *State {
	return &State{At: AtBlock{Hash: block}, Accounts: map[common.Address]*Account{}, Slots: map[source.SlotKey]*upstream.Quantity{}}
}

// WantAccount returns where the account will be.
func (s *State) WantAccount(address common.Address) *Account {
	if known := s.Accounts[address]; known != nil {
		return known
	}
	a := new(Account)
	s.Accounts[address] = a
	s.wanted = append(append(s.wanted, a.BalanceAndNonce(address, s.At)...), Into(&a.Code, "eth_getCode", address, s.At))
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
