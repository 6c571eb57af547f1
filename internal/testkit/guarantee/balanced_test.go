package guarantee_test

import (
	"slices"
	"testing"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
)

func TestBalancedRejectsBooksThatDoNotBalance(t *testing.T) {
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{})
	pay := testkit.Invoke(0, testkit.Forwarder, contracts.Forwarder.Call("pay", testkit.Addr(1))).Paying(7)
	txs := []testkit.Tx{pay, pay, testkit.Invoke(1, testkit.Token, contracts.Token.Call("mint", testkit.Addr(2), 5)), testkit.Withdraw(testkit.Addr(1), 3)}
	abandoned, kept := chain.On(chain.Head(), pay), chain.Add(txs...)
	history := func(stream testkit.Stream) []testkit.Item {
		q := testkit.Query{Stream: stream}
		return slices.Concat(chain.Want(q, abandoned), testkit.Removals(chain.Want(q, abandoned)), chain.Want(q, kept), []testkit.Item{testkit.End(kept)})
	}
	transfers, updates := history(testkit.Transfers), history(testkit.Updates)
	testkit.OK(t, guarantee.Balanced(transfers, updates))

	// The first payment's items are its value, an internal transfer, its fee and its tip. They are sent, removed, and sent in the kept block.
	const removal, internal = 5, 9
	withdrawal := len(transfers) - 2
	with := func(i int, key string, value any) []testkit.Item {
		fields := transfers[i].Fields()
		fields[key] = value
		return slices.Replace(slices.Clone(transfers), i, i+1, testkit.NewItem(fields))
	}
	for name, broken := range map[string][]testkit.Item{
		"a transfer is lost":              slices.Delete(slices.Clone(transfers), internal, internal+1),
		"one comes twice":                 slices.Insert(slices.Clone(transfers), internal, transfers[internal]),
		"a removal is lost":               slices.Delete(slices.Clone(transfers), removal, removal+1),
		"an amount is wrong":              with(internal, "amount", "0x8"),
		"a payee is wrong":                with(internal, "to", testkit.Addr(2)),
		"it is in the wrong step":         with(internal, "transactionHash", kept.Transactions()[1].Hash()),
		"a withdrawal is called a reward": with(withdrawal, "kind", "reward"),
		"ether passes for a token":        with(internal, "token", testkit.Token),
	} {
		if guarantee.Balanced(broken, updates) == nil {
			t.Errorf("%s, and the books balance", name)
		}
	}
	if guarantee.Balanced(nil, nil) == nil {
		t.Error("empty books balance")
	}
}
