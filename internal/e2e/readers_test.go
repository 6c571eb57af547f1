package e2e

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
)

// The tests that call liveHeap measure the whole process, so they don't run in parallel.
func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestStalledReadersDelayNobodyAndLoseNothing(t *testing.T) {
	testkit.SkipIfShort(t)
	cfg := app.Config{AccountSource: "off"}
	cfg.Server.Timeouts[quota.WriteTimeout] = time.Hour // on a slow machine, the stall may outlast the default
	r := inprocess.Serve(t, testkit.NewChain(t, devnet.Config{}), cfg)
	// Each receipt has a log of 100,000 bytes. Sixty make 12 MB of JSON, more than a socket's buffers hold.
	const backlog, silent = 12 << 20, 20
	heavy := testkit.Tx{From: byAlice, Data: common.FromHex("0x620186a05fa0")}
	record := func() *guarantee.Client {
		return guarantee.Record(t, testkit.WebSocket, allReceipts, guarantee.At(r.Addr))
	}

	// A block is made once the bystander has the last, however slow the machine. So it is
	// a block behind only if it can't go on during the stall, and the test gives up on it.
	bystander, waiting := record(), true
	trial := guarantee.Trial{Made: map[common.Hash]time.Time{}, BlockTime: 12 * time.Second}
	move := func(block testkit.Block) {
		waiting = waiting && bystander.Reaches(testkit.Context(t), r.Head())
		trial.Made[block.Hash()] = time.Now()
		r.Move(block)
	}
	for _, block := range r.Branch(r.Head(), 3, heavy) {
		move(block)
	}
	bystander.Await(t, r.Head())

	blocks := r.Branch(r.Head(), 60, heavy)
	want := r.Want(allReceipts, blocks...)
	trial.Began = time.Now()
	stalled := record()
	stalled.Stall()
	var unread []*testkit.Feed
	for range silent {
		unread = append(unread, testkit.WebSocket.Open(t, r.Addr, allReceipts))
	}
	trickling := testkit.WebSocket.Open(t, r.Addr, allReceipts)

	before := liveHeap()
	var trickled int
	for i, block := range blocks {
		move(block)
		if i%10 == 0 && waiting {
			trickling.Expect(t, want[trickled])
			trickled++
		}
	}
	head := r.On(r.Head())
	move(head) // an empty block, for the last to be measured by
	// The journal's caches may hold the backlog a few times over. A queue for each reader would hold it 22 times.
	trial.Growth, trial.Allowance = liveHeap()-before, 6*backlog
	t.Logf("the heap grew by %d MB", trial.Growth>>20)

	for _, feed := range unread {
		feed.Close()
	}
	stalled.Wake()
	trickling.Expect(t, want[trickled:]...)
	trial.Bystanders = []guarantee.History{bystander.Await(t, head)}
	trial.Stalled = []guarantee.History{stalled.Verify(t, r.Oracle, head)}
	testkit.OK(t, guarantee.Isolated(r.Oracle, trial))

	// Having caught up, they are live again.
	next := r.Add(busy...)
	stalled.Await(t, next)
	trickling.Expect(t, r.Want(allReceipts, next)...)
}

func TestDroppedSubscriptionsLeaveNothingBehind(t *testing.T) {
	testkit.SkipIfShort(t)
	r := inprocess.NewRig(t)
	// A round opens 1,000 on each socket, and drops them in both ways: by request, and with the socket.
	round := func(sockets int) {
		ctx := testkit.Context(t)
		for s := range sockets {
			socket := testkit.Must(testkit.Dial(ctx, r.Addr))
			var ids []string
			for i := range 1000 {
				who := common.Address{byte(s), byte(i), byte(i >> 8), 1}
				q := testkit.Query{Stream: testkit.Receipts, Addresses: []testkit.Entry{{From: who}, {Topic: who}}}
				if i%2 == 0 {
					q = byKey(who[:])
				}
				ids = append(ids, testkit.Must(testkit.Subscribe(ctx, socket, q.Stream, q.Params()...)).ID)
			}
			r.Extend()
			for _, id := range ids[:300] {
				testkit.OK(t, testkit.Call(ctx, socket, nil, "eth_unsubscribe", id))
			}
			socket.Close()
		}
	}
	round(1) // whatever is made once is made now
	heap, goroutines := liveHeap(), runtime.NumGoroutine()
	round(10)
	testkit.Await(t, func() error {
		// A leak of 100 bytes for each subscription would be seen. The goroutines allow for idle HTTP connections.
		if grown, more := liveHeap()-heap, runtime.NumGoroutine()-goroutines; grown > 1e6 || more > 5 {
			return fmt.Errorf("the heap has grown by %d bytes, and there are %d more goroutines", grown, more)
		}
		return nil
	})
}

func TestFiveThousandMatchesInOneBlock(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	genesis := testkit.Genesis(devnet.MainnetRules())
	genesis.GasLimit = 5000 * params.TxGas * 2
	r := inprocess.Serve(t, testkit.NewChain(t, devnet.Config{Genesis: genesis}), app.Config{AccountSource: "off"})
	q := testkit.Query{Stream: testkit.Receipts, Addresses: []testkit.Entry{{To: stranger}}}
	socket, filter := testkit.WebSocket.Open(t, r.Addr, q), testkit.Polling.Open(t, r.Addr, q)
	want := r.Want(q, r.Add(slices.Repeat([]testkit.Tx{testkit.Pay(byAlice, stranger, 1)}, 5000)...))
	testkit.Equal(t, "the matches", []int{len(want)}, 5000)
	socket.Expect(t, want...)
	filter.Expect(t, want...)
}

func TestManyResumeAtOnceWhileTheChainMoves(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	r := inprocess.NewRig(t)
	traffic := testkit.NewTraffic(r.Chain, 5)
	traffic.Extend(20)
	r.Sync()
	var clients []*guarantee.Client
	for i := range 24 {
		q := traffic.Query().With("fromBlock", 1+traffic.IntN(20))
		clients = append(clients, guarantee.Record(t, transport(i), q, guarantee.At(r.Addr)))
		traffic.Move(3)
	}
	head := traffic.Extend(1)
	for _, client := range clients {
		client.Verify(t, r.Oracle, head)
	}
}

func transport(i int) testkit.Transport {
	return []testkit.Transport{testkit.WebSocket, testkit.Polling}[i%2]
}
