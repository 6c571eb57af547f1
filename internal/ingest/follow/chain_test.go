package follow

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/ingesttest"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// publicChain stands for a chain that isn't a development one.
const publicChain = 4242

// following starts geth with some blocks, and a follower that has them, behind a proxy.
func following(t *testing.T, chainID int64, blocks int) (*geth, *nodes.Proxy, *rig) {
	t.Parallel()
	g := startGeth(t, chainID)
	g.mine(blocks, 1)
	p := nodes.NewProxy(t, g.HTTPURL())
	r := follow(t, p.WSURL())
	r.reach(ingesttest.Ref(g.Head()))
	testkit.Eventually(t, "it has subscribed", r.polling.subscribed.Load)
	r.take()
	return g, p, r
}

// awaitRound waits until a round that began after the call has ended.
func awaitRound(t *testing.T, p *nodes.Proxy) {
	t.Helper()
	var rounds atomic.Int32
	p.SetFault(func(x *nodes.Exchange) {
		if slices.ContainsFunc(x.Calls, func(c *nodes.Call) bool { return c.Param(0) == "latest" }) {
			rounds.Add(1)
		}
	})
	testkit.Eventually(t, "two rounds have begun", func() bool { return rounds.Load() >= 2 })
	p.SetFault(nil)
}

func TestEachTransport(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(t.TempDir(), "ipc")
	g := newGeth(t, testkit.NewChain(t, devnet.Config{IPCPath: socket}))
	g.mine(3, 2)
	rigs := []*rig{follow(t, g.WSURL()), follow(t, g.HTTPURL()), follow(t, socket)}
	for range 3 {
		g.mine(1, 40)
		for _, r := range rigs {
			r.agree(g.client)
		}
	}
}

func TestHeadJumps(t *testing.T) {
	g, _, r := following(t, devnet.ChainID, 10)
	skipped := g.mine(3, 2)
	r.expect(skipped[2], skipped...)
	r.agree(g.client)
}

func TestReorgsMoveTheHeadOnce(t *testing.T) {
	g, p, r := following(t, devnet.ChainID, 3)
	// geth's latest block climbs the new branch during a re-org, which a poll must not see here.
	var moving sync.RWMutex
	p.SetFault(func(x *nodes.Exchange) {
		moving.RLock()
		defer moving.RUnlock()
		x.Forward()
	})
	move := func(head *types.Block) {
		moving.Lock()
		defer moving.Unlock()
		g.Move(head)
	}
	// Heads 3, 2', 4'.
	branch := g.grow(g.Node.Chain().GetBlockByNumber(1), 3, 2)
	move(branch[0])
	r.expect(branch[0], branch[0])
	move(branch[2])
	r.expect(branch[2], branch[1:]...)
	// Head 5, then 6' on an unannounced 5'.
	five := g.mine(1, 1)
	r.expect(five[0], five...)
	branch = g.grow(branch[2], 2, 3)
	move(branch[1])
	r.expect(branch[1], branch...)
	// Deep, and much longer.
	branch = g.grow(g.Node.Chain().Genesis(), 40, 1)
	move(branch[39])
	r.expect(branch[39], branch...)
	r.agree(g.client)
	if got := strings.Count(r.log.String(), "msg=re-org"); got != 3 || !strings.Contains(r.log.String(), "abandoned=6") {
		t.Errorf("logged %d re-orgs, want 3, the last of 6 blocks", got)
	}
}

func TestReturnToABranchByALowerTip(t *testing.T) {
	g, _, r := following(t, publicChain, 2)
	a, b := g.grow(g.Head(), 2, 1), g.grow(g.Head(), 3, 2)
	g.Move(a[1])
	r.expect(a[1], a...)
	g.Move(b[2])
	r.expect(b[2], b...)
	g.Move(a[1])
	r.expect(a[1])
	g.Move(b[2])
	r.expect(b[2])
}

