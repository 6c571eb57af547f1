package doctor

import (
	"regexp"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

// expect runs the doctor, and looks for each pattern in its table, with white space as single blanks.
func expect(t *testing.T, urls []string, usable bool, patterns ...string) string {
	t.Helper()
	var out strings.Builder
	err := Run(t.Context(), Config{Upstream: upstream.Config{URLs: urls}, Out: &out})
	t.Log("\n" + out.String())
	if (err == nil) != usable {
		t.Errorf("got %v", err)
	}
	table := strings.Join(strings.Fields(out.String()), " ")
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(table) {
			t.Errorf("no %q", pattern)
		}
	}
	return out.String()
}

func geth(t *testing.T, chainID int64, cfg devnet.Config) *testkit.Chain {
	cfg.Genesis = testkit.GenesisWithID(chainID)
	c := testkit.NewChain(t, cfg)
	c.Add(testkit.Pay(0, testkit.Addr(1), 1), testkit.Pay(1, testkit.Addr(2), 1))
	c.Add()
	return c
}

func TestGethThatDoesEverything(t *testing.T) {
	t.Parallel()
	c := geth(t, devnet.ChainID, devnet.Config{})
	c.SetSafe(c.Head())
	c.SetFinalized(c.Chain().GetBlockByNumber(1))
	table := expect(t, []string{c.WSURL()}, true,
		"on chain 1337", "Receipts ok by eth_getBlockReceipts; 2 in block 1 pass", "Announcements ok", "Batches ok", "Pending txs ok",
		"Finality ok safe is block 2, finalized is block 1", "Account updates ok", "Tracer ok", "Preimages ok", "Ether transfers ok from replay", "Older blocks ok", "Older state ok")
	if strings.Contains(table, "FAILS") {
		t.Error("a row fails")
	}
}

func TestGethWithLess(t *testing.T) {
	t.Parallel()
	node := geth(t, devnet.ChainID, devnet.Config{NoDebug: true})
	p := nodes.NewProxy(t, node.HTTPURL())
	p.SetFault(func(x *nodes.Exchange) {
		for _, c := range x.Calls {
			switch {
			case len(x.Calls) > 30:
				x.Body = []byte(`{"id":null,"error":{"code":-32600,"message":"batch too large"}}`)
			case c.Method == "web3_clientVersion":
				c.Answer(`"evil\u001b[2J\nnode SECRETSECRETSECRET"`)
			case c.Method == "eth_getBalance" && strings.Contains(string(c.Params), node.Chain().Genesis().Hash().Hex()):
				c.Fail(-32000, "missing trie node")
			case c.Param(0) == "safe":
				c.Answer("null")
			}
		}
	})
	table := expect(t, []string{p.HTTPURL() + "/SECRETSECRETSECRET"}, true,
		"Announcements limited .* --ws", "Batches limited 25 calls at once are accepted", "Finality limited no safe",
		"Account updates ok .* plain state reads", "Tracer limited .* add debug to --http.api", "Older state limited .* starts at block 2, not 0")
	if strings.Contains(table, "SECRET") || strings.Contains(table, "\x1b") {
		t.Errorf("a key or an escape shows: %q", table)
	}
}

func TestChainsOfUnknownRules(t *testing.T) {
	t.Parallel()
	expect(t, []string{geth(t, 4242, devnet.Config{}).WSURL()}, true, "Account updates limited trace: ", "Preimages ok from keccak256PreimageTracer",
		"Ether transfers ok from callTracer")
	expect(t, []string{geth(t, 4242, devnet.Config{NoDebug: true}).WSURL()}, true, "Account updates limited off: .*--genesis")
}

