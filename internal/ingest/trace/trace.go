package trace

import (
	"bytes"
	"context"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/audit"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

// trace is one block's changes being read from the node's diffs.
type trace struct {
	*Source
	request source.Request
	body    body

	diffs        []query.Diff
	known        []*source.KnownHashes // nil without preimages
	prestates    []query.Prestate      // nil unless a diff is in doubt
	calls        [][]source.Call
	parent, post *query.State
	// withdrawsEther says that the block's withdrawals changed balances.
	withdrawsEther bool
}

// body is all of a block that trace needs.
type body struct {
	query.Outline[query.TxOutline]
	Uncles                []common.Hash
	ExtraData             string
	ParentBeaconBlockRoot *common.Hash
}

// transition is what a transaction did to one account.
type transition struct {
	before, after source.Account
	slots         map[common.Hash]slotTransition
}

type slotTransition struct{ before, after common.Hash }

// run returns the changes of the block's transactions and withdrawals, as the node's diffs have them.
func (t *trace) run(ctx context.Context) (*source.ChangeList, error) {
	if err := t.fetch(ctx); err != nil {
		return nil, err
	}
	steps := make([]map[common.Address]*transition, len(t.diffs))
	for i, diff := range t.diffs {
		steps[i] = transitions(diff)
		applyDelegations(&t.body.Transactions[i], steps[i], t.node.Client.ChainID())
	}
	for _, withdrawal := range t.body.Withdrawals {
		t.parent.Want(source.BalanceOf(withdrawal.Address))
		t.post.Want(source.BalanceOf(withdrawal.Address))
	}
	if err := t.correct(ctx, steps); err != nil {
		return nil, err
	}

	changes := new(source.ChangeList)
	for i, step := range steps {
		var known *source.KnownHashes
		if t.known != nil {
			known = t.known[i]
		}
		changes.BeginTransaction(i, t.body.Transactions[i].Hash)
		addTransitions(changes, step, known)
	}
	t.addWithdrawals(changes, steps)
	return changes, nil
}

func addTransitions(c *source.ChangeList, step map[common.Address]*transition, known *source.KnownHashes) {
	for address, did := range step {
		if destroyed := c.AddAccount(address, &did.before, &did.after); destroyed {
			continue
		}
		for slot, values := range did.slots {
			c.AddSlot(source.SlotKey{Address: address, Slot: slot}, values.before, values.after, known)
		}
	}
}

func (t *trace) fetch(ctx context.Context) error {
	block := query.Block(&t.body, t.request.Block)
	calls := []*query.Call{block}
	if len(t.request.Receipts) > 0 {
		calls = append(calls, query.Diffs(&t.diffs, t.request.Block))
		if name := t.cfg.PreimageTracer; t.wantsPreimages(t.request) {
			calls = append(calls, query.Traces(&t.known, t.request.Block, query.Tracer(name), PreimageParsers[name]))
		}
	}
	if err := t.node.Ask(ctx, calls...); err != nil {
		return query.BlockError(block, err)
	}
	if t.cfg.KnownRules && !t.body.WithdrawalsMatch() {
		return query.ErrWithdrawals
	}
	for i, receipt := range t.request.Receipts {
		if i == len(t.body.Transactions) {
			t.body.Transactions = append(t.body.Transactions, query.TxOutline{Hash: receipt.TxHash})
		}
		// Only a transaction that an L2 makes for itself can change nothing.
		if len(t.diffs[i].Pre)+len(t.diffs[i].Post) == 0 && costSomething(&receipt) && audit.PaidOutsideEVM(&t.body.Transactions[i]) == nil {
			return fmt.Errorf("the diff of transaction %s is empty, though it paid for gas", receipt.TxHash)
		}
	}
	return nil
}

func costSomething(receipt *chain.Receipt) bool {
	paid, err := query.ParseOutcome(receipt)
	return err == nil && !paid.GasUsed.IsZero() && paid.GasPrice != nil && !paid.GasPrice.IsZero()
}

// transitions reads a diff as it is. pre has each changed account whole, with
// those of its changed slots that were not zero; post has only the new values,
// and of the slots only those that are not zero.
func transitions(d query.Diff) map[common.Address]*transition {
	step := map[common.Address]*transition{}
	for address, pre := range d.Pre {
		did := &transition{before: pre.Over(source.Account{}), slots: map[common.Hash]slotTransition{}}
		for slot, value := range pre.Storage {
			did.slots[slot] = slotTransition{before: value}
		}
		step[address] = did
	}
	for address, post := range d.Post {
		did := step[address]
		if did == nil {
			did = &transition{slots: map[common.Hash]slotTransition{}}
			step[address] = did
		}
		did.after = post.Over(did.before)
		for slot, value := range post.Storage {
			did.slots[slot] = slotTransition{before: did.slots[slot].before, after: value}
		}
	}
	return step
}

// applyDelegations works out the code that a transaction's EIP-7702
// authorizations leave, because several nodes' diffs don't show it being cleared.
func applyDelegations(tx *query.TxOutline, step map[common.Address]*transition, chainID uint64) {
	used := map[common.Address]uint64{tx.From: 1} // nonces
	for _, authorization := range tx.Authorizations() {
		authority, err := authorization.Authority()
		did := step[authority]
		if err != nil || did == nil || !authorization.ChainID.IsZero() && authorization.ChainID.CmpUint64(chainID) != 0 {
			continue
		}
		_, delegated := types.ParseDelegation(did.before.Code)
		nonce := did.before.Nonce + used[authority]
		if len(did.before.Code) > 0 && !delegated || authorization.Nonce != nonce || did.after.Nonce <= nonce {
			continue
		}
		used[authority]++
		did.after.Code = nil
		if authorization.Address != (common.Address{}) {
			did.after.Code = types.AddressToDelegation(authorization.Address)
		}
	}
}

// addWithdrawals adds none if a recipient's balance is as the transactions left
// it: Gnosis Chain pays its withdrawals in a token.
func (t *trace) addWithdrawals(changes *source.ChangeList, steps []map[common.Address]*transition) {
	paid := map[common.Address]*transition{}
	for _, withdrawal := range t.body.Withdrawals {
		if withdrawal.Amount == 0 {
			continue
		}
		address, key := withdrawal.Address, source.BalanceOf(withdrawal.Address)
		if paid[address] == nil {
			var left source.Account
			left.Balance.SetBytes(t.parent.Value(key))
			for _, step := range steps {
				if did := step[address]; did != nil {
					left.Balance = did.after.Balance
				}
			}
			if bytes.Equal(left.Balance.Bytes(), t.post.Value(key)) {
				return
			}
			paid[address] = &transition{before: left, after: left}
		}
		balance := &paid[address].after.Balance
		balance.Add(balance, source.InWei(withdrawal))
	}
	t.withdrawsEther = true
	changes.Begin(chain.Withdrawals)
	addTransitions(changes, paid, nil)
}
