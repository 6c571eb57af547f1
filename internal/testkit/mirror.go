package testkit

import (
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/rlp"
	"github.com/ethereum/go-ethereum/trie"
	"github.com/ethereum/go-ethereum/triedb"
)

// Mirror is a client's copy of the whole state, in geth's trie. It starts as a
// snapshot, and then knows only what account updates tell it. It ignores
// `removed`, except to read a destroyed contract's storage again.
type Mirror struct {
	db       *triedb.Database
	snapshot common.Hash
	accounts map[common.Hash]*mirrored // by the hash of the address
}

type mirrored struct {
	types.StateAccount
	storage *trie.Trie // opened at the first write
	reread  bool       // the storage is to be taken from the node
}

func (a *mirrored) empty() bool {
	return a.Nonce == 0 && a.Balance.IsZero() && common.Hash(a.CodeHash) == types.EmptyCodeHash
}

// Mirror returns a mirror of the state after a block.
func (o *Oracle) Mirror(block Block) (*Mirror, error) {
	m := &Mirror{db: o.node.Chain().TrieDB(), snapshot: block.Root()}
	var err error
	m.accounts, err = m.read(block.Root())
	return m, err
}

func (m *Mirror) read(root common.Hash) (map[common.Hash]*mirrored, error) {
	state, err := trie.New(trie.StateTrieID(root), m.db)
	if err != nil {
		return nil, err
	}
	accounts := map[common.Hash]*mirrored{}
	leaves := trie.NewIterator(state.MustNodeIterator(nil))
	for leaves.Next() {
		account := new(mirrored)
		if err := rlp.DecodeBytes(leaves.Value, &account.StateAccount); err != nil {
			return nil, err
		}
		accounts[common.Hash(leaves.Key)] = account
	}
	return accounts, leaves.Err
}

func (m *Mirror) account(address common.Address) *mirrored {
	key := crypto.Keccak256Hash(address[:])
	if m.accounts[key] == nil {
		m.accounts[key] = &mirrored{StateAccount: *types.NewEmptyStateAccount()}
	}
	return m.accounts[key]
}

// Apply applies account updates, and skips markers. Each `previous` must be what the mirror holds.
func (m *Mirror) Apply(items ...Item) error {
	for _, it := range items {
		if it.Marker {
			continue
		}
		if err := m.apply(it); err != nil {
			return fmt.Errorf("%w, in %s", err, it)
		}
	}
	return nil
}

func (m *Mirror) apply(it Item) error {
	u, err := it.Update()
	if err != nil {
		return err
	}
	if u.StorageUpdate != nil {
		for address, slots := range u.StorageUpdate {
			for slot, change := range slots {
				err = errors.Join(err, m.store(address, slot, change))
			}
		}
		return err
	}
	a, previous := m.account(u.Address), u.Previous
	var held string
	switch {
	case u.NonceUpdate != nil:
		held, a.Nonce = hexutil.EncodeUint64(a.Nonce), uint64(*u.NonceUpdate)
	case u.BalanceUpdate != nil:
		held = a.Balance.Hex()
		*a.Balance = [4]uint64(*u.BalanceUpdate)
	case u.CodeUpdate != nil:
		held, a.CodeHash = hexutil.Encode(a.CodeHash), crypto.Keccak256(*u.CodeUpdate)
		previous = crypto.Keccak256Hash(common.FromHex(previous)).Hex()
	default:
		return errors.New("no update")
	}
	if u.Destroyed {
		a.Root, a.storage, a.reread = types.EmptyRootHash, nil, it.Removed
	}
	if held != previous {
		return fmt.Errorf("the previous value was %s", held)
	}
	return nil
}

func (m *Mirror) store(address common.Address, slot common.Hash, change SlotUpdate) (err error) {
	a := m.account(address)
	if a.reread {
		return nil
	}
	if a.storage == nil {
		if a.storage, err = trie.New(trie.StorageTrieID(m.snapshot, crypto.Keccak256Hash(address[:]), a.Root), m.db); err != nil {
			return err
		}
	}
	key := crypto.Keccak256(slot[:])
	held, err := a.storage.Get(key)
	if err != nil {
		return err
	}
	if string(held) != string(leaf(change.Previous)) {
		return fmt.Errorf("the previous value of slot %s was, in RLP, %#x", slot, held)
	}
	return a.storage.Update(key, leaf(change.Value))
}

func leaf(value common.Hash) []byte {
	if value == (common.Hash{}) {
		return nil
	}
	encoded, _ := rlp.EncodeToBytes(common.TrimLeftZeroes(value[:])) // bytes always encode
	return encoded
}

// Check says whether the mirror has a block's state root. Updates don't say
// whether an empty account exists, so that is asked of the node.
func (m *Mirror) Check(block Block) error {
	actual, err := m.read(block.Root())
	if err != nil {
		return err
	}
	for key, a := range actual {
		if a.empty() && m.accounts[key] == nil {
			m.accounts[key] = a
		}
	}
	state := trie.NewEmpty(m.db)
	for key, a := range m.accounts {
		if a.reread && actual[key] != nil {
			a.Root, a.storage = actual[key].Root, nil
		}
		a.reread = false
		if a.empty() && actual[key] == nil {
			continue
		}
		if a.storage != nil {
			a.Root = a.storage.Hash()
		}
		encoded, err := rlp.EncodeToBytes(&a.StateAccount)
		if err != nil {
			return err
		}
		state.MustUpdate(key[:], encoded)
	}
	if root := state.Hash(); root != block.Root() {
		return fmt.Errorf("the updates give state root %s, but block %d has %s", root, block.NumberU64(), block.Root())
	}
	return nil
}