func TestDevelopmentNodes(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	paid := func(node *nodes.Process) []string {
		var hash string
		node.Call(t, &hash, "eth_sendTransaction", map[string]any{"from": testkit.Addr(0), "to": testkit.Addr(1), "value": "0x1"})
		testkit.Eventually(t, "it is mined", func() (mined bool) {
			var receipt map[string]any
			node.Call(t, &receipt, "eth_getTransactionReceipt", hash)
			return receipt != nil
		})
		return []string{node.WSURL()}
	}
	anvil := nodes.Anvil(t)
	expect(t, []string{anvil.WSURL()}, true, "Node ok anvil", "Receipts untried", "Account updates untried", "Tracer untried", "Preimages untried")
	expect(t, paid(anvil), true, "Receipts ok", "Account updates ok .* tried on block 1", "Tracer ok", "Preimages ok")
	fork := nodes.Anvil(t, "--fork-url", anvil.HTTPURL())
	expect(t, []string{fork.WSURL()}, true, "Account updates untried", "Tracer untried", "Older blocks ok .* is a fork", "Limits limited .* may freeze")
	expect(t, paid(fork), true, "Account updates ok .* tried on block 2", "Tracer ok")
	expect(t, paid(nodes.Hardhat(t)), true, "Node ok Hardhat", "Receipts limited fetched one by one", "Account updates ok", "Tracer limited")
}

func TestAChainThatHasOutrunItsRules(t *testing.T) {
	t.Parallel()
	rules := devnet.MainnetRules()
	rules.PragueTime, rules.OsakaTime = nil, nil
	p := nodes.NewProxy(t, geth(t, devnet.ChainID, devnet.Config{}).WSURL())
	table := func() string {
		var out strings.Builder
		testkit.OK(t, Run(t.Context(), Config{Upstream: upstream.Config{URLs: []string{p.WSURL()}}, Genesis: rules, Out: &out}))
		return strings.Join(strings.Fields(out.String()), " ")
	}
	testkit.Contains(t, table(),
		"Account updates limited replay fails on block 1, so its changes would come from trace, without system calls", "a fork that these rules lack")

	// Before Cancun there are no system calls, so the fallback lacks nothing.
	p.SetFault(nodes.Edit("eth_getBlockByHash", func(c *nodes.Call) { c.Replace(`"parentBeaconBlockRoot"`, `"unknown"`) }))
	testkit.Contains(t, table(), "its changes would come from trace: ", "Preimages ok from keccak256PreimageTracer")
}

func TestANodeWithLittleHistory(t *testing.T) {
	t.Parallel()
	c, reth := geth(t, devnet.ChainID, devnet.Config{}), nodes.RethMinimal
	c.Grow(6, testkit.Pay(0, testkit.Addr(1), 1))
	reth.Receipts.Keeps = 4
	p := nodes.NewProxy(t, c.HTTPURL())
	p.Imitate(reth)
	expect(t, []string{p.WSURL()}, true, "Receipts ok", "Account updates ok", "Older blocks limited .* receipts, so a new journal starts no earlier than block 5")
}

func TestNodesThatCannotBeUsed(t *testing.T) {
	t.Parallel()
	c := geth(t, devnet.ChainID, devnet.Config{})
	p := nodes.NewProxy(t, c.HTTPURL())
	p.SetFault(nodes.Without("eth_getBlockReceipts", "eth_getTransactionReceipt"))
	expect(t, []string{p.WSURL()}, false, "Receipts FAILS .* lacks 2 of its 2 receipts")
	p.SetFault(nodes.Without("eth_getBlock"))
	expect(t, []string{p.WSURL()}, false, "Head FAILS .* add eth to --http.api")
	expect(t, []string{c.WSURL(), geth(t, 4242, devnet.Config{}).WSURL()}, false, "Node FAILS on chain 4242, but the first upstream is on chain 1337")

	nowhere := "ws://" + testkit.FreeAddr(t)
	expect(t, []string{nowhere, c.WSURL()}, false, "Upstream 1 Node FAILS .* check that the node is running", "Receipts ok")
	expect(t, []string{nowhere}, false, "^$")
	expect(t, nil, false, "^$")
}

func TestASkippedHeightIsNoFault(t *testing.T) {
	t.Parallel()
	c := geth(t, devnet.ChainID, devnet.Config{})
	c.Add()
	p := nodes.NewProxy(t, c.HTTPURL())
	p.SetFault(nodes.Refuse(nil, "requested epoch was a null round", `["0x2"`))
	expect(t, []string{p.WSURL()}, true, "Receipts ok .* 2 in block 1")
}
