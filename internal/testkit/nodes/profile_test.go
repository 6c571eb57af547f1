package nodes

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
)

func dial(t *testing.T, url string) *rpc.Client {
	client, err := rpc.DialContext(t.Context(), url)
	testkit.OK(t, err)
	t.Cleanup(client.Close)
	return client
}

func same[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// reply returns a call's result, or its error's code and message.
func reply(client *rpc.Client, method string, params ...any) string {
	var result json.RawMessage
	err := client.Call(&result, method, params...)
	if failure, is := errors.AsType[rpc.Error](err); is {
		return fmt.Sprint(failure.ErrorCode(), " ", failure)
	} else if err != nil {
		return err.Error()
	}
	return string(result)
}

func TestAProfileChangesAnswers(t *testing.T) {
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{})
	blocks := append([]testkit.Block{chain.Head()}, chain.Grow(6, testkit.Pay(0, testkit.Token, 1))...)
	proxy := NewProxy(t, chain.HTTPURL())
	proxy.Imitate(Profile{
		Version: "other/v1",
		States: History{Keeps: 2, Gone: Reply{Code: -1, Message: "no state at {number}"}, ByMethod: map[string]Reply{
			"debug_traceBlockByHash": {Result: "[]"},
		}},
		Receipts: History{Keeps: 3},
		Blocks:   History{Keeps: 5, Gone: Reply{Code: 4444, Message: "pruned"}},
		Disabled: []string{"net_"}, NoMethod: Reply{Code: -2, Message: "{method} is off"},
		Tracers: map[string][]string{"prestateTracer": nil}, NoTracer: Reply{Code: -3, Message: "no {tracer}"},
	})
	client, sender := dial(t, proxy.WSURL()), testkit.Addr(0)
	diff := map[string]any{"tracer": "prestateTracer", "tracerConfig": map[string]bool{"diffMode": true}}
	for _, c := range []struct {
		method string
		params []any
		want   string
	}{
		{"web3_clientVersion", nil, `"other/v1"`},
		{"net_version", nil, "-2 net_version is off"},
		{"eth_getTransactionCount", []any{sender, "latest"}, `"0x6"`},
		{"eth_getTransactionCount", []any{sender, hexutil.Uint(5)}, `"0x5"`},
		{"eth_getTransactionCount", []any{sender, hexutil.Uint(4)}, "-1 no state at 4"},
		{"eth_getStorageAt", []any{sender, "0x0", map[string]any{"blockHash": blocks[4].Hash()}}, "-1 no state at 4"},
		{"debug_traceBlockByHash", []any{blocks[6].Hash(), diff}, `"result":{"0x`}, // not a diff
		{"debug_traceBlockByHash", []any{blocks[5].Hash(), diff}, "[]"},
		{"debug_traceBlockByHash", []any{blocks[6].Hash(), map[string]any{"tracer": "callTracer"}}, "-3 no callTracer"},
		{"eth_getBlockReceipts", []any{blocks[4].Hash()}, `"blockNumber":"0x4"`},
		{"eth_getBlockReceipts", []any{blocks[3].Hash()}, "null"},
		{"eth_getTransactionReceipt", []any{blocks[3].Transactions()[0].Hash()}, "null"},
		{"eth_getBlockByNumber", []any{"0x2", false}, `"number":"0x2"`},
		{"eth_getBlockByNumber", []any{"0x1", false}, "4444 pruned"},
		{"eth_getBlockByNumber", []any{"0x0", false}, `"number":"0x0"`},
	} {
		got, isPart := reply(client, c.method, c.params...), strings.Contains(c.want, ":")
		if got != c.want && (!isPart || !strings.Contains(got, c.want)) {
			t.Errorf("%s%v: got %s, want %s", c.method, c.params, got, c.want)
		}
	}
	same(t, proxy.TakeHits(), Hits{Gone: 6})
}

