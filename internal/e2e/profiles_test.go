package e2e

import (
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/cli/doctor"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

const (
	// outlasting is more blocks than a shortened profile keeps of anything.
	outlasting = 16
	// surelyKept is how far below the head a journal must reach, if it keeps clear of what is about to go.
	surelyKept = 2
)

// shortened keeps less of whatever a profile doesn't keep for ever, and least
// of what it kept least. It throttles for a second at most.
func shortened(profile nodes.Profile) nodes.Profile {
	profile.RatePeriod = min(profile.RatePeriod, time.Second)
	for _, h := range []*nodes.History{&profile.States, &profile.Blocks, &profile.Receipts} {
		if h.Keeps > 64 {
			h.Keeps = outlasting - 4
		} else if h.Keeps > 0 {
			h.Keeps = outlasting - 8
		}
	}
	return profile
}

// profileRig is a server in front of a profile, on a chain that is older than what the profile keeps.
type profileRig struct {
	*inprocess.Rig
	profile nodes.Profile
	proxy   *nodes.Proxy
	traffic *testkit.Traffic
}

// Each profile is tried over WebSocket on a chain that is replayed, and over HTTP on one that is traced.
func TestEachProfile(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	for name, profile := range nodes.Profiles {
		for _, source := range []string{"replay", "trace"} {
			if source == "trace" && len(profile.Disabled) > 0 {
				continue
			}
			t.Run(name+"/"+source, func(t *testing.T) {
				t.Parallel()
				r := serveProfile(t, shortened(profile), source)
				r.checkLimits(t)
				cursors := r.checkJournal(t)
				r.checkCallAndDoctor(t)
				r.checkAbsence(t, cursors)
			})
		}
	}
}

func serveProfile(t *testing.T, profile nodes.Profile, source string) profileRig {
	rules, url := devnet.MainnetRules(), (*nodes.Proxy).WSURL
	if source == "trace" {
		rules.ChainID, url = big.NewInt(4242), (*nodes.Proxy).HTTPURL
	}
	chain := testkit.NewChain(t, devnet.Config{Genesis: testkit.Genesis(rules)})
	chain.Traced = source == "trace"
	r := profileRig{profile: profile, proxy: nodes.NewProxy(t, chain.HTTPURL()), traffic: testkit.NewTraffic(chain, 1)}
	r.proxy.Imitate(profile)
	r.traffic.MaxTxs = 8
	r.traffic.Extend(outlasting)
	r.Rig = inprocess.Serve(t, chain, app.Config{Upstream: upstream.Config{URLs: []string{url(r.proxy)}}})
	testkit.AwaitReady(t, r.Addr)
	if got := testkit.GetStatus(t, r.Addr).AccountUpdates.Source; got != source {
		t.Fatalf("the source is %s", got)
	}
	return r
}

// checkLimits follows blocks that take more state reads than some nodes allow in
// a batch. Once known, a limit may be tried again now and then, but not for each block.
func (r profileRig) checkLimits(t *testing.T) {
	const blocks, withdrawals = 6, 40
	extend := func(n int) {
		txs := []testkit.Tx{r.traffic.Tx(), r.traffic.Tx(), testkit.Pay(byAlice, bob, 1)}
		for i := range withdrawals {
			txs = append(txs, testkit.Withdraw(common.Address{0xf0, byte(n), byte(i)}, 1))
		}
		r.Extend(txs...)
	}
	extend(blocks)
	r.proxy.TakeHits()
	for n := range blocks {
		extend(n)
	}
	// The rate is not counted, since these blocks come as fast as the server takes them.
	if hits := r.proxy.TakeHits(); hits.Connections+hits.Batch+hits.Traces+hits.BatchedDebug >= blocks/2 {
		t.Errorf("%d blocks hit the node's limits: %+v", blocks, hits)
	}
}

var bothStreams = []testkit.Query{allReceipts.With("progress", 0), allUpdates.With("progress", 0)}

// checkJournal reads each stream from the oldest block, and returns its cursor at the head.
func (r profileRig) checkJournal(t *testing.T) (cursors []string) {
	oldest := max(uint64(*testkit.GetStatus(t, r.Addr).Oldest), 1)
	if oldest > outlasting-surelyKept {
		t.Errorf("the journal starts at block %d of %d, though the node had more", oldest, outlasting)
	}
	for _, q := range bothStreams {
		cursors = append(cursors, r.expect(t, q.With("fromBlock", oldest), oldest-1))
	}
	return cursors
}

func (r profileRig) checkCallAndDoctor(t *testing.T) {
	balance := testkit.Result[string](t, r.Addr, "eth_getBalance", alice, "latest")
	testkit.Equal(t, "the balance", []string{balance}, r.State(r.Head()).GetBalance(alice).Hex())

	var report strings.Builder
	if err := doctor.Run(testkit.Context(t), doctor.Config{Upstream: r.Config.Upstream, Out: &report}); err != nil {
		t.Errorf("doctor: %v\n%s", err, &report)
	}
}

// checkAbsence stops the server for longer than the node keeps anything. Each
// subscriber is told what it has lost, if anything, and gets the rest.
func (r profileRig) checkAbsence(t *testing.T, cursors []string) {
	left := r.Head().NumberU64()
	r.Stop()
	r.Grow(outlasting, busy...)
	r.Restart()
	back := r.Sync().NumberU64()
	r.Extend(busy...)
	testkit.AwaitReady(t, r.Addr)

	for i, q := range bothStreams {
		resumed, after := q.With("cursor", cursors[i]), left
		switch {
		case r.profile.Receipts.Keeps > 0:
			pruned := refused(t, testkit.WebSocket, r.Addr, resumed, api.CodePruned)
			resumed, after = q.With("fromBlock", pruned.Detail("oldest")), hexutil.MustDecodeUint64(pruned.Detail("oldest"))-1
		case r.profile.States.Keeps > 0 && q.Stream == testkit.Updates:
			gap := refused(t, testkit.WebSocket, r.Addr, resumed, api.CodeGap, "from", hexutil.EncodeUint64(left+1))
			resumed, after = q.With("cursor", gap.Detail("cursor")), hexutil.MustDecodeUint64(gap.Detail("to"))
		}
		if after >= back-surelyKept {
			t.Errorf("%s resumes after block %d of %d, though the node had more", q.Stream, after, back)
		}
		r.expect(t, resumed, after)
	}
}

// expect checks that q gets all that follows a block, up to the head, and returns the cursor there.
func (r profileRig) expect(t *testing.T, q testkit.Query, after uint64) (cursor string) {
	t.Helper()
	want := r.Want(q, r.Path(r.Chain.Chain().GetBlockByNumber(after), r.Head())...)
	if !testkit.Result[api.Status](t, r.Addr, "ethpush_status").AccountUpdates.Preimages {
		want = withoutPreimages(want)
	}
	got := testkit.WebSocket.Open(t, r.Addr, q).Until(t, r.Head())
	cursor = last(got).Cursor
	testkit.Same(t, testkit.WithoutMarkers(got), want)
	return cursor
}

func withoutPreimages(items []testkit.Item) (bare []testkit.Item) {
	for _, item := range items {
		fields := item.Fields()
		accounts, _ := fields["storageUpdate"].(map[string]any)
		for _, slots := range accounts {
			for _, slot := range slots.(map[string]any) {
				delete(slot.(map[string]any), "preKeccak256StorageKey")
				delete(slot.(map[string]any), "offset")
			}
		}
		bare = append(bare, testkit.NewItem(fields))
	}
	return bare
}