func TestAHeadOnOurChainIsALaggingNode(t *testing.T) {
	testkit.SkipIfShort(t)
	g, p, r := following(t, devnet.ChainID, 5)
	var ignored any
	if err := g.client.Call(&ignored, "debug_setHead", "0x3"); err != nil {
		t.Fatal(err)
	}
	awaitRound(t, p)
	if w := r.take(); w.heads != nil || r.Ready() != nil {
		t.Fatalf("wrote %v, and Ready says %v", w, r.Ready())
	}
	next := g.mine(1, 2)
	r.expect(next[0], next...)
}

func TestPollingNoticesWhatIsNotAnnounced(t *testing.T) {
	testkit.SkipIfShort(t)
	g, p, r := following(t, devnet.ChainID, 1)
	p.SetMuted(true)
	p.TakeTraffic()
	for range maxMissed {
		next := g.mine(1, 1)
		r.expect(next[0], next...)
	}
	testkit.Eventually(t, "it subscribes afresh", func() bool { return p.TakeTraffic().Calls["eth_subscribe"] > 0 })
}

func TestAnAnnouncedBlockTakesOneRoundTrip(t *testing.T) {
	g, p, r := following(t, devnet.ChainID, 1)
	// A poll can fall due at any moment, so the best of a few blocks counts.
	best := 100
	for range 5 {
		next := g.grow(g.Head(), 1, 20)
		p.TakeTraffic()
		g.Move(next[0])
		r.expect(next[0], next...)
		best = min(best, p.TakeTraffic().RoundTrips)
	}
	if best != 1 {
		t.Errorf("a block took %d round trips", best)
	}
	values := map[string]float64{}
	for _, family := range testkit.Must(r.cfg.Metrics.Registry.Gather()) {
		values[family.GetName()] = family.Metric[0].GetGauge().GetValue() + family.Metric[0].GetCounter().GetValue()
	}
	if values["ethpush_upstream_head_block"] != 6 || values["ethpush_upstream_round_trips_total"] < 5 {
		t.Errorf("the metrics are %v", values)
	}
}

func TestReorgDeeperThanTheJournal(t *testing.T) {
	t.Parallel()
	g := startGeth(t, publicChain)
	old := g.mine(10, 1)
	r := newRig(t, g.WSURL())
	r.cfg.StartBlock = new(uint64(6))
	r.start()
	r.expect(old[9], old[5:]...)

	// A fork at the oldest block's parent can still be walked.
	branch := g.grow(old[4], 6, 2)
	g.Move(branch[5])
	r.expect(branch[5], branch...)

	g.Move(g.grow(old[3], 8, 1)[7])
	r.agree(g.client)
	if w := r.take(); w.resets != 1 || strings.Count(r.log.String(), "starting afresh") != 1 {
		t.Errorf("%d resets, want 1", w.resets)
	}
}

func TestANodeThatIsSyncingResetsNothing(t *testing.T) {
	t.Parallel()
	g, syncing := startGeth(t, publicChain), startGeth(t, publicChain)
	blocks := g.mine(10, 1)
	syncing.copyFrom(blocks[:2]...)
	p := nodes.NewProxy(t, g.HTTPURL())
	// Nor does it if our oldest block's timestamp is zero, or that of its head in milliseconds.
	retime := func(b *types.Block, to uint64) nodes.Fault {
		return nodes.Edit("eth_getBlockByNumber", func(c *nodes.Call) {
			c.Replace(fmt.Sprintf(`"timestamp":"%#x"`, b.Time()), fmt.Sprintf(`"timestamp":"%#x"`, to))
		})
	}
	p.SetFault(retime(blocks[7], 0))
	r := newRig(t, p.HTTPURL())
	r.cfg.StartBlock = new(uint64(8))
	r.start()
	r.expect(blocks[9], blocks[7:]...)

	p.SetTarget(syncing.HTTPURL())
	r.unready("is behind, at block 2")
	p.SetFault(retime(blocks[2], blocks[2].Time()*1000))
	syncing.copyFrom(blocks[2])
	r.unready("is behind, at block 3")
	next := g.mine(1, 1)
	syncing.copyFrom(append(blocks[3:], next...)...)
	r.expect(next[0], next...)
}

