package replay

import (
	"bytes"
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/internal/ingest/query"
)

// compareReceipt returns the first way in which our run of a transaction differs from the node's.
func compareReceipt(o *query.Outcome, msg *core.Message, result *core.ExecutionResult, logs []*types.Log, blobFee *big.Int) error {
	switch {
	case o.Status != nil && o.Status.IsZero() != result.Failed():
		return fmt.Errorf("the receipt has status %d, but replay ended with error %v", o.Status.Uint64(), result.Err) //nolint:errorlint // it may be nil
	case o.GasUsed.Uint64() != result.UsedGas:
		return fmt.Errorf("the receipt used %d gas, replay %d", o.GasUsed.Uint64(), result.UsedGas)
	case o.GasPrice != nil && !o.GasPrice.Eq(msg.GasPrice):
		return fmt.Errorf("the receipt's gas price is %s, replay's %s", o.GasPrice.Dec(), msg.GasPrice.Dec())
	case o.BlobGasPrice != nil && len(msg.BlobHashes) > 0 && o.BlobGasPrice.CmpBig(blobFee) != 0:
		return fmt.Errorf("the receipt's blob gas price is %s, replay's %s", o.BlobGasPrice.Dec(), blobFee)
	case len(o.Logs) != len(logs):
		return fmt.Errorf("the receipt has %d logs, replay %d", len(o.Logs), len(logs))
	}
	for i, log := range logs {
		want := &o.Logs[i]
		data, _, err := want.Contents()
		if err != nil {
			return fmt.Errorf("the receipt's log %d: %w", i, err)
		}
		if want.Address != log.Address || !slices.Equal(want.Topics, log.Topics) || !bytes.Equal(data, log.Data) {
			return fmt.Errorf("log %d differs from the receipt's", i)
		}
	}
	return nil
}
