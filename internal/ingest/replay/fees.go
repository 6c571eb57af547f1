package replay

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/tracing"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/ingest/audit"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

// A development node with the OP Stack's rules runs Ethereum's EVM, but charges
// more and burns nothing. Hardhat's receipts state the fees, and anvil's diffs
// show them. Where neither does, the audit finds them after the transactions.

var vaults = []common.Address{audit.BaseFeeVault, audit.L1FeeVault, audit.OperatorFeeVault}

// isPaid reports whether the node's balance of a vault changes over the block.
func (r *replay) isPaid(vault common.Address) bool {
	key := source.BalanceOf(vault)
	return r.post.Wants(key) && !slices.Equal(r.parent.Value(key), r.post.Value(key))
}

// fetchFees gets what paying the vaults needs, if the node pays them.
func (r *replay) fetchFees() error {
	paid := slices.DeleteFunc(slices.Clone(vaults), func(vault common.Address) bool { return !r.isPaid(vault) })
	for _, vault := range paid {
		r.parent.WantAccount(vault)
	}
	calls := r.parent.Flush()
	if len(paid) > 0 && r.prestates != nil {
		calls = append(calls, query.Optional(query.Diffs(&r.diffs, r.request.Block)))
	}
	return r.fetch(calls...)
}

// chargeFees takes the fees that transaction i's receipt states. That is before it runs, as on the node.
func (x *execution) chargeFees(i int) {
	receipt, sender := &x.receipts[i], x.messages[i].From
	if receipt.L1Fee == nil {
		return
	}
	fees := new(uint256.Int).Add(&receipt.L1Fee.Int, receipt.OperatorFee())
	if x.state.GetBalance(sender).Lt(fees) {
		x.fail(mismatch("the sender of transaction %d cannot pay the L1 fee in its receipt", i))
		return
	}
	x.state.SubBalance(sender, fees, tracing.BalanceDecreaseGasBuy)
}

// payFees gives the vaults their shares of transaction i.
func (x *execution) payFees(i int) {
	receipt := &x.receipts[i]
	pay := func(vault common.Address, fee *uint256.Int) {
		if x.isPaid(vault) {
			x.state.AddBalance(vault, fee, tracing.BalanceIncreaseRewardTransactionFee)
		}
	}
	switch {
	case receipt.L1Fee != nil:
		pay(audit.L1FeeVault, &receipt.L1Fee.Int)
		pay(audit.OperatorFeeVault, receipt.OperatorFee())
		if baseFee := x.body.BaseFeePerGas; baseFee != nil {
			pay(audit.BaseFeeVault, new(uint256.Int).Mul(&baseFee.Int, &receipt.GasUsed.Int))
		}
	case x.diffs != nil:
		for _, address := range append(slices.Clip(vaults), x.messages[i].From) {
			if after := x.diffs[i].Post[address]; after != nil && after.Balance != nil {
				x.state.note(address)
				x.state.SetBalance(address, after.Balance.Clone(), tracing.BalanceChangeUnspecified)
			}
		}
	}
}
