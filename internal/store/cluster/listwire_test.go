package cluster_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/store/cluster"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/natstest"
)

// slowLists is a disk on which lists can't be written for a while.
type slowLists struct{ held sync.RWMutex }

func (d *slowLists) fs() vfs.FS {
	return errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if strings.Contains(op.Path, "/lists/") && op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			d.held.RLock()
			defer d.held.RUnlock()
		}
		return nil
	}))
}

func (d *slowLists) during(do func()) {
	d.held.Lock()
	defer d.held.Unlock()
	do()
}

func TestAServerThatHasTheBlockBeforeTheEditMissesNothing(t *testing.T) {
	t.Parallel()
	r, disk := newRig(t, 12), new(slowLists)
	nats := cluster.NATS{URLs: []string{natstest.Start(t, "-js").URL}}
	editor, slow := inprocess.Serve(t, r.Chain, app.Config{NATS: nats}), inprocess.Serve(t, r.Chain, app.Config{NATS: nats, FS: disk.fs()})
	list := guarantee.NewList(t, editor.Addr, "deposits")
	var feeds []*testkit.Feed
	var queries []testkit.Query
	for _, stream := range r.streams {
		for _, tr := range []testkit.Transport{testkit.WebSocket, testkit.Polling} {
			queries = append(queries, list.Query(stream.Stream))
			feeds = append(feeds, tr.Open(t, slow.Addr, list.Query(stream.Stream).With("progress", 0)))
		}
	}
	fork := r.head
	for range 2 { // the second block replaces the first
		var paid common.Address
		var readers sync.WaitGroup
		got := make([][]testkit.Item, len(feeds))
		disk.during(func() {
			paid = testkit.Must(list.Add(t.Context(), editor.Addr, 1))
			r.head = r.Move(r.On(fork, testkit.Pay(0, paid, 1)))
			for i, feed := range feeds {
				readers.Go(func() { got[i] = testkit.WithoutMarkers(feed.Until(t, r.head)) })
			}
			slow.Sync() // whoever names no list doesn't wait
		})
		readers.Wait()
		for i, q := range queries {
			if q.Lists = nil; q.Stream == testkit.Updates {
				q.Accounts = []common.Address{paid}
			} else {
				q.Addresses = []testkit.Entry{{To: paid}}
			}
			testkit.Same(t, slices.DeleteFunc(got[i], func(it testkit.Item) bool { return it.Removed }), r.Want(q, r.head))
		}
	}
}

func TestANewServerIsNotReadyUntilItHasTheListsAndNoEditIsTakenWithoutNATS(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	r, broker := newRig(t, 13), natstest.Start(t, "-js")
	nats := cluster.NATS{URLs: []string{broker.URL}}
	first, who := inprocess.Serve(t, r.Chain, app.Config{NATS: nats}), testkit.Addresses(0, 3)
	testkit.AddToList(t, first.Addr, "deposits", who[0])

	// A stream that can't be read yet stands for one that is long.
	stream := testkit.Must(broker.JetStream().Stream(t.Context(), "ETHPUSH_1337_LIST"))
	first.Stop()
	testkit.OK(t, stream.DeleteMsg(t.Context(), 1))
	second := r.serve(r.WSURL(), "--nats", broker.URL)
	second.awaitNotReady(t, "the lists: the stream of lists is damaged")
	first.Restart()
	testkit.AwaitReady(t, second.Addr)
	testkit.Equal(t, "the list", testkit.Must(testkit.GetList(t.Context(), second.Addr, "deposits")), who[0])

	broker.Kill()
	if err := testkit.Call(testkit.Context(t), testkit.HTTP(first.Addr), nil, "ethpush_addToList", "deposits", who[1:]); testkit.Code(err) != api.CodeInternal {
		t.Fatalf("an edit without NATS gave %v", err)
	}
	broker.Restart()
	testkit.AwaitReady(t, second.Addr)
	testkit.Equal(t, "the edit", []testkit.ListEdit{testkit.AddToList(t, second.Addr, "deposits", who...)}, testkit.ListEdit{Size: 3, Changed: 2})
}

func TestListsKeepTheirPromisesWhileServersAndNATSAreKilled(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	r, broker, random := newRig(t, 14), natstest.Start(t, "-js"), rand.New(rand.NewPCG(14, 0))
	r.three("--nats", broker.URL)
	list := guarantee.NewList(t, r.servers[0].Addr, "deposits")
	r.streams = []testkit.Query{list.Query(testkit.Receipts), list.Query(testkit.Updates), list.Query(testkit.Transfers)}
	r.record(testkit.WebSocket)
	for round := range 4 {
		for range 4 {
			list.Churn(t, r.servers[random.IntN(3)].Addr, r.traffic)
			r.head = r.traffic.Move(3)
		}
		victim := r.servers[round%3]
		var editor sync.WaitGroup
		editor.Go(func() {
			for err := error(nil); err == nil; {
				_, err = list.Add(t.Context(), victim.Addr, []int{1, 3000}[round%2])
			}
		})
		r.await()
		victim.Kill()
		editor.Wait()
		if round == 2 {
			broker.Kill()
			broker.Restart()
			testkit.OK(t, broker.JetStream().DeleteStream(t.Context(), "ETHPUSH_1337_LIST"))
		}
		victim.Start()
		r.use(r.servers...)
	}
	for _, s := range r.servers {
		list.Verify(t, s.Addr, r.Chain, r.traffic, r.head, r.clients...)
	}
}
