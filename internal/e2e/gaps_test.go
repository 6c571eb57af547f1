package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

var beaconRootsStorage = testkit.Query{Stream: testkit.Updates, Storage: true, Accounts: []common.Address{params.BeaconRootsAddress}}

func awaitMetric(t *testing.T, server *inprocess.Server, series string, value int) {
	t.Helper()
	testkit.AwaitText(t, func() string {
		_, body := testkit.Get(t, server.Config.Admin, "/metrics")
		return body
	}, fmt.Sprintf("\nethpush_%s %d\n", series, value))
}

func awaitAccountHead(t *testing.T, addr string, head testkit.Block) (status api.AccountStatus) {
	t.Helper()
	testkit.Eventually(t, "the block's changes are ready", func() bool {
		status = testkit.Result[api.Status](t, addr, "ethpush_status").AccountUpdates
		return status.Head != nil && uint64(*status.Head) == head.NumberU64()
	})
	return status
}

// The rules given are a fork short, so a block that uses CLZ falls back to trace.
func TestAFallbackIsAGapForThoseWhoCouldHaveSelectedASystemCall(t *testing.T) {
	t.Parallel()
	rules := devnet.MainnetRules()
	rules.OsakaTime = nil
	r := inprocess.Serve(t, testkit.NewChain(t, devnet.Config{}), app.Config{Genesis: rules, Admin: testkit.FreeAddr(t)})
	told := []testkit.Query{allUpdates, beaconRootsStorage, {Stream: testkit.Updates, Slots: []common.Hash{word(1)}}}
	spared := []testkit.Query{
		{Stream: testkit.Updates, Balance: true, Nonce: true},
		{Stream: testkit.Updates, Accounts: []common.Address{alice, testkit.Token}},
		{Stream: testkit.Updates, Keys: []hexutil.Bytes{alice[:]}},
	}
	open := func(queries []testkit.Query) (feeds []*testkit.Feed) {
		for _, q := range queries {
			feeds = append(feeds, testkit.WebSocket.Open(t, r.Addr, q.With("progress", 0)))
			feeds[len(feeds)-1].Expect(t, testkit.End(r.Head()))
		}
		return feeds
	}
	toldFeeds, sparedFeeds := open(told), open(spared)

	odd := r.Add(append([]testkit.Tx{{From: byCarol, Data: program.New().Push(1).Op(vm.CLZ).Bytes()}}, busy...)...)
	for i, q := range spared {
		testkit.Same(t, testkit.WithoutMarkers(sparedFeeds[i].Until(t, odd)), r.Want(q, odd))
	}
	for i, q := range told {
		_, err := toldFeeds[i].Next(testkit.Context(t))
		_, reason := testkit.Closed(err)
		testkit.Contains(t, reason, "-32002", "block 1 lacks its system calls")
		refused(t, testkit.Polling, r.Addr, q.With("fromBlock", 1), api.CodeGap, "from", "0x1", "to", "0x1")
	}
	status := awaitAccountHead(t, r.Addr, odd)
	if status.Source != "trace" || status.SystemCalls || !status.Preimages || !strings.Contains(status.Reason, "the receipt has status 1") {
		t.Errorf("during the fallback the status is %+v", status)
	}
	awaitMetric(t, r.Server, `account_changes_lacking{part="system_calls"}`, 1)

	status = awaitAccountHead(t, r.Addr, r.Add(busy...))
	if status.Source != "replay" || !status.SystemCalls || strings.Contains(status.Reason, "lacking") {
		t.Errorf("after it the status is %+v", status)
	}
	awaitMetric(t, r.Server, `account_changes_lacking{part="system_calls"}`, 0)
}

func TestTheTraceSourceRefusesToWatchASystemContract(t *testing.T) {
	t.Parallel()
	r := inprocess.Serve(t, testkit.NewChain(t, devnet.Config{}), app.Config{AccountSource: "trace"})
	testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
		testkit.Contains(t, refused(t, tr, r.Addr, beaconRootsStorage, api.CodeUnsupported).Message, "system calls", "--account-source replay")
	})
}

func TestMissingBlocksAreFilledInOnceAnArchiveNodeIsAdded(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	geth, besu := testkit.NewChain(t, devnet.Config{}), nodes.Besu
	besu.States.Keeps = 20
	pruning, archive := nodes.NewProxy(t, geth.WSURL()), nodes.NewProxy(t, geth.WSURL())
	pruning.Imitate(besu)
	r := inprocess.Serve(t, geth, app.Config{Admin: testkit.FreeAddr(t), Upstream: upstream.Config{URLs: []string{pruning.WSURL()}}})
	r.Stop()
	blocks := r.Grow(30, busy...)
	r.Restart()
	r.Sync()
	history := allUpdates.With("fromBlock", 1).With("progress", 0)
	refused(t, testkit.WebSocket, r.Addr, history, api.CodeGap, "from", "0x1", "to", "0xb")
	awaitMetric(t, r.Server, "missing_blocks", 11)

	// One that is down costs nothing.
	r.Config.Upstream.URLs = []string{pruning.WSURL(), "ws://" + testkit.FreeAddr(t), archive.WSURL()}
	r.Restart()
	testkit.AwaitText(t, r.Log.String, "filled in")
	awaitMetric(t, r.Server, "missing_blocks", 0)
	testkit.Same(t, testkit.WithoutMarkers(testkit.WebSocket.Open(t, r.Addr, history).Until(t, last(blocks))), r.Want(allUpdates, blocks...))

	// With it there, none goes missing.
	r.Stop()
	r.Grow(30, busy...)
	r.Restart()
	r.Sync()
	awaitMetric(t, r.Server, "missing_changes_total", 0)
}
