package client

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
)

var errOtherBranch = errors.New("the node and the server are on different blocks")

// WaitForReceipt returns a transaction's receipt once its block has the given
// finality, whether it was mined before the call or is mined later. It waits
// until ctx ends for one that is never mined, as when it was replaced.
//
// It subscribes first, and then asks for the receipt once: the stream covers
// the blocks after its first marker, and the call those up to it.
func (c *Client) WaitForReceipt(ctx context.Context, tx common.Hash, finality Finality) (*api.Receipt, error) {
	filter := ReceiptFilter{TxHashes: []common.Hash{tx}}
	opts := Options{Finality: finality, IgnoreRemoved: true}
	var receipt *api.Receipt
	var asked bool
	err := c.follow(ctx, filter, opts, func(m message) (more bool, err error) {
		switch {
		case m.progress == nil:
			return false, json.Unmarshal(m.raw, &receipt)
		case asked:
			return true, nil
		}
		receipt, err = m.server.minedBy(ctx, tx, *m.progress)
		if rpc, ok := errors.AsType[*api.Error](err); ok && (rpc.Code == api.CodeMethodNotFound || rpc.Code == api.CodeInvalidParams) {
			return false, err
		}
		if err != nil {
			// The marker is not consumed, so the next subscription starts afresh.
			return false, errResubscribe
		}
		asked = true
		return receipt == nil, nil
	})
	if err != nil {
		return nil, err
	}
	return receipt, nil
}

// minedBy returns tx's receipt if it is in the marker's block or an ancestor.
// The node answers for its own chain, which may lag the marker or have left it,
// so its answer counts only if it has that block both before and after.
func (s *server) minedBy(ctx context.Context, tx common.Hash, marker api.Progress) (*api.Receipt, error) {
	if err := s.checkCanonical(ctx, marker); err != nil {
		return nil, err
	}
	var receipt *api.Receipt
	if err := s.callOnce(ctx, &receipt, "eth_getTransactionReceipt", tx); err != nil {
		return nil, err
	}
	if err := s.checkCanonical(ctx, marker); err != nil {
		return nil, err
	}
	if receipt == nil || receipt.BlockNumber == nil || receipt.BlockNumber.Uint64() > marker.BlockNumber {
		return nil, nil
	}
	return receipt, nil
}

func (s *server) checkCanonical(ctx context.Context, marker api.Progress) error {
	var block struct {
		Hash common.Hash `json:"hash"`
	}
	if err := s.callOnce(ctx, &block, "eth_getBlockByNumber", hexutil.Uint64(marker.BlockNumber), false); err != nil {
		return err
	}
	if block.Hash != marker.BlockHash {
		return errOtherBranch
	}
	return nil
}
