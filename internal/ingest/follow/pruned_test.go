package follow

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/ingesttest"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// returning is a follower that has blocks 1 to 3, and was away for the next 30. The test starts it again.
func returning(t *testing.T, upstreams, txsBefore int) (r *rig, proxies []*nodes.Proxy, missed []*types.Block) {
	testkit.SkipIfShort(t)
	t.Parallel()
	g := startGeth(t, publicChain)
	g.mine(3, txsBefore)
	var urls []string
	for i := range upstreams {
		proxies = append(proxies, nodes.NewProxy(t, g.HTTPURL()))
		urls = append(urls, proxies[i].HTTPURL())
	}
	r = follow(t, urls...)
	r.reach(ingesttest.Ref(g.Head()))
	r.stop()
	r.take()
	return r, proxies, g.mine(30, 1)
}

func TestAnAbsenceLongerThanTheNodesHistory(t *testing.T) {
	t.Parallel()
	receipts := func(blocks uint64) nodes.Profile { return nodes.Profile{Receipts: keeps(blocks, saysNull)} }
	for name, c := range map[string]struct {
		upstreams []nodes.Profile
		txsBefore int
		oldest    uint64 // zero if the journal goes on
	}{
		"receipts":              {[]nodes.Profile{receipts(7)}, 1, 27},
		"blocks":                {[]nodes.Profile{{Blocks: keeps(7, saysError)}}, 1, 27},
		"by one block":          {[]nodes.Profile{receipts(29)}, 1, 5 + 3},
		"after empty blocks":    {[]nodes.Profile{receipts(7)}, 0, 27},
		"another has some more": {[]nodes.Profile{receipts(4), receipts(7)}, 1, 27},
		"another has all":       {[]nodes.Profile{receipts(4), receipts(7), {}}, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r, proxies, missed := returning(t, len(c.upstreams), c.txsBefore)
			for i, profile := range c.upstreams {
				proxies[i].Imitate(profile)
			}
			r.start()
			r.reach(ingesttest.Ref(missed[29]))
			testkit.Equal(t, "the oldest block", []uint64{r.journal.View().Oldest.Number}, c.oldest)
			if c.oldest > 0 {
				r.logs("no upstream has the blocks after the journal's head")
			}
		})
	}
}

func TestWhatIsNotPrunedIsWaitedFor(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		failing, txsBefore int
		standbyIsAway      bool
	}{
		"one block":                     {failing: 1, txsBefore: 1},
		"one block, after empty ones":   {failing: 1},
		"many, but not the older ones":  {failing: 25, txsBefore: 1},
		"all":                           {failing: 30},
		"pruned, but a standby is away": {failing: 25, standbyIsAway: true},
	} {
		t.Run(name, func(t *testing.T) {
			r, proxies, missed := returning(t, 2, c.txsBefore)
			var late atomic.Int32 // asks for the tip, once the blocks could have been given up
			began := time.Now()
			for _, p := range proxies {
				p.SetFault(func(x *nodes.Exchange) {
					x.Forward()
					for _, call := range x.Calls {
						holds := func(b *types.Block) bool { return strings.Contains(string(call.Result), b.Hash().Hex()) }
						if strings.Contains(call.Method, "Receipt") && slices.ContainsFunc(missed[:c.failing], holds) {
							call.Answer("null")
						}
						if call.Param(0) == "latest" && time.Since(began) > 2*goneAfter {
							late.Add(1)
						}
					}
				})
			}
			proxies[1].SetOutage(c.standbyIsAway)
			r.start()
			testkit.Eventually(t, "it has gone on trying", func() bool { return late.Load() > 3 })
			for _, p := range proxies {
				p.SetFault(nil)
			}
			r.reach(ingesttest.Ref(missed[29]))
			if w := r.take(); w.resets != 0 || len(w.blocks) != len(missed) {
				t.Errorf("%d resets, and %d blocks stored", w.resets, len(w.blocks))
			}
		})
	}
}
