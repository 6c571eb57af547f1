package upstream

import (
	"context"
	"encoding/json"
	"regexp"
)

// IsDevChain reports whether a chain ID is that of geth --dev, anvil or Hardhat.
func IsDevChain(id uint64) bool { return id == 1337 || id == 31337 }

var devNodeVersion = regexp.MustCompile(`(?i)^(anvil|hardhat)`)

// IsDevNode reports whether a web3_clientVersion is anvil's or Hardhat's. They keep their
// own rules under any chain ID, and their cheat codes write to the state of their newest block.
func IsDevNode(version string) bool { return devNodeVersion.MatchString(version) }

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
