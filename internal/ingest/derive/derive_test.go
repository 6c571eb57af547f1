package derive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

var write = testkit.Invoke(0, testkit.Layouts, contracts.Layouts.Call("push", common.Address{1}, 1))

func TestEveryBranchGetsItsChanges(t *testing.T) {
	r := newRig(t, devnet.Config{})
	genesis := r.Head()
	abandoned, canonical := r.Branch(genesis, 5, write), r.Grow(20, write)
	r.follow(abandoned...)
	r.follow(canonical...)
	r.start()
	r.expect("replay", slices.Concat(canonical, abandoned)...)
	if changes := r.changes(genesis); changes.Missing() || len(changes.Changes) > 0 {
		t.Errorf("genesis has %+v", changes)
	}
	if view := r.Journal.View(); view.Ready != 20 || view.Source.Name != "replay" || !r.logged(view.Source.Reason) {
		t.Errorf("the account head is %d and the source %+v, which the log must give", view.Ready, view.Source)
	}
}

func TestBlockHashFollowsTheBlocksOwnBranch(t *testing.T) {
	r := newRig(t, devnet.Config{})
	side := r.Branch(r.Head(), 3)
	side = append(side, r.On(side[2], testkit.Tx{Data: program.New().Push(1).Op(vm.BLOCKHASH).Push(0).Op(vm.SSTORE).Bytes()}))
	r.follow(side...)
	r.follow(r.Grow(5)...)
	r.start()
	if !slices.ContainsFunc(r.changes(side[3]).Changes, func(c chain.Change) bool {
		return c.Phase == chain.Transaction && bytes.Equal(c.Value, side[0].Hash().Bytes())
	}) {
		t.Error("the hash of the branch's own block 1 was not stored")
	}
}

func TestBlocksAreWorkedOnTogether(t *testing.T) {
	r := newRig(t, devnet.Config{})
	blocks := r.Grow(4, write)
	r.follow(blocks...)
	var refused atomic.Int64
	r.proxy.SetFault(func(x *nodes.Exchange) {
		if calls := x.Find("eth_getBlockByHash"); len(calls) > 0 && calls[0].Param(0) == blocks[0].Hash().Hex() {
			refused.Add(1)
			calls[0].Answer("null")
		}
	})
	r.start()
	r.expect("replay", blocks[1:]...)
	awaitAtLeast(t, &refused, 5*minFailures)
	if ready := r.Journal.View().Ready; ready != 0 {
		t.Errorf("the account head passed a block that has no changes: it is %d", ready)
	}
	r.proxy.SetFault(nil)
	r.expect("replay", blocks[0])
}

func TestPrunedBlocksAreMarkedInBulk(t *testing.T) {
	testkit.SkipIfShort(t)
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	r := newRig(t, devnet.Config{Pruned: true})
	var blocks []testkit.Block
	for range 7 {
		blocks = append(blocks, r.Grow(100)...)
	}
	r.follow(blocks...)
	kept := slices.IndexFunc(blocks, func(b testkit.Block) bool { return r.Node.Chain().HasState(b.Root()) }) + 1
	r.start()
	r.expect("missing", blocks[:kept]...)
	r.expect("replay", blocks[kept:]...)
	r.awaitCount(r.Metrics.MissingChanges, float64(kept))
	if fetched := r.proxy.TakeTraffic().Calls["eth_getBlockByHash"] - len(blocks[kept:]); kept < 500 || fetched > kept/4 {
		t.Errorf("%d blocks are pruned, and %d requests were spent on fetching them", kept, fetched)
	}
}

// Near the head that answer comes from a node that lags behind a load balancer.
func TestFreshBlockIsNotTakenForPruned(t *testing.T) {
	testkit.SkipIfShort(t)
	r := newRig(t, devnet.Config{})
	blocks := r.Grow(2, write)
	r.follow(blocks...)
	var refused atomic.Int64
	r.proxy.SetFault(nodes.Refuse(&refused, "missing trie node", `{"blockHash":"`+blocks[0].Hash().Hex()))
	r.start()
	testkit.AwaitText(t, r.log.String, "trying again")
	awaitAtLeast(t, &refused, 2*refused.Load())
	r.proxy.SetFault(nil)
	r.expect("replay", blocks...)
}

func TestForgottenBlockGetsAnotherChance(t *testing.T) {
	r := newRig(t, devnet.Config{})
	forgotten, other := r.On(r.Head(), write), r.Add()
	r.follow(forgotten)
	r.follow(other)
	r.proxy.SetFault(nodes.Refuse(nil, "block not found", forgotten.Hash().Hex()))
	r.start()
	r.expect("missing", forgotten)
	r.expect("replay", other)

	r.proxy.SetFault(nil)
	r.follow(r.Move(forgotten))
	r.expect("replay", forgotten)
}

