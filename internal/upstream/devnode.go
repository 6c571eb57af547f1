package upstream

import (
	"context"
	"encoding/json"
)

// ForkBlock returns the last block that a development node has taken from a chain that it forks, or else nil.
func (n *Node) ForkBlock(ctx context.Context) *uint64 {
	var metadata struct {
		ForkedNetwork struct{ ForkBlockNumber *uint64 }
	}
	if raw, err := n.Call(ctx, "hardhat_metadata"); err != nil || json.Unmarshal(raw, &metadata) != nil {
		return nil
	}
	return metadata.ForkedNetwork.ForkBlockNumber
}
