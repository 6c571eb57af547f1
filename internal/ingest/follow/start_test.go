package follow

import (
	"bytes"
	"compress/gzip"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/ingesttest"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

// The ways in which nodes say that something is gone.
var (
	saysNull  = nodes.Reply{Result: "null"}
	saysError = nodes.Reply{Code: -32099, Message: "words that nobody has seen before"}
)

func keeps(blocks uint64, gone nodes.Reply) nodes.History {
	return nodes.History{Keeps: blocks, Gone: gone}
}

func imitating(t *testing.T, g *geth, profile nodes.Profile) *nodes.Proxy {
	p := nodes.NewProxy(t, g.HTTPURL())
	p.Imitate(profile)
	return p
}

func TestAnEmptyJournalStartsWhereTheNodeCanServeIt(t *testing.T) {
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	g := startGeth(t, devnet.ChainID)
	for range 12 { // only blocks 10, 20 and so on have transactions
		g.mine(9, 0)
		g.mine(1, 1)
	}
	emptyList := nodes.History{Keeps: 64, Gone: saysNull, ByMethod: map[string]nodes.Reply{"eth_getBlockReceipts": {Result: "[]"}}}
	check := func(name string, profile nodes.Profile, withState bool, first uint64, limit Limit) {
		t.Run(name, func(t *testing.T) {
			p := imitating(t, g, profile)
			r := newRig(t, p.HTTPURL())
			got := testkit.Must(FindStart(t.Context(), r.client, withState))
			if calls := ingesttest.CountCalls(p.TakeTraffic()); got.First != first || got.Limit != limit || calls > 100 {
				t.Fatalf("found %+v in %d calls, want block %d and limit %q", got, calls, first, limit)
			}
			r.cfg.ReceiptsOnly = !withState
			r.start()
			r.reach(ingesttest.Ref(g.Head()))
			testkit.Equal(t, "the oldest block", []uint64{r.journal.View().Oldest.Number}, first)
		})
	}
	// The last 64 blocks begin with 57. An eighth of what is there is left as a margin.
	check("all is there", nodes.Profile{}, true, 24, "")
	check("state, an error", nodes.Profile{States: keeps(64, saysError)}, true, 58+7, State)
	check("state, null", nodes.Profile{States: keeps(64, saysNull)}, true, 58+7, State)
	check("state that isn't needed", nodes.Profile{States: keeps(64, saysNull)}, false, 24, "")
	check("no state at all", nodes.Profile{Disabled: []string{"eth_getBalance"}, NoMethod: saysError}, true, 24, "")
	check("receipts, null", nodes.Profile{Receipts: keeps(64, saysNull)}, true, 51+8, Receipts)
	check("receipts, an empty list", nodes.Profile{Receipts: emptyList}, true, 51+8, Receipts)
	check("blocks", nodes.Profile{Blocks: keeps(64, saysError)}, true, 57+8, Blocks)
	check("the shortest counts", nodes.Profile{Blocks: keeps(80, saysNull), States: keeps(64, saysNull), Receipts: keeps(5, saysError)}, true, 111+1, Receipts)

	g.SetFinalized(g.Node.Chain().GetBlockByNumber(3))
	check("finalized is further back", nodes.Profile{}, true, 3, "")
	check("finalized is beyond the state", nodes.Profile{States: keeps(110, saysError)}, true, 12+13, State)
}

func TestAStartBlockThatTheNodeCannotServe(t *testing.T) {
	t.Parallel()
	g := startGeth(t, devnet.ChainID)
	g.mine(12, 1)
	for lacks, profile := range map[string]nodes.Profile{"receipts": {Receipts: keeps(5, saysNull)}, "blocks": {Blocks: keeps(5, saysError)}} {
		t.Run(lacks, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, imitating(t, g, profile).HTTPURL())
			r.cfg.StartBlock = new(uint64(2))
			r.start()
			reason := "has no " + lacks + " before block 8, so it can't serve --start-block 2"
			r.unready(reason)
			r.logs(reason)
		})
	}
}

func (r *rig) logs(text string) {
	r.t.Helper()
	testkit.Eventually(r.t, "the log says "+text, func() bool { return strings.Contains(r.log.String(), text) })
}

func TestAForkIsFollowedFromItsForkBlock(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	origin := nodes.Anvil(t, "--chain-id", "4242")
	origin.Call(t, nil, "anvil_mine", 120)
	provider := nodes.NewProxy(t, origin.HTTPURL())
	fork := nodes.Anvil(t, "--fork-url", provider.HTTPURL(), "--no-storage-caching")
	blocksAskedFor := func() int {
		calls := provider.TakeTraffic().Calls
		return calls["eth_getBlockByNumber"] + calls["eth_getBlockByHash"] + calls["eth_getBlockReceipts"]
	}
	blocksAskedFor()

	// With no block of its own yet, the fork block is the journal's head, and nothing is derived of it.
	r := follow(t, fork.WSURL())
	r.agree(fork.RPC())
	if view := r.journal.View(); view.Oldest.Number != 120 || !testkit.Must(r.journal.Derived(view.Oldest.Ref)).Missing() {
		t.Fatalf("the journal starts at %d", view.Oldest.Number)
	}
	for n := range uint64(12) {
		fork.Call(t, nil, "anvil_mine", 1)
		testkit.Eventually(t, "the block is stored", func() bool { return r.journal.View().Head.Number == 121+n })
	}
	if asked := blocksAskedFor(); asked > 6 {
		t.Errorf("the provider was asked %d times for a block", asked)
	}
	testkit.Equal(t, "the start", []Start{testkit.Must(FindStart(t.Context(), r.client, true))}, Start{First: 121, Wanted: 36, Head: 132, Limit: Fork})
	fork.Call(t, nil, "anvil_mine", 55)
	testkit.Eventually(t, "finality has passed the fork", func() bool { return r.journal.View().Finalized.Number == 187-64 })

	// It forks again, further on.
	origin.Call(t, nil, "anvil_mine", 200)
	fork.Kill()
	fork = nodes.Anvil(t, "--fork-url", provider.HTTPURL(), "--no-storage-caching", "--port", fork.Port())
	r.agree(fork.RPC())
	testkit.Equal(t, "the oldest block", []uint64{r.journal.View().Oldest.Number}, 320)
}

func TestAHardhatFork(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	origin := nodes.Anvil(t)
	origin.Call(t, nil, "anvil_mine", 20)
	fork := nodes.Hardhat(t, `forking: {url: "`+origin.HTTPURL()+`", blockNumber: 15}`)
	transfer(t, fork, 1)
	r := follow(t, fork.WSURL())
	r.agree(fork.RPC())
	testkit.Equal(t, "the oldest block", []uint64{r.journal.View().Oldest.Number}, 16)
}

func TestAnvilRestartedFromItsState(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	state := filepath.Join(t.TempDir(), "state.json")
	node := nodes.Anvil(t)
	for wei := range uint64(5) {
		transfer(t, node, wei)
	}
	var dump hexutil.Bytes
	node.Call(t, &dump, "anvil_dumpState")
	testkit.WriteFile(t, state, string(testkit.Must(io.ReadAll(testkit.Must(gzip.NewReader(bytes.NewReader(dump)))))))
	node = nodes.Anvil(t, "--state", state)
	client := ingesttest.Dial(t, upstream.Config{}, node.HTTPURL())
	for _, head := range []uint64{5, 6, 7} {
		got := testkit.Must(FindStart(t.Context(), client, true))
		testkit.Equal(t, "the start", []Start{got}, Start{First: 6, Head: head, Limit: State})
		transfer(t, node, 1)
	}
}
