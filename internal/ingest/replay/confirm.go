package replay

import (
	"github.com/ethereum/go-ethereum/common"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

// confirm compares the system calls and rewards with the node's state after the
// block. Receipts say nothing of either, and nodes differ: Hardhat has the beacon
// roots contract but never calls it, and proof of authority pays no reward. Where
// the node left a step out, confirm amends the plan to do the same.
func (x *execution) confirm() (amended bool, err error) {
	reproduced := x.finished && x.err == nil
	var written []chain.Change
	for _, change := range x.state.Changes() {
		if change.Field == chain.Storage && (change.Phase == chain.SystemBefore || reproduced && change.Phase == chain.SystemAfter) {
			written = append(written, change)
			x.post.WantSlot(source.SlotKey{Address: change.Address, Slot: change.Slot})
		}
	}
	mined, miner := reproduced && x.header.Difficulty.Sign() > 0, source.BalanceOf(x.evm.Context.Coinbase)
	if mined {
		x.post.Want(miner)
	}
	if err := x.fetch(x.post.Flush()...); err != nil {
		return false, err
	}
	for _, change := range written {
		switch x.post.Slots[source.SlotKey{Address: change.Address, Slot: change.Slot}].Hash() {
		case common.Hash(change.Value):
		case common.Hash(change.Previous):
			amended = amended || !x.plan.skippedCalls[change.Address]
			x.plan.skippedCalls[change.Address] = true
		default:
			return false, mismatch("the system call to %s left another value in slot %s", change.Address, change.Slot)
		}
	}
	if amended || !mined {
		return amended, nil
	}
	switch theirs := new(uint256.Int).SetBytes(x.post.Value(miner)); {
	case theirs.Eq(x.state.GetBalance(miner.Address)):
		return false, nil
	case x.plan.unrewarded:
		return false, mismatch("the miner %s has %s wei after the block, which no known reward explains", miner.Address, theirs.Dec())
	}
	x.plan.unrewarded = true
	return true, nil
}
