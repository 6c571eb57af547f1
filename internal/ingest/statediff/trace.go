package statediff

import (
	"context"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/internal/chain"
)

// trace is one block's changes being read from the node's diffs.
type trace struct {
	*Differ
	job  Job
	body outline[txOutline]

	diffs        []diff
	known        []*knownHashes // nil without preimages
	prestates    []prestate     // nil unless a diff is in doubt
	parent, post *remoteState
}

// transition is what a transaction did to one account.
type transition struct {
	before, after account
	slots         map[common.Hash]slotTransition
}

type slotTransition struct{ before, after common.Hash }

// Trace reads the changes of the block's transactions from the node's
// prestateTracer, and adds its withdrawals. It sees no system call or reward.
func (d *Differ) Trace(ctx context.Context, job Job) (*chain.Derived, error) {
	t := &trace{Differ: d, job: job, parent: newRemoteState(job.Parent), post: newRemoteState(job.Hash)}
	if err := t.fetch(ctx); err != nil {
		return nil, err
	}
	steps := make([]map[common.Address]*transition, len(t.diffs))
	for i, diff := range t.diffs {
		steps[i] = diff.transitions()
		applyDelegations(&t.body.Transactions[i], steps[i], d.report.chainID)
	}
	for _, withdrawal := range t.body.Withdrawals {
		t.parent.wantAccount(withdrawal.Address)
		t.post.wantAccount(withdrawal.Address)
	}
	if err := t.settle(ctx, steps); err != nil {
		return nil, err
	}

	var changes changeList
	for i, step := range steps {
		var known *knownHashes
		if t.known != nil {
			known = t.known[i]
		}
		changes.beginTransaction(i, t.body.Transactions[i].Hash)
		changes.addTransitions(step, known)
	}
	t.addWithdrawals(&changes, steps)
	return changes.finish(t.known != nil || len(steps) == 0), nil
}

func (c *changeList) addTransitions(step map[common.Address]*transition, known *knownHashes) {
	for address, did := range step {
		if destroyed := c.addAccount(address, &did.before, &did.after); destroyed {
			continue
		}
		for slot, values := range did.slots {
			c.addSlot(slotKey{address, slot}, values.before, values.after, known)
		}
	}
}

func (t *trace) fetch(ctx context.Context) error {
	block := blockQuery(&t.body, t.job.Block)
	queries := []*query{block}
	if len(t.job.Receipts) > 0 {
		queries = append(queries, traceQuery(&t.diffs, t.job.Block, tracer(prestateTracer, "diffMode"), parseDiff))
		if name := t.report.PreimageTracer; name != "" && !t.job.Frugal {
			queries = append(queries, traceQuery(&t.known, t.job.Block, tracer(name), preimageParsers[name]))
		}
	}
	if err := t.node.ask(ctx, queries...); err != nil {
		return blockError(block, err)
	}
	if t.report.Rules != "" && !t.body.withdrawalsMatch() {
		return errWithdrawals
	}
	for i, receipt := range t.job.Receipts {
		if i == len(t.body.Transactions) {
			t.body.Transactions = append(t.body.Transactions, txOutline{Hash: receipt.TxHash})
		}
		// Only a transaction that an L2 makes for itself can change nothing.
		if len(t.diffs[i].pre)+len(t.diffs[i].post) == 0 && costSomething(&receipt) {
			return fmt.Errorf("the diff of transaction %s is empty, though it paid for gas", receipt.TxHash)
		}
	}
	return nil
}

func costSomething(receipt *chain.Receipt) bool {
	paid, err := parseOutcome(receipt)
	return err == nil && !paid.gasUsed.IsZero() && paid.gasPrice != nil && !paid.gasPrice.IsZero()
}

// transitions takes a diff at its word. pre has each changed account whole, with
// those of its changed slots that were not zero; post has only the new values,
// and of the slots only those that are not zero.
func (d diff) transitions() map[common.Address]*transition {
	step := map[common.Address]*transition{}
	for address, pre := range d.pre {
		did := &transition{before: pre.over(account{}), slots: map[common.Hash]slotTransition{}}
		for slot, value := range pre.storage {
			did.slots[slot] = slotTransition{before: value}
		}
		step[address] = did
	}
	for address, post := range d.post {
		did := step[address]
		if did == nil {
			did = &transition{slots: map[common.Hash]slotTransition{}}
			step[address] = did
		}
		did.after = post.over(did.before)
		for slot, value := range post.storage {
			did.slots[slot] = slotTransition{before: did.slots[slot].before, after: value}
		}
	}
	return step
}

// applyDelegations works out the code that a transaction's EIP-7702
// authorizations leave, because several nodes' diffs don't show it being cleared.
func applyDelegations(tx *txOutline, step map[common.Address]*transition, chainID uint64) {
	used := map[common.Address]uint64{tx.From: 1} // nonces
	for _, authorization := range tx.authorizations() {
		authority, err := authorization.Authority()
		did := step[authority]
		if err != nil || did == nil || !authorization.ChainID.IsZero() && authorization.ChainID.CmpUint64(chainID) != 0 {
			continue
		}
		_, delegated := types.ParseDelegation(did.before.code)
		nonce := did.before.nonce + used[authority]
		if len(did.before.code) > 0 && !delegated || authorization.Nonce != nonce || did.after.nonce <= nonce {
			continue
		}
		used[authority]++
		did.after.code = nil
		if authorization.Address != (common.Address{}) {
			did.after.code = types.AddressToDelegation(authorization.Address)
		}
	}
}

// addWithdrawals takes each recipient's new balance from the node and not from
// the amounts, since Gnosis Chain pays its withdrawals in a token.
func (t *trace) addWithdrawals(changes *changeList, steps []map[common.Address]*transition) {
	changes.begin(chain.Withdrawals)
	done := map[common.Address]bool{}
	for _, withdrawal := range t.body.Withdrawals {
		address := withdrawal.Address
		if done[address] || withdrawal.Amount == 0 {
			continue
		}
		done[address] = true
		before := account{balance: t.parent.accounts[address].balance.Int}
		for _, step := range steps {
			if did := step[address]; did != nil {
				before.balance = did.after.balance
			}
		}
		changes.addAccount(address, &before, &account{balance: t.post.accounts[address].balance.Int})
	}
}
