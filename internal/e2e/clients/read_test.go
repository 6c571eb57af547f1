package clients

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// joinPages waits for a read to end, checks its pages, and returns their items with the last of them.
func (f *follower) joinPages() (items []testkit.Item, last api.Page[json.RawMessage]) {
	f.t.Helper()
	testkit.AwaitText(f.t, f.out.String, "\n"+endOfRead)
	last.More = true
	for line := range strings.Lines(strings.TrimSuffix(f.out.String(), endOfRead)) {
		expected := last.More
		if testkit.OK(f.t, json.Unmarshal([]byte(line), &last)); !expected || last.Cursor == "" || len(last.Items) > f.Limit {
			f.t.Fatalf("%v gave %.500s", f.job, line)
		}
		for _, raw := range last.Items {
			items = append(items, testkit.Must(testkit.ParseItem(raw)))
		}
	}
	if last.More {
		f.t.Errorf("%v ended, although there was more", f.job)
	}
	return items, last
}

// timed returns what the node says of a stream's items in some blocks, each with its block's time.
func timed(t *testing.T, chain *testkit.Chain, stream testkit.Stream, blocks ...testkit.Block) (items []testkit.Item) {
	for _, block := range blocks {
		var all []map[string]any
		if stream == logs {
			node := strings.TrimPrefix(chain.WSURL(), "ws://")
			all = testkit.Result[[]map[string]any](t, node, "eth_getLogs", map[string]any{"blockHash": block.Hash(), "address": testkit.Token})
		} else {
			for _, item := range chain.Want(testkit.Query{Stream: stream}, block) {
				all = append(all, item.Fields())
			}
		}
		for _, fields := range all {
			fields["blockTimestamp"] = hexutil.EncodeUint64(block.Time())
			items = append(items, testkit.NewItem(fields))
		}
	}
	return items
}

// A read takes the middle blocks, by their time, and a stream goes on from its last page.
func TestAStreamGoesOnFromARead(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chain, server := serve(t)
	mint := testkit.Invoke(0, testkit.Token, contracts.Token.Call("mint", me, 5))
	blocks := chain.Grow(5, mint, testkit.Pay(0, me, 1), mint, testkit.Invoke(0, testkit.OtherToken, contracts.Token.Call("mint", me, 5)))
	testkit.AwaitHead(t, server.Addr, chain.Head())
	eachClient(t, func(t *testing.T, follow func(*testing.T, job) *follower, scheme string) {
		for _, stream := range map[string][]testkit.Stream{"ws://": {testkit.Updates, logs}, "http://": {testkit.Receipts, testkit.Transfers}}[scheme] {
			j := job{URLs: []string{scheme + server.Addr}, Stream: stream, IncludeTimestamp: true, FromTime: int64(blocks[0].Time())*1000 + 1}
			read := j
			read.Limit, read.ToBlock = 5, new(blocks[3].NumberU64())
			items, last := follow(t, read).joinPages()
			testkit.Same(t, items, timed(t, chain, stream, blocks[1:4]...))
			testkit.Equal(t, "the last page's block", []uint64{last.BlockNumber}, *read.ToBlock)

			j.Cursor = last.Cursor
			testkit.Same(t, follow(t, j).await(blocks[4]), slices.Concat(
				[]testkit.Item{testkit.End(blocks[3])}, timed(t, chain, stream, blocks[4]), []testkit.Item{testkit.End(blocks[4])}))
		}
	})
}

// The first URL is down, and the second goes down for good with the reply to its second read.
func TestAReadFailsOverFromItsLastPage(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chain, server := serve(t)
	blocks := chain.Grow(3, testkit.Pay(0, me, 1), testkit.Pay(0, me, 2), testkit.Pay(0, me, 3))
	testkit.AwaitHead(t, server.Addr, chain.Head())
	eachClient(t, func(t *testing.T, follow func(*testing.T, job) *follower, scheme string) {
		var reads atomic.Int64
		failing := nodes.NewProxy(t, "http://"+server.Addr)
		failing.SetFault(func(x *nodes.Exchange) { x.HangUp = len(x.Find("ethpush_read")) > 0 && reads.Add(1) > 1 })
		urls := []string{scheme + testkit.FreeAddr(t), scheme + strings.TrimPrefix(failing.HTTPURL(), "http://"), scheme + server.Addr}
		f := follow(t, job{URLs: urls, Stream: testkit.Receipts, FromBlock: new(blocks[0].NumberU64()), Limit: 2})
		items, _ := f.joinPages()
		testkit.Same(t, items, chain.Want(testkit.Query{Stream: testkit.Receipts}, blocks...))
		testkit.Equal(t, "the reads that the failing server got", []int64{reads.Load()}, 2)
	})
}

func TestReadingFromAServerWithoutReadsSaysSo(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	_, server := serve(t)
	proxy := nodes.NewProxy(t, "http://"+server.Addr)
	proxy.SetFault(refuseReads)
	eachClient(t, func(t *testing.T, follow func(*testing.T, job) *follower, scheme string) {
		f := follow(t, job{URLs: []string{scheme + strings.TrimPrefix(proxy.HTTPURL(), "http://")}, Stream: testkit.Receipts, Limit: 1})
		_, failure := f.failure()
		testkit.Contains(t, fmt.Sprint(failure), "needs a newer ethpush server", "-32601")
	})
}
