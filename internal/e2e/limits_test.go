package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

func TestAForkedAnvilKeepsMining(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	provider := nodes.NewProxy(t, nodes.Anvil(t).HTTPURL())
	provider.SetFault(func(x *nodes.Exchange) { x.Delay(40 * time.Millisecond) })
	for name, args := range map[string][]string{"at once": nil, "at intervals": {"--block-time", "0.2"}} {
		t.Run(name, func(t *testing.T) {
			anvil := nodes.Anvil(t, append(args, "--fork-url", provider.HTTPURL())...)
			server := inprocess.Start(t, app.Config{}, anvil.WSURL())
			testkit.AwaitReady(t, server.Addr)
			feed, ctx := testkit.WebSocket.Open(t, server.Addr, allUpdates), testkit.Context(t)
			unseen := map[string]bool{}
			for i := range 12 {
				to := common.Address{0xf0, byte(i)}
				unseen[strings.ToLower(to.Hex())] = true
				tx := map[string]any{"from": alice, "to": to, "value": "0x1"}
				testkit.OK(t, anvil.RPC().CallContext(ctx, nil, "eth_sendTransaction", tx))
			}
			for len(unseen) > 0 {
				address, _ := feed.Take(t, 1)[0].Fields()["address"].(string)
				delete(unseen, address)
			}
		})
	}
}