func TestAProfileChangesTraces(t *testing.T) {
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{})
	delegating := func(to common.Address) testkit.Tx {
		tx := testkit.Pay(0, common.Address{0xab}, 1)
		tx.Delegate = &to
		return tx
	}
	paid, cleared := chain.Add(delegating(testkit.Token)).Hash(), chain.Add(delegating(common.Address{})).Hash()
	proxy := NewProxy(t, chain.HTTPURL())
	client := dial(t, proxy.WSURL())
	const absent = `"0xab00000000000000000000000000000000000000":{"balance":"0x0"`
	for _, c := range []struct {
		block          common.Hash
		tracer, option string
		text           string
		fromGeth       bool
	}{
		{cleared, prestateTracer, "diffMode", `"code":"0x"`, true},
		{cleared, prestateTracer, "diffMode", "codeHash", true},
		{paid, prestateTracer, "diffMode", absent, false},
		{paid, prestateTracer, "disableCode", absent, false},
		{paid, "keccak256PreimageTracer", "", `"message":"tracer not found"},"result":null`, false},
	} {
		for isGeth, profile := range map[bool]Profile{true: {}, false: Erigon} {
			proxy.Imitate(profile)
			got := reply(client, "debug_traceBlockByHash", c.block, traceOptions{c.tracer, map[string]any{c.option: true}})
			if strings.Contains(got, c.text) != (isGeth == c.fromGeth) {
				t.Errorf("%+v: got %s from %q", c, got, profile.Version)
			}
		}
	}
}

func TestAProfileHasLimits(t *testing.T) {
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{})
	head := chain.Add().Hash()
	over := Reply{Code: -1, Message: "over"}
	batch := func(client *rpc.Client, methods ...string) {
		calls := make([]rpc.BatchElem, len(methods))
		for i, method := range methods {
			calls[i] = rpc.BatchElem{Method: method, Result: new(any)}
		}
		_ = client.BatchCall(calls)
	}
	for name, c := range map[string]struct {
		profile Profile
		use     func(*testing.T, *Proxy, *rpc.Client)
		want    Hits
	}{
		"batch": {Profile{Batch: Limit{2, over}}, func(_ *testing.T, _ *Proxy, client *rpc.Client) {
			batch(client, "eth_chainId", "eth_chainId")
			batch(client, "eth_chainId", "eth_chainId", "eth_chainId")
		}, Hits{Batch: 1}},
		"batched debug": {Profile{BatchedDebug: over}, func(t *testing.T, _ *Proxy, client *rpc.Client) {
			same(t, reply(client, "debug_traceBlockByHash", head), "[]")
			batch(client, "eth_chainId", "debug_traceBlockByHash")
		}, Hits{BatchedDebug: 1}},
		"rate": {Profile{Rate: Limit{2, over}, RatePeriod: time.Hour}, func(t *testing.T, _ *Proxy, client *rpc.Client) {
			batch(client, "eth_chainId", "eth_chainId", "eth_chainId")
			same(t, reply(client, "eth_chainId"), "-1 over")
		}, Hits{Rate: 2}},
		"traces": {Profile{Traces: Limit{1, over}}, func(t *testing.T, proxy *Proxy, client *rpc.Client) {
			var second string
			proxy.SetFault(func(*Exchange) {
				proxy.SetFault(nil)
				second = reply(client, "debug_traceBlockByHash", head)
			})
			same(t, reply(client, "debug_traceBlockByHash", head), "[]")
			same(t, reply(client, "debug_traceBlockByHash", head), "[]")
			proxy.TakeTraffic() // its lock orders the read
			same(t, second, "-1 over")
		}, Hits{Traces: 1}},
		"connections": {Profile{Connections: 1}, func(t *testing.T, proxy *Proxy, _ *rpc.Client) {
			dial(t, proxy.WSURL())
			if _, err := rpc.DialContext(t.Context(), proxy.WSURL()); err == nil {
				t.Error("a second connection was taken")
			}
		}, Hits{Connections: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			proxy := NewProxy(t, chain.HTTPURL())
			proxy.Imitate(c.profile)
			c.use(t, proxy, dial(t, proxy.HTTPURL()))
			same(t, proxy.TakeHits(), c.want)
		})
	}
}
