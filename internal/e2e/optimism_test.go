package e2e_test

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

func TestSubscribersGetAnOPNodesBalances(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	for name, fault := range map[string]nodes.Fault{"with a tracer": nil, "without": nodes.Without("debug_")} {
		t.Run(name, func(t *testing.T) {
			anvil := nodes.Anvil(t, "--optimism")
			const l1Block = "0x4200000000000000000000000000000000000015"
			anvil.Call(t, nil, "anvil_setStorageAt", l1Block, "0x1", common.Hash{28: 1}) // L1's base fee
			anvil.Call(t, nil, "anvil_setStorageAt", l1Block, "0x3", common.Hash{18: 1}) // its scalar
			proxy := nodes.NewProxy(t, anvil.WSURL())
			proxy.SetFault(fault)
			server := inprocess.Start(t, app.Config{}, proxy.WSURL())
			testkit.AwaitReady(t, server.Addr)
			feed := testkit.WebSocket.Open(t, server.Addr, everyUpdate)

			const blocks = 3
			balances := map[string]any{}
			balanceAt := func(address string, number uint64) (balance string) {
				anvil.Call(t, &balance, "eth_getBalance", address, hexutil.Uint64(number))
				return balance
			}
			proxy.TakeTraffic()
			// Each block waits for the last one's updates, so that it has one transaction.
			for item, mined := (testkit.Item{Marker: true}), uint64(0); !item.Marker || item.Number < blocks; {
				if item.Marker && item.Number == mined {
					anvil.Call(t, nil, "eth_sendTransaction", map[string]any{"from": testkit.Addr(0), "to": testkit.Addr(1), "value": "0x1"})
					mined++
				}
				item = feed.Take(t, 1)[0]
				if update := item.Fields(); update["balanceUpdate"] != nil {
					address := update["address"].(string)
					if balances[address] == nil {
						balances[address] = balanceAt(address, 0)
					}
					if update["previous"] != balances[address] {
						t.Fatalf("%s, but the balance was %s", item, balances[address])
					}
					balances[address] = update["balanceUpdate"]
				}
			}
			if traces := proxy.TakeTraffic().Calls["debug_traceBlockByHash"]; traces > 0 && fault == nil {
				t.Errorf("%d traces, any of which can freeze an anvil that is mining", traces)
			}
			// The sender, the recipient, the miner, and the vaults for the base fee and the L1 fee.
			if len(balances) != 5 {
				t.Errorf("got the balances %v, want five", balances)
			}
			for address, got := range balances {
				if want := balanceAt(address, blocks); got != want {
					t.Errorf("%s has %s, want %s", address, got, want)
				}
			}
		})
	}
}
