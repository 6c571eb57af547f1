package statediff

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/chain"
)

// outcome is what the node's receipt says a transaction did. A nil field is
// one that it left out: before Byzantium there is no status.
type outcome struct {
	status, gasUsed, gasPrice, blobGasPrice *word
	logs                                    []types.Log
}

func parseOutcome(receipt *chain.Receipt) (o outcome, err error) {
	fields := map[string]**word{
		"status": &o.status, "gasUsed": &o.gasUsed, "effectiveGasPrice": &o.gasPrice, "blobGasPrice": &o.blobGasPrice,
	}
	err = eachField(jx.DecodeBytes(receipt.JSON), func(d *jx.Decoder, key []byte) error {
		field := fields[string(key)]
		if field == nil {
			return d.Skip()
		}
		*field = new(word)
		return (*field).read(d)
	})
	if err != nil {
		return o, err
	}
	if o.gasUsed == nil {
		return o, errors.New("it has no gasUsed")
	}
	o.logs = make([]types.Log, len(receipt.Logs))
	for i, log := range receipt.Logs {
		o.logs[i].Address, o.logs[i].Topics = log.Address, log.Topics
		err = eachField(jx.DecodeBytes(log.JSON), func(d *jx.Decoder, key []byte) (err error) {
			if string(key) != "data" {
				return d.Skip()
			}
			o.logs[i].Data, err = readBytes(d)
			return err
		})
		if err != nil {
			return o, fmt.Errorf("log %d: %w", i, err)
		}
	}
	return o, nil
}

// paidFor counts the receipts before any at the end that used no gas. Those are
// system calls that a chain dresses up as transactions, like Polygon's state
// sync, and its nodes leave them out of traces and sometimes out of the block.
func paidFor(receipts []chain.Receipt) int {
	count := len(receipts)
	for ; count > 0; count-- {
		if last, err := parseOutcome(&receipts[count-1]); err != nil || !last.gasUsed.IsZero() {
			break
		}
	}
	return count
}

// compare returns the first way in which our run of a transaction differs from the node's.
func (o *outcome) compare(msg *core.Message, result *core.ExecutionResult, logs []*types.Log, blobFee *big.Int) error {
	switch {
	case o.status != nil && o.status.IsZero() != result.Failed():
		return fmt.Errorf("the receipt has status %d, but replay ended with error %v", o.status.Uint64(), result.Err) //nolint:errorlint // it may be nil
	case o.gasUsed.Uint64() != result.UsedGas:
		return fmt.Errorf("the receipt used %d gas, replay %d", o.gasUsed.Uint64(), result.UsedGas)
	case o.gasPrice != nil && !o.gasPrice.Eq(msg.GasPrice):
		return fmt.Errorf("the receipt's gas price is %s, replay's %s", o.gasPrice.Dec(), msg.GasPrice.Dec())
	case o.blobGasPrice != nil && len(msg.BlobHashes) > 0 && o.blobGasPrice.CmpBig(blobFee) != 0:
		return fmt.Errorf("the receipt's blob gas price is %s, replay's %s", o.blobGasPrice.Dec(), blobFee)
	case len(o.logs) != len(logs):
		return fmt.Errorf("the receipt has %d logs, replay %d", len(o.logs), len(logs))
	}
	for i, log := range logs {
		if want := &o.logs[i]; want.Address != log.Address || !slices.Equal(want.Topics, log.Topics) || !bytes.Equal(want.Data, log.Data) {
			return fmt.Errorf("log %d differs from the receipt's", i)
		}
	}
	return nil
}
