package follow

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rpc"
	"go.uber.org/goleak"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/ingesttest"
	"github.com/ethpush/ethpush/internal/upstream"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// geth is a real node whose blocks the test makes.
type geth struct {
	*testkit.Chain
	t      testing.TB
	client *rpc.Client
}

func startGeth(t testing.TB, chainID int64) *geth {
	return newGeth(t, testkit.NewChainWithID(t, chainID))
}

func newGeth(t testing.TB, c *testkit.Chain) *geth {
	g := &geth{Chain: c, t: t, client: c.Attach()}
	t.Cleanup(g.client.Close)
	return g
}

// twoLogs is creation code that logs twice, with topics that differ for each transaction.
var twoLogs = common.FromHex("303360015f5fa3" + "3060025f5fa2")

// grow builds a branch of blocks, with txs transactions each, and leaves the head where it is.
func (g *geth) grow(parent *types.Block, blocks, txs int) []*types.Block {
	return g.Branch(parent, blocks, slices.Repeat([]testkit.Tx{{Data: twoLogs, Gas: 100_000}}, txs)...)
}

// mine extends the head, and announces only the last block.
func (g *geth) mine(blocks, txs int) []*types.Block {
	branch := g.grow(g.Head(), blocks, txs)
	g.Move(branch[blocks-1])
	return branch
}

// copyFrom gives g the blocks, and the last for its head.
func (g *geth) copyFrom(blocks ...*types.Block) {
	testkit.OK(g.t, g.Insert(blocks...))
	g.Move(blocks[len(blocks)-1])
}

// rig is a running follower with a real journal, and a record of what it wrote and logged.
type rig struct {
	*Follower
	t       testing.TB
	journal *journal.Journal
	client  *upstream.Client
	stop    func()
	log     testkit.Log

	mu       sync.Mutex
	updates  []chain.Update
	writeErr error
}

func follow(t testing.TB, urls ...string) *rig {
	r := newRig(t, urls...)
	r.start()
	return r
}

func newRig(t testing.TB, urls ...string) *rig {
	r := &rig{t: t, journal: ingesttest.OpenJournal(t)}
	log, m := slog.New(slog.NewTextHandler(&r.log, nil)), metrics.New()
	r.client = ingesttest.Dial(t, upstream.Config{Log: log, Metrics: m, HealthInterval: 50 * time.Millisecond}, urls...)
	r.Follower = New(Config{Upstream: r.client, Journal: r.journal, Write: r.apply, Log: log, Metrics: m})
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("ready: %v\n%s", r.Ready(), &r.log)
		}
	})
	return r
}

func (r *rig) start() { r.stop = ingesttest.Start(r.t, r.Run) }

func (r *rig) apply(ctx context.Context, u chain.Update) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.writeErr != nil {
		return r.writeErr
	}
	err := r.journal.Apply(ctx, u)
	if err == nil {
		r.updates = append(r.updates, u)
	} else if ctx.Err() == nil {
		r.t.Errorf("the journal refused an update: %v", err)
	}
	return err
}

// written is what some updates did.
type written struct {
	blocks, heads []chain.Ref
	resets        int
}

// take returns what has been written since it was last called.
func (r *rig) take() (w written) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, u := range r.updates {
		for _, b := range u.Blocks {
			w.blocks = append(w.blocks, b.Ref)
		}
		if u.Head != nil {
			w.heads = append(w.heads, *u.Head)
		}
		if u.Reset {
			w.resets++
		}
	}
	r.updates = nil
	return w
}

func (r *rig) reach(head chain.Ref) {
	r.t.Helper()
	testkit.Eventually(r.t, fmt.Sprint("the head is ", head), func() bool { return r.journal.View().Head.Ref == head && r.Ready() == nil })
}

// expect waits for head, and checks that it took one move, and that just those blocks were stored.
func (r *rig) expect(head *types.Block, stored ...*types.Block) {
	r.t.Helper()
	r.reach(ingesttest.Ref(head))
	want := written{heads: []chain.Ref{ingesttest.Ref(head)}}
	for _, b := range stored {
		want.blocks = append(want.blocks, ingesttest.Ref(b))
	}
	if got := r.take(); !reflect.DeepEqual(got, want) {
		r.t.Fatalf("wrote %v, want %v", got, want)
	}
}

func (r *rig) unready(reason string) {
	r.t.Helper()
	testkit.Eventually(r.t, "Ready says "+reason, func() bool { return strings.Contains(fmt.Sprint(r.Ready()), reason) })
}

// agree waits for the node's head, and checks each canonical block against the node's own answers.
func (r *rig) agree(node *rpc.Client) {
	r.t.Helper()
	type nodeBlock struct {
		Number       hexutil.Uint64
		Hash         common.Hash
		Transactions []common.Hash
	}
	ask := func(result any, method string, params ...any) { testkit.OK(r.t, node.Call(result, method, params...)) }
	var b nodeBlock
	ask(&b, "eth_getBlockByNumber", "latest", false)
	r.reach(chain.Ref{Number: uint64(b.Number), Hash: b.Hash})
	view := r.journal.View()
	for n := view.Oldest.Number; n <= view.Head.Number; n++ {
		ask(&b, "eth_getBlockByNumber", hexutil.Uint64(n), false)
		got := testkit.Must(r.journal.Block(testkit.Must(r.journal.Canonical(n)).Ref))
		if got.Hash != b.Hash {
			r.t.Fatalf("block %d is %s, want %s", n, got.Hash, b.Hash)
		}
		want := make([]json.RawMessage, len(b.Transactions))
		for i, tx := range b.Transactions {
			ask(&want[i], "eth_getTransactionReceipt", tx)
		}
		sameReceipts(r.t, got, want)
	}
}

func sameReceipts(t testing.TB, got *chain.Block, want []json.RawMessage) {
	t.Helper()
	if !slices.EqualFunc(got.Receipts, want, func(r chain.Receipt, raw json.RawMessage) bool { return sameJSON(r.JSON, raw) }) {
		t.Fatalf("the %d receipts of block %s differ from the node's %d", len(got.Receipts), got.Ref, len(want))
	}
}

func sameJSON(a, b []byte) bool {
	var x, y any
	return bytes.Equal(a, b) || json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

func TestLeavesNoGoroutines(t *testing.T) {
	g := startGeth(t, devnet.ChainID)
	g.mine(3, 1)
	t.Run("follow", func(t *testing.T) { follow(t, g.WSURL(), g.HTTPURL()).agree(g.client) })
	before := goleak.IgnoreCurrent() // geth starts some of its own on first use
	t.Run("follow again", func(t *testing.T) { follow(t, g.WSURL(), g.HTTPURL()).agree(g.client) })
	goleak.VerifyNone(t, before)
}
