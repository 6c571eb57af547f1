package derive

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// about returns a fault that applies spoil to the calls of those methods that name one of the blocks.
func about(blocks []testkit.Block, methods string, spoil func(*nodes.Exchange, *nodes.Call)) nodes.Fault {
	return func(x *nodes.Exchange) {
		for _, call := range x.Calls {
			named := func(b testkit.Block) bool { return bytes.Contains(call.Params, []byte(b.Hash().Hex())) }
			if strings.HasPrefix(call.Method, methods) && slices.ContainsFunc(blocks, named) {
				spoil(x, call)
			}
		}
	}
}

// The rig allows an hour for a block that holds others up, so no wait can be what ends these.
func TestEachNodesWayOfSayingPrunedIsKnownAtOnce(t *testing.T) {
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	for name, profile := range nodes.Profiles {
		if profile.States.Keeps == 0 {
			continue
		}
		for _, mode := range []string{"replay", "trace"} {
			t.Run(name+"/"+mode, func(t *testing.T) {
				if name != "Besu" {
					testkit.SkipIfShort(t)
				}
				r := newRig(t, devnet.Config{})
				r.Mode, r.GiveUpAfter = mode, time.Hour
				blocks := append(r.Grow(12, write), r.Grow(pruneDepth+1)...)
				r.follow(blocks...)
				profile := profile
				profile.States.Keeps = pruneDepth + 4
				r.proxy.Imitate(profile)
				r.start()
				r.expect("missing", blocks[:10]...)
				if r.changes(blocks[10]).Missing() {
					t.Error("a block whose state is there is missing")
				}
			})
		}
	}
}

// However a node withholds blocks, they wait no longer once a newer one can be had; and they are filled in later.
func TestBlocksThatCannotBeHadHoldUpNoOther(t *testing.T) {
	refuse := func(_ *nodes.Exchange, call *nodes.Call) { call.Fail(-32000, "no") }
	for name, test := range map[string]struct {
		// The first count of 30 blocks are withheld.
		count   int
		methods string
		spoil   func(*nodes.Exchange, *nodes.Call)
	}{
		"one block":                   {1, "eth_getBlockByHash", refuse},
		"more than there are workers": {3 * workers, "debug_", refuse},
		"null, near the head":         {28, "debug_", func(_ *nodes.Exchange, call *nodes.Call) { call.Answer("null") }},
		"an HTTP status":              {2 * workers, "", func(x *nodes.Exchange, _ *nodes.Call) { x.Status = http.StatusPaymentRequired }},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.SkipIfShort(t)
			r := newRig(t, devnet.Config{})
			r.Mode, r.GiveUpAfter, r.HoldUpFor = "trace", time.Hour, 100*time.Millisecond
			r.start()
			r.awaitSource("trace")
			blocks := r.Grow(30, write)
			r.proxy.SetFault(about(blocks[:test.count], test.methods, test.spoil))
			r.follow(blocks...)
			r.expect("missing", blocks[:test.count]...)
			testkit.Eventually(t, "the account head is the head", func() bool { return r.Journal.View().Ready == 30 })
			r.expect("trace", blocks[test.count+1:]...) // the first may need a withheld block's state

			r.proxy.SetFault(nil)
			for _, block := range blocks {
				testkit.Eventually(t, "the block is filled in", func() bool { return r.origin(block) == "trace" })
			}
		})
	}
}

// With nothing behind it that can be had, a block loses nothing by waiting.
func TestBlocksWaitWhileNoNewerOneCanBeHad(t *testing.T) {
	r := newRig(t, devnet.Config{})
	r.Mode, r.HoldUpFor = "trace", time.Nanosecond
	r.start()
	r.awaitSource("trace")
	var refused atomic.Int64
	r.proxy.SetFault(nodes.Refuse(&refused, "overloaded", "Tracer"))
	blocks := r.Grow(workers+2, write)
	r.follow(blocks...)
	awaitAtLeast(t, &refused, workers*6*(minFailures+2))
	if ready := r.Journal.View().Ready; ready != 0 || r.logged("are missing") {
		t.Errorf("blocks were given up: the account head is %d", ready)
	}
}
