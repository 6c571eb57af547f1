package e2e

import (
	"errors"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
)

// The streams with no filter, and three people with funds.
var (
	allReceipts  = testkit.Query{Stream: testkit.Receipts}
	allUpdates   = testkit.Query{Stream: testkit.Updates}
	allTransfers = testkit.Query{Stream: testkit.Transfers}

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

// everyWay runs test for each stream on each transport, with a rig of its own.
func everyWay(t *testing.T, test func(*testing.T, *inprocess.Rig, testkit.Transport, testkit.Query)) {
	t.Parallel()
	for _, q := range []testkit.Query{allReceipts, allUpdates} {
		t.Run(string(q.Stream), func(t *testing.T) {
			testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
				if (q.Stream == testkit.Receipts) == (tr == testkit.Polling) { // the other two have both streams and both transports
					testkit.SkipIfShort(t)
				}
				t.Parallel()
				test(t, inprocess.NewRig(t), tr, q)
			})
		})
	}
}

// observe mines a block, and returns what each query selects from it. The
// answer must be the oracle's in all four ways of asking: on each transport,
// live and from the journal.
func observe(t *testing.T, r *inprocess.Rig, txs []testkit.Tx, queries ...testkit.Query) [][]testkit.Item {
	t.Helper()
	parent := r.Sync()
	feeds := make([][]*testkit.Feed, len(queries))
	open := func(option string, value any) {
		for i, q := range queries {
			for _, tr := range []testkit.Transport{testkit.WebSocket, testkit.Polling} {
				feed := tr.Open(t, r.Addr, q.With("progress", 0).With(option, value))
				feed.Expect(t, testkit.End(parent))
				feeds[i] = append(feeds[i], feed)
			}
		}
	}
	open("finality", "latest")
	block := r.Follow(r.On(parent, txs...))
	open("fromBlock", block.NumberU64())

	got := make([][]testkit.Item, len(queries))
	for i, q := range queries {
		t.Log(q)
		for _, feed := range feeds[i] {
			got[i] = testkit.WithoutMarkers(feed.Until(t, block))
			testkit.Same(t, got[i], r.Want(q, block))
			feed.Close()
		}
	}
	return got
}

func last[T any](list []T) T { return list[len(list)-1] }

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
