package query

import (
	"context"
	"errors"
	"regexp"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/upstream"
)

// Height returns the node's head number, if it also answers a state read there.
// A node that does is healthy, so that a block which fails on it is itself the cause.
func (n Node) Height(ctx context.Context) (uint64, error) {
	var head, balance upstream.Quantity
	err := n.Ask(ctx, Into(&head, "eth_blockNumber"), Into(&balance, "eth_getBalance", common.Address{}, "latest"))
	return head.Uint64(), err
}

// Pruned reports, for each block, whether the node says that its state is gone:
// in words that we know, or in those of like, an error that has proved to last.
func (n Node) Pruned(ctx context.Context, blocks []common.Hash, like error) ([]bool, error) {
	calls := make([]*Call, len(blocks))
	for i, hash := range blocks {
		calls[i] = Optional(Into(new(upstream.Quantity), "eth_getBalance", common.Address{}, AtBlock{Hash: hash}))
	}
	if err := n.Ask(ctx, calls...); err != nil {
		return nil, err
	}
	pruned := make([]bool, len(blocks))
	for i, c := range calls {
		pruned[i] = errors.Is(c.Err, source.ErrPruned) || wording(c.Err) != "" && wording(c.Err) == wording(like)
	}
	return pruned, nil
}

var numbers = regexp.MustCompile(`(0x)?[0-9a-fA-F]*[0-9][0-9a-fA-F]*`)

// wording returns a node's error message without its numbers and hashes, or "" for any other error.
func wording(err error) string {
	var refusal *api.Error
	if !errors.As(err, &refusal) {
		return ""
	}
	return numbers.ReplaceAllString(refusal.Message, "#")
}
