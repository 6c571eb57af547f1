package mainnet

import (
	"bytes"
	"encoding/json"
	"maps"

	"github.com/ethereum/go-ethereum/common/hexutil"
)

// Twin returns a sibling of b that differs only in its extra data, and so in its
// hash. Twins let one recorded block arrive any number of times, each as new.
func (b *Block) Twin(extra []byte) *Block {
	header := b.Header()
	header.Extra = extra
	twin := &Block{Block: b.WithSeal(header), ancestors: b.ancestors, before: b.Before(), after: b.After()}
	rehash := func(raw json.RawMessage) json.RawMessage {
		return bytes.ReplaceAll(raw, []byte(b.Hash().Hex()), []byte(twin.Hash().Hex()))
	}
	reseal := func(raw json.RawMessage) json.RawMessage {
		quoted := func(data []byte) []byte { return []byte(`"` + hexutil.Encode(data) + `"`) }
		return bytes.Replace(rehash(raw), quoted(b.Extra()), quoted(extra), 1)
	}
	twin.JSON, twin.briefJSON = reseal(b.JSON), reseal(b.briefJSON)
	for _, receipt := range b.Receipts {
		twin.Receipts = append(twin.Receipts, rehash(receipt))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	twin.traces = maps.Clone(b.traces)
	return twin
}

// Reorg makes a twin of one of the node's blocks the head, and announces it.
func (n *Node) Reorg(twin *Block) {
	n.twin.Store(twin)
	n.SetHead(twin.NumberU64())
}
