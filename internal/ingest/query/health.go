package query

import (
	"context"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/upstream"
)

// Height returns the node's head number, if it also answers a state read there.
// A node that does is healthy, so that a block which fails on it is itself the cause.
func (n Node) Height(ctx context.Context) (uint64, error) {
	var head, balance upstream.Quantity
	err := n.Ask(ctx, Into(&head, "eth_blockNumber"), Into(&balance, "eth_getBalance", common.Address{}, "latest"))
	return head.Uint64(), err
}
