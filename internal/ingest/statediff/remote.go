package statediff

import (
	"encoding/json"
	"errors"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethdb/memorydb"
	"github.com/ethereum/go-ethereum/trie"
)

// remoteState is what has been read of the node's state after one block. Reads
// are gathered with the want methods, so that many share a round trip, and
// their values may be used once the queries that flush returned have succeeded.
type remoteState struct {
	at       atBlock
	accounts map[common.Address]*remoteAccount
	slots    map[slotKey]*word
	wanted   []*query
	// proveExistence asks whether an empty account is in the trie, which before EIP-158 changes the gas of a call.
	proveExistence bool
}

type remoteAccount struct {
	balance, nonce word
	code           hexutil.Bytes
	inTrie         bool
}

func (r *remoteAccount) account() *account {
	return &account{nonce: r.nonce.Uint64(), balance: r.balance.Int, code: r.code}
}

// queries asks for the balance and the nonce.
func (r *remoteAccount) queries(address common.Address, at atBlock) []*query {
	return []*query{into(&r.balance, "eth_getBalance", address, at), into(&r.nonce, "eth_getTransactionCount", address, at)}
}

func (r *remoteAccount) exists() bool { return r.inTrie || !r.account().empty() }

func newRemoteState(block common.Hash) *remoteState {
	return &remoteState{at: atBlock{block}, accounts: map[common.Address]*remoteAccount{}, slots: map[slotKey]*word{}}
}

func (s *remoteState) wantAccount(address common.Address) *remoteAccount {
	if known := s.accounts[address]; known != nil {
		return known
	}
	a := new(remoteAccount)
	s.accounts[address] = a
	s.wanted = append(append(s.wanted, a.queries(address, s.at)...), into(&a.code, "eth_getCode", address, s.at))
	if s.proveExistence {
		// Without a proof an empty account is taken not to exist, and the receipts judge that.
		s.wanted = append(s.wanted, &query{
			method: "eth_getProof", params: []any{address, []string{}, s.at}, optional: true,
			take: func(raw json.RawMessage) (err error) {
				a.inTrie, err = provesExistence(raw, address)
				return err
			},
		})
	}
	return a
}

func (s *remoteState) wantSlot(key slotKey) *word {
	if s.slots[key] == nil {
		s.slots[key] = new(word)
		s.wanted = append(s.wanted, into(s.slots[key], "eth_getStorageAt", key.address, key.slot, s.at))
	}
	return s.slots[key]
}

func (s *remoteState) flush() []*query {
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
