package rpc_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/deliver/webhook"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/rpc"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/webhooktest"
)

func (r *rig) awaitUnready(reason string) {
	r.t.Helper()
	testkit.Await(r.t, func() error {
		if response, body := r.do(http.MethodGet, "/readyz", ""); response.StatusCode != http.StatusServiceUnavailable || !strings.Contains(body, reason) {
			return fmt.Errorf("/readyz says %s: %s", response.Status, body)
		}
		return nil
	})
	_, health := r.do(http.MethodGet, "/healthz", "")
	testkit.Contains(r.t, health, "ok")
}

var payment = testkit.Pay(0, testkit.Addr(1), 1)

func TestStatusAndMetricsFollowTheChain(t *testing.T) {
	r := newRig(t, rpc.Options{})
	r.Config.Webhooks.Allow.Ranges = webhook.Loopback
	r.Restart()
	testkit.AwaitReady(t, r.Addr)
	q := testkit.Query{Stream: testkit.Receipts}
	feed := testkit.WebSocket.Open(t, r.Addr, q)
	blocks := r.chain.Grow(4, payment)
	feed.Expect(t, r.chain.Want(q, blocks...)...)
	r.chain.SetSafe(blocks[0])
	testkit.AwaitHead(t, r.Addr, r.chain.Move(r.chain.Branch(blocks[0], 4)[3]))

	testkit.Contains(t, r.post(status), `"chainId":"0x539","oldest":"0x0","head":"0x5","safe":"0x1"`, `"source":"replay"`,
		`"preimages":true`, `"systemCalls":true`, `"head":"0x5"}`)
	for series, want := range map[string]float64{
		"ethpush_head_block": 5, "ethpush_head_lag_blocks": 0, "ethpush_account_lag_blocks": 0, "ethpush_ready": 1,
		"ethpush_reorg_depth_blocks_count": 1, "ethpush_reorg_depth_blocks_sum": 3,
		`ethpush_subscribers{state="live"}`: 1, `ethpush_subscribers{state="catching_up"}`: 0, "ethpush_notifications_total": 7,
	} {
		r.awaitMetric(series, is(want))
	}

	webhooktest.Server{T: t, Addr: r.Addr}.Create(webhooktest.NewInbox(t).URL, q)
	r.node.SetOutage(true)
	r.awaitUnready("upstream")
	rules, err := os.ReadFile(testkit.RepoPath("deploy/alerts.yml"))
	testkit.OK(t, err)
	testkit.Contains(t, r.metrics(), regexp.MustCompile(`ethpush_\w+`).FindAllString(string(rules), -1)...)
	r.node.SetOutage(false)
	testkit.AwaitReady(t, r.Addr)
}

func TestProfilesAndMetricsAreOnlyOnTheAdminAddress(t *testing.T) {
	r := newRig(t, rpc.Options{})
	for path, want := range map[string]int{"/metrics": 200, "/debug/pprof/heap": 200, "/debug/pprof/cmdline": 404} {
		public, _ := r.do(http.MethodGet, path, "")
		admin, _, err := r.admin.Do(testkit.Context(t), http.MethodGet, path, nil)
		if testkit.OK(t, err); admin != want || public.StatusCode != http.StatusNotFound {
			t.Errorf("%s got %d on the admin address and %d on the public one", path, admin, public.StatusCode)
		}
	}
}

// smallDisk reports how much room it has been told to.
type smallDisk struct {
	vfs.FS
	room atomic.Uint64
}

func (d *smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: d.room.Load()}, nil
}

func TestAFullDiskStopsTheStreamWithoutAGap(t *testing.T) {
	r, disk := newRig(t, rpc.Options{}), &smallDisk{FS: vfs.Default}
	disk.room.Store(1 << 40)
	r.Config.FS = disk
	r.Restart()
	q := testkit.Query{Stream: testkit.Updates}
	pushed, polled := testkit.WebSocket.Open(t, r.Addr, q), testkit.Polling.Open(t, r.Addr, q)
	stored := r.chain.Add(payment)
	pushed.Expect(t, r.chain.Want(q, stored)...)

	disk.room.Store(1 << 20)
	late := r.chain.Grow(2, payment)
	r.awaitUnready("is full; free some space")
	testkit.Contains(t, r.post(withID("eth_getFilterChanges", polled.ID)), "-32603", "is full")

	disk.room.Store(1 << 40)
	pushed.Expect(t, r.chain.Want(q, late...)...)
	polled.Expect(t, r.chain.Want(q, stored, late[0], late[1])...)
	testkit.AwaitReady(t, r.Addr)
}

