package trace

import (
	"context"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/audit"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

// audited returns the changes, corrected where the node's state contradicts its diffs.
func (t *trace) audited(ctx context.Context, changes []chain.Change) ([]chain.Change, error) {
	a := t.auditor.Begin(audit.Block{
		Block: t.request.Block, Miner: t.body.Miner, BaseFee: t.body.BaseFeePerGas, Transactions: t.body.Transactions,
		Before: t.parent, After: t.post, SkipAfter: t.changedUnseen,
	})
	if err := a.Run(ctx, changes, nil); err != nil {
		return nil, err
	}
	return a.Corrected(), nil
}

// requestQueues are the contracts that a system call writes to after the transactions.
var requestQueues = []common.Address{
	params.WithdrawalQueueAddress, params.ConsolidationQueueAddress, params.BuilderDepositAddress, params.BuilderExitAddress,
}

// changedUnseen reports whether a key may have been changed by a step that the
// block's data is known to lack. That must not pass for a step of another kind.
func (t *trace) changedUnseen(key source.Key) bool {
	if key.Field == chain.Storage {
		return slices.Contains(requestQueues, key.Address)
	}
	// The block doesn't name its uncles' miners.
	return key.Field == chain.Balance && t.body.proofOfWork() && (key.Address == t.body.Miner || len(t.body.Uncles) > 0)
}

// proofOfWork tells a block that earns a reward from the others that have a difficulty.
// A sequencer's is 1, and validators seal theirs in more extra data than a miner may use.
func (b *body) proofOfWork() bool {
	return b.Difficulty.GtUint64(1) && uint64(len(common.FromHex(b.ExtraData))) <= params.MaximumExtraDataSize
}
