package replay

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/common/lru"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/internal/ingest/query"
)

// blockCode holds one block's code, so that other blocks can't push it out of
// the shared cache while it is needed. Code is only ever filed under the hash
// that we computed for it.
type blockCode struct {
	shared *lru.SizeConstrainedCache[common.Hash, []byte]
	held   map[common.Hash][]byte
}

func (c *blockCode) get(hash common.Hash) []byte {
	code, held := c.held[hash]
	if !held {
		if code, held = c.shared.Get(hash); held {
			c.held[hash] = code
		}
	}
	return code
}

func (c *blockCode) add(code []byte) common.Hash {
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

func (c *blockCode) call(address common.Address, at query.AtBlock) *query.Call {
	return &query.Call{Method: "eth_getCode", Params: []any{address, at}, Take: func(raw json.RawMessage) error {
		var code hexutil.Bytes
		if err := json.Unmarshal(raw, &code); err != nil {
			return fmt.Errorf("code of %s: %w", address, err)
		}
		c.add(code)
		return nil
	}}
}
