package devnet

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/ethereum/go-ethereum/core"
)

// Reset drops the chain for another genesis with the same rules, which is much
// quicker than starting a node. It is for a node in manual mode that keeps
// all state. Afterwards, ask for block 0 by number: Chain().Genesis() is still the first.
func (n *Node) Reset(genesis *core.Genesis) error {
	if !n.cfg.Manual || n.cfg.Pruned || !reflect.DeepEqual(genesis.Config, n.cfg.Genesis.Config) {
		return errors.New("only a manual node that keeps all state can be reset, and only to a genesis with its rules")
	}
	if err := n.chain.SetHead(0); err != nil {
		return fmt.Errorf("dropping the chain: %w", err)
	}
	if _, err := genesis.Commit(n.eth.ChainDb(), n.chain.TrieDB(), nil); err != nil {
		return fmt.Errorf("storing the genesis: %w", err)
	}
	// This loads the head that Commit stored. geth's ResetWithGenesisBlock races with its own goroutines.
	return n.chain.SetHead(0)
}
