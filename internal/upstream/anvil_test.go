package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// distantAnvil returns the URL of an anvil that is 40 ms away.
func distantAnvil(t *testing.T) string {
	provider := nodes.NewProxy(t, nodes.Anvil(t).HTTPURL())
	provider.SetFault(func(x *nodes.Exchange) { x.Delay(40 * time.Millisecond) })
	return provider.HTTPURL()
}

func TestAForkedAnvilIsNotFrozen(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	provider := distantAnvil(t)
	// Each reads an account that anvil has yet to fetch, at a block that is not its latest.
	type read func(ctx context.Context, c *Client, anvil *nodes.Process, account common.Address) error
	own := func(ctx context.Context, c *Client, _ *nodes.Process, account common.Address) error {
		_, err := c.Call(ctx, "eth_getStorageAt", account, "0x1", "0x1")
		return err
	}
	for name, others := range map[string]struct {
		count byte
		read  read
	}{
		"by our own reads": {3, own},
		"with clients' reads that are passed on": {3, func(ctx context.Context, c *Client, _ *nodes.Process, account common.Address) error {
			_, err := c.Forward(ctx, "eth_getBalance", json.RawMessage(fmt.Sprintf(`["%s","0x1"]`, account)))
			return err
		}},
		"with a client that reads from it directly": {1, func(ctx context.Context, _ *Client, anvil *nodes.Process, _ common.Address) error {
			return anvil.RPC().CallContext(ctx, nil, "eth_getBalance", common.Address{}, "0x1") // it has this one
		}},
	} {
		t.Run(name, func(t *testing.T) {
			anvil := nodes.Anvil(t, "--fork-url", provider)
			anvil.Call(t, nil, "eth_getBalance", common.Address{}, "latest")
			anvil.Call(t, nil, "anvil_mine", 2)
			c, ctx := dial(t, Config{}, anvil.WSURL()), testkit.Context(t)
			var (
				readers sync.WaitGroup
				done    atomic.Bool
			)
			for reader := range others.count {
				readers.Go(func() {
					for i := byte(0); !done.Load(); i++ {
						if err := others.read(ctx, c, anvil, common.Address{1, reader, i}); err != nil {
							t.Errorf("another's read failed: %v", err)
							return
						}
					}
				})
			}
			defer readers.Wait()
			defer done.Store(true)
			for i := range 8 {
				if err := own(ctx, c, anvil, common.Address{2, byte(i)}); err != nil {
					t.Fatalf("anvil has stopped answering: %v", err)
				}
			}
		})
	}
}

func TestOnlyAForkIsReadInTurn(t *testing.T) {
	t.Parallel()
	anvil := nodes.Anvil(t)
	p := nodes.NewProxy(t, anvil.HTTPURL())
	c := dial(t, Config{}, p.HTTPURL())
	expect := func(inTurn bool, calls int) {
		t.Helper()
		testkit.Must(c.Call(t.Context(), "eth_getBalance", common.Address{}, "latest"))
		if got, limits := p.TakeTraffic().Calls["eth_getBalance"], c.Active().Limits(); got != calls || limits.ReadsInTurn != inTurn {
			t.Errorf("a read took %d calls, with %+v", got, limits)
		}
	}
	expect(false, 1)
	anvil.Call(t, nil, "anvil_reset", map[string]any{"forking": map[string]any{"jsonRpcUrl": nodes.Anvil(t).HTTPURL()}})
	testkit.OK(t, c.Active().Verify(t.Context())) // as the follower does when the chain changes
	expect(true, 2)
}

func TestAForkFetchesNoSlotOfAContractThatItCreated(t *testing.T) {
	t.Parallel()
	provider := nodes.NewProxy(t, nodes.Anvil(t).HTTPURL())
	anvil := nodes.Anvil(t, "--fork-url", provider.HTTPURL())
	var accounts []common.Address
	anvil.Call(t, &accounts, "eth_accounts")
	anvil.Call(t, nil, "evm_setAutomine", false)
	anvil.Call(t, nil, "evm_mine")
	anvil.Call(t, nil, "eth_sendTransaction", map[string]any{"from": accounts[0], "data": "0x602a600155"}) // slot 1 = 42
	anvil.Call(t, nil, "anvil_mine", 2)
	var fetched atomic.Bool
	contract := crypto.CreateAddress(accounts[0], 0)
	provider.SetFault(nodes.Edit("eth_getStorageAt", func(c *nodes.Call) {
		fetched.CompareAndSwap(false, common.HexToAddress(c.Param(0)) == contract)
	}))
	c := dial(t, Config{}, anvil.WSURL())
	for block, want := range map[string]common.Hash{"0x1": {}, "0x2": {31: 42}} {
		if got := testkit.Must(c.Call(t.Context(), "eth_getStorageAt", contract, "0x1", block)); string(got) != `"`+want.Hex()+`"` {
			t.Errorf("at block %s got %s, want %s", block, got, want)
		}
	}
	if fetched.Load() {
		t.Error("anvil fetched the slot under its lock")
	}
}