func TestAnotherChainAtTheSameAddressIsRefused(t *testing.T) {
	g, p, r := following(t, publicChain, 3)
	other := startGeth(t, 77)
	other.mine(5, 1)
	p.SetTarget(other.HTTPURL())
	r.unready("on chain 77, but this server follows chain 4242")
	p.SetTarget(g.HTTPURL())
	next := g.mine(1, 1)
	r.expect(next[0], next...)
}

func TestWhereAnEmptyJournalStarts(t *testing.T) {
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	g := startGeth(t, devnet.ChainID)
	g.mine(100, 0)
	for want, startBlock := range map[uint64]*uint64{4: nil, 0: new(uint64(0)), 100: new(uint64(100))} {
		r := newRig(t, g.WSURL())
		r.cfg.StartBlock = startBlock
		r.start()
		r.agree(g.client)
		if got := r.journal.View().Oldest.Number; got != want {
			t.Errorf("starts at %d, want %d", got, want)
		}
	}
	r := newRig(t, g.WSURL())
	r.cfg.StartBlock = new(uint64(102))
	r.start()
	r.unready("waiting for the start block 102")
	next := g.mine(3, 1)
	r.expect(next[2], next[1:]...)
}

func TestSafeAndFinalized(t *testing.T) {
	testkit.SkipIfShort(t)
	g, p, r := following(t, devnet.ChainID, 6)
	if view := r.journal.View(); view.Safe != nil && view.Safe.Number > 0 || view.Finalized != nil && view.Finalized.Number > 0 {
		t.Fatalf("safe is %v and finalized %v before the node has any", view.Safe, view.Finalized)
	}
	block := g.Node.Chain().GetBlockByNumber
	holds := func(safe, finalized *types.Block) bool {
		view := r.journal.View()
		return view.Safe != nil && view.Finalized != nil && *view.Safe == ingesttest.Ref(safe) && *view.Finalized == ingesttest.Ref(finalized)
	}
	g.SetSafe(block(5))
	g.SetFinalized(block(3))
	testkit.Eventually(t, "they move with no new block", func() bool { return holds(block(5), block(3)) })

	g.SetSafe(block(2))
	g.SetFinalized(block(1))
	awaitRound(t, p)
	r.reach(ingesttest.Ref(g.mine(1, 0)[0]))
	if !holds(block(5), block(3)) {
		t.Error("a lagging answer took them back")
	}
}

func TestLongCatchUpThroughAReorg(t *testing.T) {
	testkit.SkipIfShort(t)
	g, p, r := following(t, devnet.ChainID, 5)
	r.stop()
	branch := g.grow(g.Node.Chain().GetBlockByNumber(2), maxRun+50, 0)
	g.Move(branch[len(branch)-1])
	g.SetFinalized(branch[maxRun+40])

	var inFlight, overlaps atomic.Int32
	p.SetFault(func(x *nodes.Exchange) {
		if inFlight.Add(1) > 2 {
			overlaps.Add(1)
		}
		x.Delay(10 * time.Millisecond)
		inFlight.Add(-1)
	})
	r.start()
	r.agree(g.client)
	r.stop()
	if overlaps.Load() == 0 {
		t.Error("it never fetched in parallel")
	}
	if first := r.updates[0]; len(r.updates) != 2 || *first.Finalized != *first.Head {
		t.Errorf("%d updates, the first with head %v and finalized %v", len(r.updates), first.Head, first.Finalized)
	}
	if w := r.take(); len(w.blocks) != len(branch) {
		t.Errorf("stored %d blocks, want %d", len(w.blocks), len(branch))
	}
	for _, line := range []string{`msg="catching up"`, "msg=re-org", `msg="caught up"`} {
		if got := strings.Count(r.log.String(), line); got == 0 {
			t.Errorf("did not log %s", line)
		}
	}
}

