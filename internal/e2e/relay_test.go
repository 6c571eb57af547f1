package e2e

import (
	"encoding/json"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

// Neither has whole transactions in a filter, or a syncing subscription; Hardhat has no whole ones at all.
func TestRelayedSubscriptionsWorkOnDevelopmentNodes(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	for name, start := range map[string]func(testing.TB, ...string) *nodes.Process{"anvil": nodes.Anvil, "Hardhat": nodes.Hardhat} {
		t.Run(name, func(t *testing.T) {
			node := start(t)
			node.Call(t, nil, "evm_setAutomine", false)
			for _, url := range []string{node.HTTPURL(), node.WSURL()} {
				addr := inprocess.Start(t, app.Config{}, url).Addr
				pending := subscribePlain(t, addr, "newPendingTransactions", true)
				var hash string
				var want map[string]any
				node.Call(t, &hash, "eth_sendTransaction", map[string]any{"from": alice, "to": bob, "value": "0x7"})
				node.Call(t, &want, "eth_getTransactionByHash", hash)
				got, _ := pending.take(1)[0].(map[string]any)
				for _, field := range []string{"hash", "from", "to", "nonce", "value"} {
					sameValues(t, field+" from "+url, got[field], want[field])
				}
				sameValues(t, "syncing", subscribePlain(t, addr, "syncing").take(1), []any{false})
			}
		})
	}
}

func TestHashesAreNeverPassedOffAsTransactions(t *testing.T) {
	t.Parallel()
	r, proxy := behindProxy(t, (*nodes.Proxy).HTTPURL)
	const method = "eth_newPendingTransactionFilter"
	proxy.SetFault(nodes.Edit(method, func(c *nodes.Call) { c.Fail(-32602, "invalid params") }))
	_ = refusal(t, testkit.Call(testkit.Context(t), testkit.Connect(t, r.Addr), nil, "eth_subscribe", "newPendingTransactions", true), -32004)

	proxy.SetFault(func(x *nodes.Exchange) {
		for _, c := range x.Find(method) {
			c.Params = nil // the node takes no notice of them
		}
	})
	ours, geths := subscribePlain(t, r.Addr, "newPendingTransactions", true), subscribePlain(t, r.NodeAddr(), "newPendingTransactions", true)
	_, raw := signedPayment(r, 0)
	testkit.Result[any](t, r.Addr, "eth_sendRawTransaction", raw)
	sameValues(t, "the transaction", ours.take(1), geths.take(1))
}

func TestSyncingIsTheNodesSubscriptionWhereItHasOne(t *testing.T) {
	t.Parallel()
	r, proxy := behindProxy(t, (*nodes.Proxy).WSURL)
	proxy.SetFault(nodes.Without("eth_syncing"))
	s := subscribePlain(t, r.Addr, "syncing")
	var ended bool
	testkit.OK(t, testkit.Call(testkit.Context(t), s.socket, &ended, "eth_unsubscribe", s.id))
	sameValues(t, "unsubscribing", ended, true)

	proxy.SetFault(nodes.Without("eth_syncing", "eth_subscribe"))
	_ = refusal(t, testkit.Call(testkit.Context(t), s.socket, nil, "eth_subscribe", "syncing"), -32004)
}

func TestSyncingTellsEachSubscriberTheStatusAndItsChanges(t *testing.T) {
	t.Parallel()
	proxy := nodes.NewProxy(t, testkit.NewChain(t, devnet.Config{}).HTTPURL())
	addr := inprocess.Start(t, app.Config{Upstream: upstream.Config{HealthInterval: 10 * time.Millisecond}}, proxy.HTTPURL()).Addr
	var polls atomic.Int32
	reports := func(status string) {
		proxy.SetFault(nodes.Edit("eth_syncing", func(c *nodes.Call) { polls.Add(1); c.Answer(status) }))
	}
	reports(`{"currentBlock":"0x1"}`)
	subscribers := make([]*plainSubscription, 2)
	for i := range subscribers {
		subscribers[i] = subscribePlain(t, addr, "syncing")
		sameValues(t, "at first", subscribers[i].take(1)[0], map[string]any{"syncing": true, "status": map[string]any{"currentBlock": "0x1"}})
	}
	testkit.Eventually(t, "the same status has come again", func() bool { return polls.Load() > 2 })
	reports("false")
	for _, s := range subscribers {
		sameValues(t, "next", s.take(1), []any{false})
	}
}

func TestAnEmptyParameterIsNoneWhereThereIsNoFilter(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	var heads []*plainSubscription
	for _, empty := range []json.RawMessage{[]byte("{}"), []byte("[]"), []byte("null"), []byte("false")} {
		heads = append(heads, subscribePlain(t, r.Addr, "newHeads", empty))
		subscribePlain(t, r.Addr, "syncing", empty)
		subscribePlain(t, r.Addr, "newPendingTransactions", empty)
	}
	geths := subscribePlain(t, r.NodeAddr(), "newHeads")
	r.Add()
	want := geths.take(1)
	for _, ours := range heads {
		sameValues(t, "the head", ours.take(1), want)
	}
	// An option that would be ignored is refused, as geth does.
	for _, name := range []string{"newHeads", "syncing", "newPendingTransactions"} {
		for _, addr := range []string{r.NodeAddr(), r.Addr} {
			_ = refusal(t, testkit.Call(testkit.Context(t), testkit.Connect(t, addr), nil, "eth_subscribe", name, map[string]any{"fromBlock": "0x0"}), -32602)
		}
	}
}