// However little time is allowed, an outage or a journal that fails costs no block.
func TestTroubleThatPasses(t *testing.T) {
	testkit.SkipIfShort(t)
	r := newRig(t, devnet.Config{})
	r.GiveUpAfter = time.Nanosecond
	var writes, refused atomic.Int64
	r.Write = func(ctx context.Context, update chain.Update) error {
		if writes.Add(1)%3 != 0 {
			return errors.New("no leader")
		}
		return r.Journal.Apply(ctx, update)
	}
	r.start()
	r.awaitSource("replay")
	for _, trouble := range []nodes.Fault{
		func(x *nodes.Exchange) { refused.Add(1); x.HangUp = true },
		func(x *nodes.Exchange) {
			refused.Add(1)
			for _, call := range x.Calls {
				call.Fail(-32000, "this API key is suspended")
			}
		},
	} {
		refused.Store(0)
		r.proxy.SetFault(trouble)
		block := r.Add(write)
		r.follow(block)
		awaitAtLeast(t, &refused, 36) // the third try, and twice the node's health
		r.proxy.SetFault(nil)
		r.expect("replay", block)
	}
}

func TestChaos(t *testing.T) {
	r := newRig(t, devnet.Config{})
	blocks := r.Grow(24, write, testkit.Withdraw(common.Address{2}, 1))
	r.follow(blocks...)
	r.proxy.SetFault(nodes.Chaos(1, 0.5))
	r.start()
	r.expect("replay", blocks...)
}

// The rules given are a fork short, so a block that uses CLZ can't be reproduced.
func TestFallBack(t *testing.T) {
	for name, test := range map[string]struct {
		refused []string
		want    string
	}{
		"to trace":                      {nil, "trace"},
		"with a broken preimage tracer": {[]string{"keccak256PreimageTracer"}, "trace without preimages"},
		"with a broken diff":            {[]string{"diffMode"}, "missing"},
		"with no tracer":                {nil, "missing"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, devnet.Config{NoDebug: name == "with no tracer"})
			r.Genesis, r.GiveUpAfter = devnet.MainnetRules(), time.Millisecond
			r.Genesis.OsakaTime = nil
			r.start()
			r.awaitSource("replay")
			r.proxy.SetFault(nodes.Refuse(nil, "execution timeout", test.refused...))
			odd, next := r.Add(testkit.Tx{Data: program.New().Push(1).Op(vm.CLZ).Bytes()}), r.Add(write)
			r.follow(odd, next)
			r.expect(test.want, odd)
			r.expect("replay", next)
			r.awaitCount(r.Metrics.SourceFallbacks, 1)
			if !r.logged("level=WARN") || !r.logged("the receipt has status 1") {
				t.Error("the log does not say why replay failed")
			}
		})
	}
}

func TestSourceIsFoundOnceTheNodeHasOne(t *testing.T) {
	testkit.SkipIfShort(t)
	r := newRig(t, devnet.Config{Genesis: testkit.GenesisWithID(3)})
	r.proxy.SetFault(nodes.Without("debug_"))
	r.start()
	r.awaitSource(chain.SourceOff)
	r.proxy.SetFault(nodes.Refuse(nil, "unknown tracer", "keccak256PreimageTracer", "erc7562Tracer"))
	r.follow(r.Add(write))
	r.expect("trace without preimages", r.Head())

	r.proxy.SetFault(nil)
	testkit.Eventually(t, "the source has preimages", func() bool { return r.Journal.View().Source.Preimages })
	r.follow(r.Add(write))
	r.expect("trace", r.Head())
}

// One block shows that the refusal lasts, and the rest don't each wait that long.
func TestPruningInUnknownWords(t *testing.T) {
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	r := newRig(t, devnet.Config{})
	r.GiveUpAfter = time.Millisecond
	blocks := r.Grow(200)
	r.follow(blocks...)
	const kept = 150
	r.proxy.SetFault(func(x *nodes.Exchange) {
		for _, call := range x.Calls {
			if _, hash, found := bytes.Cut(call.Params, []byte(`"blockHash":"`)); found {
				if number := r.Block(common.HexToHash(string(hash[:66]))).NumberU64(); number < kept {
					call.Fail(-32000, fmt.Sprintf("block %d needs the archive plan", number))
				}
			}
		}
	})
	r.start()
	r.expect("missing", blocks[:kept]...)
	r.expect("replay", blocks[kept:]...)
	if fetched := r.proxy.TakeTraffic().Calls["eth_getBlockByHash"]; fetched > 2*len(blocks) {
		t.Errorf("blocks were fetched %d times", fetched)
	}
}

func TestModesThatCannotWork(t *testing.T) {
	r := newRig(t, devnet.Config{NoDebug: true})
	for want, edit := range map[string]func(*Config){
		"--account-source trace cannot work": func(cfg *Config) { cfg.Mode = "trace" },
		"--genesis is for another chain":     func(cfg *Config) { cfg.Genesis = params.MainnetChainConfig },
	} {
		cfg := r.Config
		edit(&cfg)
		if err := Run(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
