package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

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
	for name, other := range map[string]read{
		"by our own reads": own,
		"with clients' reads that are passed on": func(ctx context.Context, c *Client, _ *nodes.Process, account common.Address) error {
			_, err := c.Forward(ctx, "eth_getBalance", json.RawMessage(fmt.Sprintf(`["%s","0x1"]`, account)))
			return err
		},
		"with reads that go to it directly": func(ctx context.Context, _ *Client, anvil *nodes.Process, _ common.Address) error {
			return anvil.RPC().CallContext(ctx, nil, "eth_getBalance", common.Address{}, "0x1") // it has this one
		},
	} {
		t.Run(name, func(t *testing.T) {
			anvil := nodes.Anvil(t, "--fork-url", provider)
			anvil.Call(t, nil, "eth_getBalance", common.Address{}, "latest")
			anvil.Call(t, nil, "anvil_mine", 2)
			c, ctx := dial(t, Config{}, anvil.WSURL()), testkit.Context(t)
			var readers sync.WaitGroup
			for i, reader := range []read{own, own, other, other} {
				readers.Go(func() {
					for j := range 8 {
						if err := reader(ctx, c, anvil, common.Address{1, byte(i), byte(j)}); err != nil {
							t.Errorf("anvil has stopped answering: %v", err)
							return
						}
					}
				})
			}
			readers.Wait()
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
