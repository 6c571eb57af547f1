package source

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/chain"
)

// Call is the value that a call, a creation or a SELFDESTRUCT moved, and that no revert took back.
type Call struct {
	From, To common.Address
	Amount   uint256.Int
	// Top says that it is the transaction's own.
	Top bool
}

// Payments is what a source knows of the ether in one transaction.
type Payments struct {
	// Calls are in the order in which they began.
	Calls                []Call
	Sender, FeeRecipient common.Address
	Fee, Tip             uint256.Int
}

// TransferList collects a block's ether transfers step by step. Every source writes
// through it, so that all agree on what a transfer is. Balanced completes it.
type TransferList []chain.Transfer

func (l *TransferList) add(t chain.Transfer) (added bool) {
	if added = !t.Amount.IsZero() && (t.HasFrom != t.HasTo || t.From != t.To); added {
		*l = append(*l, t)
	}
	return added
}

// AddTransaction adds a transaction's.
func (l *TransferList) AddTransaction(index int, p *Payments) {
	step, internal := chain.Step{Phase: chain.Transaction, TxIndex: uint32(index)}, uint32(0)
	for _, c := range p.Calls {
		t := chain.Transfer{Step: step, Kind: chain.Internal, Index: internal, From: c.From, To: c.To, HasFrom: true, HasTo: true, Amount: c.Amount}
		if c.Top {
			t.Kind = chain.TransactionValue
		}
		if l.add(t) && !c.Top {
			internal++
		}
	}
	l.add(chain.Transfer{Step: step, Kind: chain.Fee, From: p.Sender, HasFrom: true, Amount: p.Fee})
	l.add(chain.Transfer{Step: step, Kind: chain.Tip, To: p.FeeRecipient, HasTo: true, Amount: p.Tip})
}

// AddWithdrawals adds all of the block's.
func (l *TransferList) AddWithdrawals(withdrawals []*types.Withdrawal) {
	for i, w := range withdrawals {
		l.add(chain.Transfer{
			Step: chain.Step{Phase: chain.Withdrawals}, Kind: chain.Withdrawal, Index: uint32(i),
			To: w.Address, HasTo: true, Amount: *InWei(w), WithdrawalIndex: w.Index, ValidatorIndex: w.Validator,
		})
	}
}

// InWei returns a withdrawal's amount.
func InWei(withdrawal *types.Withdrawal) *uint256.Int {
	return new(uint256.Int).Mul(uint256.NewInt(withdrawal.Amount), uint256.NewInt(params.GWei))
}

// Balanced returns the transfers with the rewards and adjustments that make each step's come to its
// changes of balance. Any that they had are dropped first. Both lists must be in order.
func Balanced(transfers []chain.Transfer, changes []chain.Change) (balanced []chain.Transfer) {
	balanced = slices.Grow(balanced, len(transfers))
	for left := (unexplained{}); len(transfers)+len(changes) > 0; clear(left) {
		var step chain.Step
		if len(transfers) == 0 || len(changes) > 0 && changes[0].Compare(transfers[0].Step) < 0 {
			step = changes[0].Step
		} else {
			step = transfers[0].Step
		}
		for ; len(changes) > 0 && changes[0].Step == step; changes = changes[1:] {
			if c := &changes[0]; c.Field == chain.Balance {
				left.add(c.Address, new(uint256.Int).Sub(new(uint256.Int).SetBytes(c.Value), new(uint256.Int).SetBytes(c.Previous)))
			}
		}
		first := len(balanced)
		for ; len(transfers) > 0 && transfers[0].Step == step; transfers = transfers[1:] {
			if t := &transfers[0]; t.Kind != chain.Reward && t.Kind != chain.Adjustment {
				left.explain(t)
				balanced = append(balanced, *t)
			}
		}
		if len(left) > 0 {
			balanced = append(balanced[:first], left.correctFees(balanced[first:])...)
			balanced = append(balanced, left.transfers(step)...)
		}
	}
	return balanced
}

// unexplained is what accounts gained in a step beyond their transfers, in two's complement. It holds no zero.
type unexplained map[common.Address]uint256.Int

func (u unexplained) add(account common.Address, gain *uint256.Int) {
	sum := u[account]
	if u[account] = *sum.Add(&sum, gain); sum.IsZero() {
		delete(u, account)
	}
}

func (u unexplained) explain(t *chain.Transfer) {
	if t.HasFrom {
		u.add(t.From, &t.Amount)
	}
	if t.HasTo {
		u.add(t.To, new(uint256.Int).Neg(&t.Amount))
	}
}

// correctFees returns a step's transfers without a fee or a tip that its account's balance doesn't show. Some chains
// take fees in a token, or pay tips later. Others name a miner who isn't paid: the tip then goes to the account that got just that.
func (u unexplained) correctFees(step []chain.Transfer) (kept []chain.Transfer) {
	for _, t := range step {
		switch {
		case t.Kind == chain.Fee && u[t.From] == t.Amount:
			delete(u, t.From)
			continue
		case t.Kind == chain.Tip && u[t.To] == *new(uint256.Int).Neg(&t.Amount):
			delete(u, t.To)
			gains := u.transfers(t.Step)
			i := slices.IndexFunc(gains, func(gain chain.Transfer) bool { return gain.HasTo && gain.Amount == t.Amount })
			if i < 0 {
				continue
			}
			t.To = gains[i].To
			delete(u, t.To)
		}
		kept = append(kept, t)
	}
	return kept
}

// transfers returns one for each account, in order.
func (u unexplained) transfers(step chain.Step) (list []chain.Transfer) {
	for account, gain := range u {
		t := chain.Transfer{Step: step, Kind: chain.Adjustment}
		if t.Amount.Abs(&gain); gain.Sign() < 0 {
			t.From, t.HasFrom = account, true
		} else if t.To, t.HasTo = account, true; step.Phase == chain.Rewards {
			t.Kind = chain.Reward
		}
		list = append(list, t)
	}
	slices.SortFunc(list, func(a, b chain.Transfer) int { return a.ID(0).Compare(b.ID(0)) })
	return list
}
