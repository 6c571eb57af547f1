package statediff

import (
	"context"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"
	"github.com/holiman/uint256"
)

// settle replaces what nodes are known to get wrong with what their state
// shows. All the faults are around contracts that are created or destroyed: a
// SELFDESTRUCT that was reverted, or that Cancun defused, is shown as a
// deletion, and a new contract is left out, or shown without its former balance.
//
// The state before a transaction is in its plain prestate. The state after it
// is in the next prestate that has the key, or else in the node after the block.
func (t *trace) settle(ctx context.Context, steps []map[common.Address]*transition) error {
	var suspects []int
	for i, step := range steps {
		if t.createsOrDeletes(i, step) {
			suspects = append(suspects, i)
		}
	}
	if len(suspects) > 0 {
		ask := traceQuery(&t.prestates, t.job.Block, tracer(prestateTracer, "includeEmpty"), parsePrestate)
		if err := t.node.ask(ctx, ask); err != nil {
			return err
		}
	}
	// The first pass only gathers the reads that the second needs.
	pass := func(keep bool) {
		for _, i := range suspects {
			for address, before := range t.doubtful(i, steps[i]) {
				if did := t.observe(i, address, before); keep {
					steps[i][address] = did
				}
			}
		}
	}
	pass(false)
	if err := t.node.ask(ctx, append(t.parent.flush(), t.post.flush()...)...); err != nil {
		return err
	}
	pass(true)
	return nil
}

// createsOrDeletes reports whether a transaction may have. Creating raises the creator's nonce.
func (t *trace) createsOrDeletes(i int, step map[common.Address]*transition) bool {
	tx := &t.body.Transactions[i]
	for address, did := range step {
		own := uint64(0)
		if address == tx.From {
			own = 1
		}
		if t.diffs[i].post[address] == nil || did.after.nonce > did.before.nonce+own {
			return true
		}
	}
	return tx.To == nil
}

// doubtful returns, as they were before transaction i, the accounts that its
// diff shows as deleted and those where it could have put a contract.
func (t *trace) doubtful(i int, step map[common.Address]*transition) prestate {
	doubtful, diff := prestate{}, t.diffs[i]
	for address, pre := range diff.pre {
		if diff.post[address] == nil {
			doubtful[address] = pre
		}
	}
	for address, pre := range t.prestates[i] {
		before := pre.over(account{})
		vacant := before.nonce == 0 && len(before.code) == 0 && address != t.body.Transactions[i].From
		// An ordinary new contract is shown rightly, as is an account that was only paid.
		shown := diff.post[address] != nil && (before.balance.IsZero() || step[address].after.nonce == 0 && diff.pre[address] != nil)
		if doubtful[address] != nil || vacant && !shown {
			doubtful[address] = pre
		}
	}
	return doubtful
}

// observe returns what transaction i did to an account, going by the state around it.
func (t *trace) observe(i int, address common.Address, pre *tracedAccount) *transition {
	did := &transition{before: pre.over(account{}), after: t.accountAfter(i, address), slots: map[common.Hash]slotTransition{}}
	gone := did.after.nonce == 0 && len(did.after.code) == 0
	for slot, before := range pre.storage {
		// A contract that is created at the same address later in the block has slots of its own.
		if after := t.slotAfter(i, slotKey{address, slot}); !gone {
			did.slots[slot] = slotTransition{before, after}
		}
	}
	return did
}

func (t *trace) accountAfter(i int, address common.Address) account {
	for next := i + 1; next < len(t.prestates); next++ {
		// A node that omits empty accounts from its prestates still shows one being filled.
		if pre := t.prestates[next][address]; pre != nil || t.diffs[next].post[address] != nil {
			return pre.over(account{})
		}
	}
	after := *t.post.wantAccount(address).account()
	for _, withdrawal := range t.body.Withdrawals {
		amount := new(uint256.Int).Mul(uint256.NewInt(withdrawal.Amount), uint256.NewInt(params.GWei))
		if withdrawal.Address == address && !after.balance.Lt(amount) {
			after.balance.Sub(&after.balance, amount)
		}
	}
	return after
}

func (t *trace) slotAfter(i int, key slotKey) common.Hash {
	for _, accounts := range t.prestates[i+1:] {
		if pre := accounts[key.address]; pre != nil {
			if value, ok := pre.storage[key.slot]; ok {
				return value
			}
		}
	}
	return t.post.wantSlot(key).hash()
}
