package source_test

import (
	"fmt"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/testkit"
)

// Account 1 sends a transaction, whose receipt says that it paid 10 and that 3 of those were a tip. The block's miner is 2.
func TestFeesAreHeldAgainstTheBalances(t *testing.T) {
	for name, test := range map[string]struct {
		gains map[byte]int
		want  []string
	}{
		"as on Ethereum":            {map[byte]int{1: -10, 2: 3}, []string{"fee 1>0 10", "tip 0>2 3"}},
		"a signer takes the tip":    {map[byte]int{1: -10, 4: 7, 5: 3}, []string{"fee 1>0 10", "tip 0>5 3", "adjustment 0>4 7"}},
		"tips are paid out later":   {map[byte]int{1: -10}, []string{"fee 1>0 10"}},
		"fees are taken in a token": {nil, nil},
		"a fee that isn't stated":   {map[byte]int{1: -12, 2: 4}, []string{"fee 1>0 10", "tip 0>2 3", "adjustment 1>0 2", "adjustment 0>2 1"}},
	} {
		var (
			changes   source.ChangeList
			transfers source.TransferList
		)
		changes.BeginTransaction(0, common.Hash{})
		for account, gain := range test.gains {
			changes.AddAccount(common.Address{account}, &source.Account{Balance: uint256.Int{100}}, &source.Account{Balance: uint256.Int{uint64(100 + gain)}})
		}
		transfers.AddTransaction(0, &source.Payments{Sender: common.Address{1}, FeeRecipient: common.Address{2}, Fee: uint256.Int{10}, Tip: uint256.Int{3}})
		sorted := changes.Finish(0).Changes
		once := source.Balanced(transfers, sorted)
		testkit.Equal(t, name, describeTransfers(once), test.want...)
		testkit.Equal(t, name+", balanced again", source.Balanced(once, sorted), once...)
	}
}

func describeTransfers(transfers []chain.Transfer) (lines []string) {
	for _, t := range transfers {
		lines = append(lines, fmt.Sprintf("%s %d>%d %d", t.Kind, t.From[0], t.To[0], t.Amount.Uint64()))
	}
	return lines
}

// sameTransfers takes trace to lack only what its changes do.
func sameTransfers(t *testing.T, traced, replayed *chain.Derived) {
	t.Helper()
	var want []chain.Transfer
	for _, transfer := range replayed.Transfers {
		if transfer.Phase == chain.Transaction || transfer.Phase == chain.Withdrawals {
			want = append(want, transfer)
		}
	}
	testkit.Equal(t, "the transfers by trace", traced.Transfers, want...)
}
