package trace

import (
	"context"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

// correct replaces what nodes are known to get wrong with what their state
// shows. All the faults are around contracts that are created or destroyed: a
// SELFDESTRUCT that was reverted, or that came after Cancun, is shown as a
// deletion, and a new contract is left out, or shown without its former balance.
//
// The state before a transaction is in its plain prestate. The state after it
// is in the next prestate that has the key, or else in the node after the block.
func (t *trace) correct(ctx context.Context, steps []map[common.Address]*transition) error {
	var suspects []int
	for i, step := range steps {
		if t.createsOrDeletes(i, step) {
			suspects = append(suspects, i)
		}
	}
	if len(suspects) > 0 {
		ask := query.Traces(&t.prestates, t.request.Block, query.Tracer(query.PrestateTracer, "includeEmpty"), query.ParsePrestate)
		if err := t.node.Ask(ctx, ask); err != nil {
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
	if err := t.node.Ask(ctx, append(t.parent.Flush(), t.post.Flush()...)...); err != nil {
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
		if t.diffs[i].Post[address] == nil || did.after.Nonce > did.before.Nonce+own {
			return true
		}
	}
	return tx.To == nil
}

// doubtful returns, as they were before transaction i, the accounts that its
// diff shows as deleted and those where it could have put a contract.
func (t *trace) doubtful(i int, step map[common.Address]*transition) query.Prestate {
	doubtful, diff := query.Prestate{}, t.diffs[i]
	for address, pre := range diff.Pre {
		if diff.Post[address] == nil {
			doubtful[address] = pre
		}
	}
	for address, pre := range t.prestates[i] {
		before := pre.Over(source.Account{})
		vacant := before.Nonce == 0 && len(before.Code) == 0 && address != t.body.Transactions[i].From
		// An ordinary new contract is shown rightly, as is an account that was only paid.
		shown := diff.Post[address] != nil && (before.Balance.IsZero() || step[address].after.Nonce == 0 && diff.Pre[address] != nil)
		if doubtful[address] != nil || vacant && !shown {
			doubtful[address] = pre
		}
	}
	return doubtful
}

// observe returns what transaction i did to an account, going by the state around it.
func (t *trace) observe(i int, address common.Address, pre *query.TracedAccount) *transition {
	did := &transition{before: pre.Over(source.Account{}), after: t.accountAfter(i, address), slots: map[common.Hash]slotTransition{}}
	gone := did.after.Nonce == 0 && len(did.after.Code) == 0
	for slot, before := range pre.Storage {
		// A contract that is created at the same address later in the block has slots of its own.
		if after := t.slotAfter(i, source.SlotKey{Address: address, Slot: slot}); !gone {
			did.slots[slot] = slotTransition{before, after}
		}
	}
	return did
}

func (t *trace) accountAfter(i int, address common.Address) source.Account {
	for next := i + 1; next < len(t.prestates); next++ {
		// A node that omits empty accounts from its prestates still shows one being filled.
		if pre := t.prestates[next][address]; pre != nil || t.diffs[next].Post[address] != nil {
			return pre.Over(source.Account{})
		}
	}
	after := *t.post.WantAccount(address).Fields()
	for _, withdrawal := range t.body.Withdrawals {
		if amount := source.InWei(withdrawal); withdrawal.Address == address && !after.Balance.Lt(amount) {
			after.Balance.Sub(&after.Balance, amount)
		}
	}
	return after
}

func (t *trace) slotAfter(i int, key source.SlotKey) common.Hash {
	for _, accounts := range t.prestates[i+1:] {
		if pre := accounts[key.Address]; pre != nil {
			if value, ok := pre.Storage[key.Slot]; ok {
				return value
			}
		}
	}
	return t.post.WantSlot(key).Hash()
}
