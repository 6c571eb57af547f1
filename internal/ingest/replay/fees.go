package replay

import (
	"context"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/tracing"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/ingest/audit"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

// A development node with the OP Stack's rules runs Ethereum's EVM, but charges
// more and burns nothing. Hardhat's receipts state the fees, and anvil's prestates
// show them, as do the vaults' balances after a lone transaction. Where nothing does, the audit finds them after the transactions.

var vaults = []common.Address{audit.BaseFeeVault, audit.L1FeeVault, audit.OperatorFeeVault}

// isPaid reports whether the node's balance of a vault changes over the block.
func (r *replay) isPaid(vault common.Address) bool {
	key := source.BalanceOf(vault)
	return r.post.Wants(key) && !slices.Equal(r.parent.Value(key), r.post.Value(key))
}

// prepareFees fetches what observedFee needs, if the node pays the vaults.
func (r *replay) prepareFees(ctx context.Context) error {
	var paid []source.Key
	for _, vault := range vaults {
		if r.isPaid(vault) {
			paid = append(paid, source.BalanceOf(vault))
		}
	}
	if len(paid) > 0 && len(r.messages) > 1 && r.tracer && r.spareTracer {
		if err := r.fetch(r.prestateCall(true)); err != nil {
			return err
		}
	}
	return r.audit.ReadAgain(ctx, paid) // the last transaction's fees are taken from them
}

// chargeFees takes the fees that transaction i's receipt states. That is before it runs, as on the node.
func (x *execution) chargeFees(i int) {
	if receipt := &x.receipts[i]; receipt.L1Fee != nil {
		x.charge(i, new(uint256.Int).Add(&receipt.L1Fee.Int, receipt.OperatorFee()))
	}
}

func (x *execution) charge(i int, fee *uint256.Int) {
	if sender := x.messages[i].From; x.state.GetBalance(sender).Lt(fee) {
		x.fail(mismatch("the sender of transaction %d cannot pay its L2 fees", i))
	} else {
		x.state.SubBalance(sender, fee, tracing.BalanceDecreaseGasBuy)
	}
}

// payFees gives the vaults their shares of transaction i.
func (x *execution) payFees(i int) {
	for _, vault := range vaults {
		if !x.isPaid(vault) {
			continue
		}
		fee := x.statedFee(i, vault)
		if fee == nil {
			// The base fee is in the gas price, which the sender has paid.
			if fee = x.observedFee(i, vault); vault != audit.BaseFeeVault {
				x.charge(i, fee)
			}
		}
		x.state.AddBalance(vault, fee, tracing.BalanceIncreaseRewardTransactionFee)
	}
}

// statedFee returns a vault's share by transaction i's receipt, or nil if that is not an L2's.
func (x *execution) statedFee(i int, vault common.Address) *uint256.Int {
	switch receipt := &x.receipts[i]; {
	case receipt.L1Fee == nil || x.body.BaseFeePerGas == nil:
		return nil
	case vault == audit.L1FeeVault:
		return &receipt.L1Fee.Int
	case vault == audit.OperatorFeeVault:
		return receipt.OperatorFee()
	default:
		return new(uint256.Int).Mul(&x.body.BaseFeePerGas.Int, &receipt.GasUsed.Int)
	}
}

// observedFee returns how much more the node has in a vault after transaction i, if that touched it.
func (x *execution) observedFee(i int, vault common.Address) *uint256.Int {
	theirs := new(uint256.Int)
	switch {
	case len(x.messages) > 1 && (x.prestates == nil || x.prestates[i][vault] == nil):
		return theirs
	case i+1 < len(x.messages):
		*theirs = x.prestates[i+1][vault].Over(source.Account{}).Balance
	default:
		theirs.SetBytes(x.post.Value(source.BalanceOf(vault)))
	}
	if _, less := theirs.SubOverflow(theirs, x.state.GetBalance(vault)); less {
		theirs.Clear()
	}
	return theirs
}