func TestLargeBlocksAreStoredInParts(t *testing.T) {
	testkit.SkipIfShort(t)
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	g, p, r := following(t, devnet.ChainID, 40)
	padding := strings.Repeat("x", runBytes/16)
	p.SetFault(nodes.Edit("eth_getBlockReceipts", func(c *nodes.Call) {
		c.Answer(strings.Replace(string(c.Result), `[{`, `[{"padding":"`+padding+`",`, 1))
	}))
	r.stop()
	r.blockBytes = len(padding)
	branch := g.grow(g.Node.Chain().Genesis(), 40, 1)
	g.Move(branch[39])
	r.start()
	r.reach(ingesttest.Ref(branch[39]))
	r.stop()
	for _, u := range r.updates {
		if len(u.Blocks) > 16+parallelFetches+1 {
			t.Errorf("one update holds %d MiB", len(u.Blocks))
		}
	}
	r.expect(branch[39], branch...)
}

func TestHugeBlocksAmongSmallOnesAreReadOneAtATime(t *testing.T) {
	testkit.SkipIfShort(t)
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	for name, url := range map[string]func(*nodes.Proxy) string{"ws": (*nodes.Proxy).WSURL, "http": (*nodes.Proxy).HTTPURL} {
		t.Run(name, func(t *testing.T) {
			g := startGeth(t, devnet.ChainID)
			p := nodes.NewProxy(t, g.HTTPURL())
			r := follow(t, url(p))
			r.reach(ingesttest.Ref(g.Head()))
			r.stop()
			g.mine(2, 0)
			head := g.mine(3, 1)[2]
			padding := strings.Repeat("x", runBytes)
			p.SetFault(nodes.Edit("eth_getBlockReceipts", func(c *nodes.Call) {
				c.Answer(strings.Replace(string(c.Result), `[{`, `[{"padding":"`+padding+`",`, 1))
			}))
			r.blockBytes, r.updates = 1000, nil
			r.start()
			r.reach(ingesttest.Ref(head))
			r.stop()
			var got []int
			for _, u := range r.updates {
				if len(u.Blocks) > 0 {
					got = append(got, len(u.Blocks))
				}
			}
			if !slices.Equal(got, []int{3, 1, 1}) || strings.Contains(r.log.String(), "WARN") {
				t.Errorf("the updates had %v blocks, want one huge one in each\n%s", got, &r.log)
			}
		})
	}
}

func TestOutagesAreLoggedOnce(t *testing.T) {
	testkit.SkipIfShort(t)
	g, p, r := following(t, devnet.ChainID, 2)
	p.SetOutage(true)
	r.unready("upstream " + p.WSURL())
	missed := g.mine(3, 1)
	p.SetOutage(false)
	r.expect(missed[2], missed...)
	testkit.Eventually(t, "the end is logged", func() bool { return strings.Contains(r.log.String(), "following the chain again") })
	if got := strings.Count(r.log.String(), "\n"); got != 2 {
		t.Errorf("logged %d lines, want 2", got)
	}
}

func TestWriteErrorsAreRiddenOut(t *testing.T) {
	g, _, r := following(t, devnet.ChainID, 2)
	failWith := func(err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.writeErr = err
	}
	failWith(errors.New("the disk is full"))
	next := g.mine(2, 1)
	r.unready("the disk is full")
	failWith(nil)
	r.expect(next[1], next...)
}

func TestHeaderIsWhatGethAnnounces(t *testing.T) {
	g, _, r := following(t, devnet.ChainID, 1)
	heads := make(chan json.RawMessage, 1)
	defer testkit.Must(g.client.EthSubscribe(t.Context(), heads, "newHeads")).Unsubscribe()
	head := ingesttest.Ref(g.mine(1, 2)[0])
	r.reach(head)
	if got, want := testkit.Must(r.journal.Block(head)).HeaderJSON, <-heads; !sameJSON(got, want) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