// rottenDisk spoils whatever is read from the journal's tables, once it is told to.
type rottenDisk struct {
	vfs.FS
	rotten atomic.Bool
}

type rottenFile struct {
	vfs.File
	disk *rottenDisk
}

func (d *rottenDisk) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	file, err := d.FS.Open(name, opts...)
	if err != nil || !strings.HasSuffix(name, ".sst") {
		return file, err
	}
	return rottenFile{file, d}, nil
}

func (f rottenFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if n > 0 && f.disk.rotten.Load() {
		p[n/2] ^= 1
	}
	return n, err
}

func TestADamagedJournalEndsTheStreamWithAnError(t *testing.T) {
	r, disk := newRig(t, rpc.Options{}), &rottenDisk{FS: vfs.Default}
	testkit.AwaitHead(t, r.Addr, r.chain.Grow(30, payment)[29])
	r.Config.FS = disk
	r.Restart() // which moves the blocks from the log into a table
	testkit.AwaitReady(t, r.Addr)
	disk.rotten.Store(true)

	q := testkit.Query{Stream: testkit.Receipts}
	feed, err := testkit.WebSocket.TryOpen(t, r.Addr, q.Stream, q.With("fromBlock", 1).Params()...)
	for want := r.chain.Want(q, r.chain.Path(r.chain.Chain().Genesis(), r.chain.Head())...); err == nil; want = want[1:] {
		var item testkit.Item
		if item, err = feed.Next(testkit.Context(t)); err == nil {
			testkit.Same(t, []testkit.Item{item}, want[:1])
		}
	}
	if code, reason := testkit.Closed(err); testkit.Code(err) != -32603 && (code != 4000 || !strings.HasPrefix(reason, "-32603")) {
		t.Errorf("got %v", err)
	}
	r.awaitUnready("is damaged")
}

func TestPollsAtOnceNeitherRepeatNorSkip(t *testing.T) {
	r := newRig(t, rpc.Options{Limits: quota.Limits{quota.PollItems: 1}})
	q := testkit.Query{Stream: testkit.Receipts}
	id := testkit.Polling.Open(t, r.Addr, q).ID
	blocks := r.chain.Grow(40, payment)
	testkit.AwaitHead(t, r.Addr, blocks[39])
	var (
		polls sync.WaitGroup
		times [40]atomic.Int32
	)
	for range len(blocks) {
		polls.Go(func() {
			var receipts []struct{ BlockNumber hexutil.Uint64 }
			if err := testkit.Call(testkit.Context(t), r.http, &receipts, "eth_getFilterChanges", id); err != nil || len(receipts) != 1 {
				t.Errorf("got %v, %v", receipts, err)
				return
			}
			times[receipts[0].BlockNumber-1].Add(1)
		})
	}
	polls.Wait()
	for i := range times {
		if n := times[i].Load(); n != 1 {
			t.Errorf("the receipt of block %d came %d times", i+1, n)
		}
	}
}

func TestDeepFinalitiesKeepTheirOwnDepths(t *testing.T) {
	testkit.SkipIfShort(t)
	r := newRig(t, rpc.Options{})
	blocks, q := r.chain.Grow(4, payment), testkit.Query{Stream: testkit.Receipts}.With("progress", 0)
	testkit.AwaitHead(t, r.Addr, blocks[3])
	testkit.AwaitHead(t, r.Addr, r.chain.Grow(127)[126])
	feeds := map[int]*testkit.Feed{}
	for _, depth := range []int{128, 129, 130} {
		feeds[depth] = testkit.WebSocket.Open(t, r.Addr, q.With("finality", depth))
		feeds[depth].Expect(t, testkit.End(blocks[130-depth]))
	}
	r.chain.Add()
	for depth, feed := range feeds {
		next := blocks[131-depth]
		feed.Expect(t, append(r.chain.Want(q, next), testkit.End(next))...)
	}
	r.awaitMetric(`ethpush_subscribers{state="waiting"}`, is(2))
}
