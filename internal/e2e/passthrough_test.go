package e2e

import (
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

// These tests have geth's own answers and subscriptions for their oracle.

// plainSubscription is a subscription whose results are any JSON.
type plainSubscription struct {
	t      *testing.T
	socket *testkit.Socket
	id     string
}

func subscribePlain(t *testing.T, addr string, params ...any) *plainSubscription {
	t.Helper()
	s := &plainSubscription{t: t, socket: testkit.Connect(t, addr)}
	testkit.OK(t, testkit.Call(testkit.Context(t), s.socket, &s.id, "eth_subscribe", params...))
	return s
}

func (s *plainSubscription) take(n int) []any {
	s.t.Helper()
	results := make([]any, n)
	for i := range results {
		raw, err := s.socket.Next(testkit.Context(s.t), s.id)
		testkit.OK(s.t, err)
		testkit.OK(s.t, json.Unmarshal(raw, &results[i]))
	}
	return results
}

func sameValues(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// behindProxy is a rig whose server reaches the chain through a proxy.
func behindProxy(t *testing.T, url func(*nodes.Proxy) string) (*inprocess.Rig, *nodes.Proxy) {
	chain := testkit.NewChain(t, devnet.Config{})
	proxy := nodes.NewProxy(t, chain.HTTPURL())
	return inprocess.Serve(t, chain, app.Config{Upstream: upstream.Config{URLs: []string{url(proxy)}}}), proxy
}

func TestNewHeadsAreGethsWithNoneSkipped(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	ours, geths := subscribePlain(t, r.Addr, "newHeads"), subscribePlain(t, r.NodeAddr(), "newHeads")
	fork := r.Add(busy...)
	sameValues(t, "a head", ours.take(1), geths.take(1))

	// geth announces only the last block of a jump or a re-org.
	for _, length := range []int{3, 5, 2} {
		branch := r.Branch(fork, length, busy...)
		r.Move(last(branch))
		var want []any
		testkit.OK(t, json.Unmarshal(testkit.Must(json.Marshal(headersOf(branch))), &want))
		got := ours.take(length)
		sameValues(t, "the branch", got, want)
		sameValues(t, "its tip", got[length-1:], geths.take(1))
	}
}

func headersOf(blocks []testkit.Block) (headers []*types.Header) {
	for _, b := range blocks {
		headers = append(headers, b.Header())
	}
	return headers
}

func TestLogsAreGethsWithRemovalsNewestFirst(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	mint := func(token, to common.Address) testkit.Tx {
		return testkit.Invoke(byAlice, token, contracts.Token.Call("mint", to, 5))
	}
	txs := []testkit.Tx{
		mint(testkit.Token, alice), mint(testkit.OtherToken, bob), mint(testkit.Token, bob),
		testkit.Invoke(byBob, testkit.Token, contracts.Token.Call("approve", carol, 1)),
	}
	transfer := crypto.Keccak256Hash([]byte("Transfer(address,address,uint256)"))
	fork := r.Extend(txs...)
	cases := []struct {
		filter   map[string]any
		perBlock int
	}{
		{map[string]any{}, 4},
		{map[string]any{"address": testkit.OtherToken}, 1},
		{map[string]any{"address": []any{testkit.Token, stranger}, "topics": []any{transfer}}, 2},
		{map[string]any{"topics": []any{nil, nil, []any{padded(bob), padded(carol)}}}, 3},
		{map[string]any{"topics": []any{[]any{}, padded(bob)}, "fromBlock": "0x0", "toBlock": "latest"}, 1},
	}
	var ours, geths []*plainSubscription
	for _, c := range cases {
		ours, geths = append(ours, subscribePlain(t, r.Addr, "logs", c.filter)), append(geths, subscribePlain(t, r.NodeAddr(), "logs", c.filter))
	}
	bounds := map[string]any{"address": testkit.OtherToken, "fromBlock": "0x3", "toBlock": "0x3"}
	ourBounded, gethsBounded := subscribePlain(t, r.Addr, "logs", bounds), subscribePlain(t, r.NodeAddr(), "logs", bounds)

	for range 3 {
		r.Extend(txs...)
	}
	for i, c := range cases {
		sameValues(t, fmt.Sprint(c.filter), ours[i].take(3*c.perBlock), geths[i].take(3*c.perBlock))
	}
	sameValues(t, "within bounds", ourBounded.take(1), gethsBounded.take(1))

	r.Follow(r.On(fork, txs...))
	for i, c := range cases {
		// geth sends removals oldest first, on a channel that the new logs can overtake.
		var removed, added []any
		for _, log := range geths[i].take(4 * c.perBlock) {
			if log.(map[string]any)["removed"] == true {
				removed = slices.Insert(removed, 0, log)
			} else {
				added = append(added, log)
			}
		}
		sameValues(t, fmt.Sprint(c.filter), ours[i].take(4*c.perBlock), append(removed, added...))
	}
	sameValues(t, "the removal within bounds", ourBounded.take(1), gethsBounded.take(1))
}

func signedPayment(r *inprocess.Rig, nonce uint64) (common.Hash, hexutil.Bytes) {
	tx := types.MustSignNewTx(devnet.Accounts[byAlice].Key, types.LatestSigner(r.Rules()),
		&types.DynamicFeeTx{Nonce: nonce, To: &bob, Gas: 21_000, GasFeeCap: big.NewInt(1e10), GasTipCap: big.NewInt(1e9)})
	return tx.Hash(), testkit.Must(tx.MarshalBinary())
}

func TestPendingTransactionsShareOneUpstreamFeed(t *testing.T) {
	t.Parallel()
	for opens, url := range map[string]func(*nodes.Proxy) string{
		"eth_subscribe": (*nodes.Proxy).WSURL, "eth_newPendingTransactionFilter": (*nodes.Proxy).HTTPURL,
	} {
		t.Run(opens, func(t *testing.T) {
			r, proxy := behindProxy(t, url)
			var feeds atomic.Int32
			proxy.SetFault(func(x *nodes.Exchange) {
				if c := x.Calls[0]; c.Method == opens && c.Param(0) != "newHeads" {
					feeds.Add(1)
				}
			})
			subscriptions := map[bool][]*plainSubscription{}
			for _, addr := range []string{r.NodeAddr(), r.Addr, r.Addr, r.Addr} {
				for _, whole := range []bool{false, true} {
					subscriptions[whole] = append(subscriptions[whole], subscribePlain(t, addr, "newPendingTransactions", whole))
				}
			}
			for nonce := range uint64(2) {
				hash, raw := signedPayment(r, nonce)
				sameValues(t, "the hash", testkit.Result[any](t, r.Addr, "eth_sendRawTransaction", raw), hash.Hex())
				for _, list := range subscriptions {
					want := list[0].take(1)
					for _, ours := range list[1:] {
						sameValues(t, "a pending transaction", ours.take(1), want)
					}
				}
			}
			sameValues(t, "upstream feeds, of hashes and of whole transactions", feeds.Load(), int32(2))
		})
	}
}

func TestUpstreamFiltersWorkThroughTheServer(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	logs := testkit.Result[any](t, r.Addr, "eth_newFilter", map[string]any{"address": testkit.Token})
	blocks := testkit.Result[any](t, r.Addr, "eth_newBlockFilter")
	block := r.Add(busy...)
	want := testkit.Result[any](t, r.NodeAddr(), "eth_getLogs", map[string]any{"blockHash": block.Hash()})
	for id, want := range map[any]any{logs: want, blocks: []any{block.Hash().Hex()}} {
		var got []any
		testkit.Await(t, func() error {
			if got = testkit.Result[any](t, r.Addr, "eth_getFilterChanges", id).([]any); len(got) == 0 {
				return fmt.Errorf("filter %v has nothing", id)
			}
			return nil
		})
		sameValues(t, "the changes", got, want)
	}
	sameValues(t, "the logs", testkit.Result[any](t, r.Addr, "eth_getFilterLogs", logs), want)
	sameValues(t, "uninstalling twice", []any{testkit.Result[any](t, r.Addr, "eth_uninstallFilter", logs), testkit.Result[any](t, r.Addr, "eth_uninstallFilter", logs)}, []any{true, false})
}

func TestAnUnknownFilterIsNotFoundOnEveryNode(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	for name, url := range map[string]func(*testing.T) string{
		"geth":    func(t *testing.T) string { return testkit.NewChain(t, devnet.Config{}).WSURL() },
		"anvil":   func(t *testing.T) string { return nodes.Anvil(t).WSURL() },
		"Hardhat": func(t *testing.T) string { return nodes.Hardhat(t).WSURL() },
	} {
		t.Run(name, func(t *testing.T) {
			addr := inprocess.Start(t, app.Config{}, url(t)).Addr
			id := testkit.Result[any](t, addr, "eth_newBlockFilter")
			sameValues(t, "uninstalling", testkit.Result[any](t, addr, "eth_uninstallFilter", id), true)
			// The second is like one of ours that has expired.
			for _, id := range []any{id, "0x" + strings.Repeat("f", 32)} {
				err := testkit.Call(testkit.Context(t), testkit.HTTP(addr), nil, "eth_getFilterChanges", id)
				sameValues(t, "the message", refusal(t, err, -32000).Message, "filter not found")
				sameValues(t, "uninstalling again", testkit.Result[any](t, addr, "eth_uninstallFilter", id), false)
			}
		})
	}
}

func TestAnAnnouncedReceiptIsNeverNull(t *testing.T) {
	t.Parallel()
	r, proxy := behindProxy(t, (*nodes.Proxy).WSURL)
	feed := testkit.WebSocket.Open(t, r.Addr, testkit.Query{Stream: testkit.Receipts, NoRemoved: true})
	fork := r.Head()
	tx := r.Add(busy[0]).Transactions()[0].Hash()
	var announced any
	testkit.OK(t, json.Unmarshal([]byte(feed.Take(t, 1)[0].Text()), &announced))

	const method = "eth_getTransactionReceipt"
	lagging := nodes.Edit(method, func(c *nodes.Call) { c.Answer("null") })
	for name, fault := range map[string]nodes.Fault{
		"sound":     nil,
		"lagging":   lagging,
		"indexing":  nodes.Edit(method, func(c *nodes.Call) { c.Fail(-32000, "transaction indexing is in progress") }),
		"throttled": nodes.Edit(method, func(c *nodes.Call) { c.Fail(-32005, "limit exceeded") }),
		"away":      func(x *nodes.Exchange) { x.HangUp = true },
	} {
		proxy.SetFault(fault)
		sameValues(t, "from a node that is "+name, testkit.Result[any](t, r.Addr, method, tx), announced)
	}
	proxy.SetFault(lagging)
	r.Follow(r.On(fork))
	sameValues(t, "once its block is abandoned", testkit.Result[any](t, r.Addr, method, tx), nil)
}

func TestTheJournalsReceiptsDoNotWaitForANodeThatHangs(t *testing.T) {
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{})
	proxy := nodes.NewProxy(t, chain.HTTPURL())
	r := inprocess.Serve(t, chain, app.Config{Upstream: upstream.Config{URLs: []string{proxy.HTTPURL()}, Timeout: time.Hour}})
	const method, calls = "eth_getTransactionReceipt", 20
	tx := r.Extend(busy[0]).Transactions()[0].Hash()
	want := testkit.Result[any](t, r.NodeAddr(), method, tx)
	proxy.SetFault(func(x *nodes.Exchange) { x.Delay(time.Hour) })
	proxy.TakeTraffic()
	for range calls {
		sameValues(t, "the receipt", testkit.Result[any](t, r.Addr, method, tx), want)
	}
	if asked := proxy.TakeTraffic().Calls[method]; asked == calls {
		t.Error("each call waited for the node")
	}
}

func TestAReceiptIsTheNodesAfterAReorgThatTheJournalLacks(t *testing.T) {
	t.Parallel()
	r, proxy := behindProxy(t, (*nodes.Proxy).HTTPURL)
	const method = "eth_getTransactionReceipt"
	fork := r.Head()
	tx := r.Extend(busy[0]).Transactions()[0].Hash()
	proxy.SetFault(func(x *nodes.Exchange) { x.HangUp = x.Calls[0].Method != method && x.Calls[0].Method != "eth_chainId" })
	again := r.Move(r.On(r.On(fork), busy[0]))
	testkit.Eventually(t, "the receipt names the new block", func() bool {
		return testkit.Result[map[string]any](t, r.Addr, method, tx)["blockHash"] == again.Hash().Hex()
	})
}

func TestOtherCallsGetTheNodesOwnAnswers(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	r.Extend(busy...)
	overdraft := map[string]any{"from": carol, "to": testkit.Token, "data": hexutil.Bytes(contracts.Token.Call("transfer", bob, 1))}
	for _, request := range []string{
		`"method":"eth_getBlockByNumber","params":["0x1",true]`,
		`"method":"net_version"`,
		`"method":"web3_sha3","params":["0x00"]`,
		`"method":"eth_getBlockByNumber","params":["0x99",false]`,
		`"method":"eth_getBalance","params":["0x1"]`,
		`"method":"eth_sendRawTransaction","params":["0x00"]`,
		`"method":"eth_call","params":[` + string(testkit.Must(json.Marshal(overdraft))) + `,"latest"]`,
	} {
		message := []byte(`{"jsonrpc":"2.0","id":"a",` + request + `}`)
		want := testkit.Must(testkit.HTTP(r.NodeAddr()).Send(testkit.Context(t), message))
		for _, conn := range []testkit.Conn{testkit.HTTP(r.Addr), testkit.Connect(t, r.Addr)} {
			sameValues(t, request, testkit.Must(conn.Send(testkit.Context(t), message)), want)
		}
	}
}
