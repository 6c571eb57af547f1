package e2e

import (
	"errors"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
)

// Two streams with no filter, and three people with funds.
var (
	allReceipts = testkit.Query{Stream: testkit.Receipts}
	allUpdates  = testkit.Query{Stream: testkit.Updates}

	alice, bob, carol = testkit.Addr(byAlice), testkit.Addr(byBob), testkit.Addr(byCarol)
	stranger          = common.HexToAddress("0x57a49e0000000000000000000000000000000001")
)

const (
	byAlice = iota
	byBob
	byCarol
)

// A block of these has several items in each stream.
var busy = []testkit.Tx{
	testkit.Pay(byAlice, bob, 1),
	testkit.Invoke(byBob, testkit.Token, contracts.Token.Call("mint", alice, 5)),
	testkit.Withdraw(carol, 1),
}

// rig is a chain with a server in front of it.
type rig struct {
	*testkit.Chain
	server *inprocess.Server
	addr   string
	t      *testing.T
}

func newRig(t *testing.T) *rig { return serve(t, testkit.NewChain(t, devnet.Config{}), app.Config{}) }

// serve returns once the server has caught up. The upstream defaults to the chain's socket.
func serve(t *testing.T, chain *testkit.Chain, cfg app.Config) *rig {
	t.Helper()
	if len(cfg.Upstream.URLs) == 0 {
		cfg.Upstream.URLs = []string{chain.WSURL()}
	}
	server := inprocess.Start(t, cfg)
	r := &rig{Chain: chain, server: server, addr: server.Addr, t: t}
	r.sync()
	return r
}

// sync waits until the server has the chain's head, and returns it.
func (r *rig) sync() testkit.Block {
	r.t.Helper()
	head := r.Head()
	testkit.AwaitHead(r.t, r.addr, head)
	return head
}

// follow moves the head, and waits for the server to do the same.
func (r *rig) follow(head testkit.Block) testkit.Block {
	r.t.Helper()
	r.Move(head)
	return r.sync()
}

// everyWay runs test for each stream on each transport, with a rig of its own.
func everyWay(t *testing.T, test func(*testing.T, *rig, testkit.Transport, testkit.Query)) {
	t.Parallel()
	for _, q := range []testkit.Query{allReceipts, allUpdates} {
		t.Run(string(q.Stream), func(t *testing.T) {
			testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
				t.Parallel()
				test(t, newRig(t), tr, q)
			})
		})
	}
}

// observe mines a block, and returns what each query selects from it. The
// answer must be the oracle's in all four ways of asking: on each transport,
// live and from the journal.
func (r *rig) observe(txs []testkit.Tx, queries ...testkit.Query) [][]testkit.Item {
	r.t.Helper()
	parent := r.sync()
	feeds := make([][]*testkit.Feed, len(queries))
	open := func(option string, value any) {
		for i, q := range queries {
			for _, tr := range []testkit.Transport{testkit.WebSocket, testkit.Polling} {
				feed := tr.Open(r.t, r.addr, q.With("progress", 0).With(option, value))
				feed.Expect(r.t, testkit.End(parent))
				feeds[i] = append(feeds[i], feed)
			}
		}
	}
	open("finality", "latest")
	block := r.follow(r.On(parent, txs...))
	open("fromBlock", block.NumberU64())

	got := make([][]testkit.Item, len(queries))
	for i, q := range queries {
		r.t.Log(q)
		for _, feed := range feeds[i] {
			got[i] = withoutMarkers(feed.Until(r.t, block))
			testkit.Same(r.t, got[i], r.Want(q, block))
			feed.Close()
		}
	}
	return got
}

func withoutMarkers(items []testkit.Item) []testkit.Item {
	return slices.DeleteFunc(items, func(it testkit.Item) bool { return it.Marker })
}

func last[T any](list []T) T { return list[len(list)-1] }

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func equal[T comparable](t testing.TB, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// refusal returns the JSON-RPC error in err, which must have a code and these keys and values in its data.
func refusal(t testing.TB, err error, code int, data ...string) testkit.Error {
	t.Helper()
	reply, is := errors.AsType[*testkit.Error](err)
	if !is || reply.Code != code {
		t.Fatalf("got %v, want error %d", err, code)
	}
	for pair := range slices.Chunk(data, 2) {
		if reply.Detail(pair[0]) != pair[1] {
			t.Fatalf("got %v, want %s %s", err, pair[0], pair[1])
		}
	}
	return *reply
}

// refused is refusal for a query that must not be accepted.
func refused(t testing.TB, tr testkit.Transport, addr string, q testkit.Query, code int, data ...string) testkit.Error {
	t.Helper()
	_, err := tr.TryOpen(t, addr, q.Stream, q.Params()...)
	return refusal(t, err, code, data...)
}

func hexNumber(block testkit.Block) string { return hexutil.EncodeUint64(block.NumberU64()) }

func word(n byte) common.Hash { return common.Hash{31: n} }

func padded(address common.Address) common.Hash { return common.BytesToHash(address[:]) }

func concat(words ...common.Hash) (input hexutil.Bytes) {
	for _, w := range words {
		input = append(input, w[:]...)
	}
	return input
}
