package source_test

import (
	"math/big"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

var (
	baseFeeVault     = common.HexToAddress("0x4200000000000000000000000000000000000019")
	l1FeeVault       = common.HexToAddress("0x420000000000000000000000000000000000001a")
	operatorFeeVault = common.HexToAddress("0x420000000000000000000000000000000000001b")
)

// setL1Fees writes to the L1Block contract. A plain transfer then pays 1,600,000,001 wei for L1, and 147,900 to the operator.
func (n devNode) setL1Fees() {
	packed := func(high, highShift, low, lowShift int64) common.Hash {
		word := new(big.Int).Lsh(big.NewInt(high), uint(highShift))
		return common.BigToHash(word.Or(word, new(big.Int).Lsh(big.NewInt(low), uint(lowShift))))
	}
	for slot, value := range map[hexutil.Uint]common.Hash{
		1: packed(0, 0, 1e9, 0), 3: packed(1000, 96, 2000, 64), 7: packed(0, 0, 5, 0), 8: packed(7e6, 64, 900, 0),
	} {
		n.Call(n.t, nil, "hardhat_setStorageAt", "0x4200000000000000000000000000000000000015", slot, value)
	}
}

func TestOptimismDevelopmentNodes(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	anvil := func(t testing.TB) *nodes.Process { return nodes.Anvil(t, "--optimism") }
	feesInReceipts := nodes.Edit("eth_getBlockReceipts", func(c *nodes.Call) {
		c.EditList(func(receipts []object) []object {
			for _, receipt := range receipts {
				receipt["l1Fee"], receipt["operatorFeeScalar"], receipt["operatorFeeConstant"] = "0x5f5e1001", "0x6acfc0", "0x384"
			}
			return receipts
		})
	})
	for name, test := range map[string]struct {
		start func(testing.TB) *nodes.Process
		fault nodes.Fault
		// unstated says that nothing tells which transaction paid what.
		unstated bool
	}{
		"anvil":                         {start: anvil},
		"anvil without a tracer":        {start: anvil, fault: nodes.Without("debug_"), unstated: true},
		"anvil with Hardhat's receipts": {start: anvil, fault: together(nodes.Without("debug_"), feesInReceipts)},
		"Hardhat 3":                     {start: func(t testing.TB) *nodes.Process { return nodes.Hardhat3(t, "--chain-type", "op") }},
	} {
		t.Run(name, func(t *testing.T) {
			n := newDevNode(t, test.start(t))
			proxy := nodes.NewProxy(t, n.HTTPURL())
			proxy.SetFault(test.fault)
			n.sources = newSources(t, proxy.HTTPURL(), nil)
			n.setL1Fees()
			n.send(testkit.Addr(0), testkit.Pay(0, stranger, 1), testkit.Pay(0, stranger, 2))
			changes := n.mine()

			wantL1, wantOperator := []string{"tx0 balance 0>1600000001", "tx1 balance 1600000001>3200000002"}, []string{"tx0 balance 0>147900", "tx1 balance 147900>295800"}
			if test.unstated {
				wantL1, wantOperator = []string{"system balance 0>3200000002"}, []string{"system balance 0>295800"}
			}
			n.expect(changes, l1FeeVault, wantL1...)
			n.expect(changes, operatorFeeVault, wantOperator...)
			if got := summary(changes, baseFeeVault); len(got) != len(wantL1) {
				t.Errorf("the base fee vault has the changes %q, want %d", got, len(wantL1))
			}
			if got := slices.ContainsFunc(changes.Changes, isSystemBalance); got != test.unstated {
				t.Errorf("a system step changes a balance: %v\n%s", got, describeAll(changes.Changes))
			}

			n.Call(t, nil, "hardhat_setNonce", testkit.Addr(0), "0x77")
			again, err := n.sources.replay.Derive(t.Context(), n.sources.requestAt(t, 1))
			testkit.OK(t, err)
			sameChanges(t, "after a cheat code", again.Changes, changes.Changes)
		})
	}
}

func isSystemBalance(c chain.Change) bool {
	return c.Phase == chain.SystemAfter && c.Field == chain.Balance
}
