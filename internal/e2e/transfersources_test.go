package e2e

import (
	"encoding/json"
	"math/big"
	"slices"
	"sync"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rlp"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

var tokenTransfers = testkit.Query{Stream: testkit.Transfers, Kinds: []string{"erc20", "erc721", "erc1155"}}

func withoutBacking(items []testkit.Item) (bare []testkit.Item) {
	for _, it := range items {
		fields := it.Fields()
		delete(fields, "backing")
		bare = append(bare, testkit.NewItem(fields))
	}
	return bare
}

func serveThroughProxy(t *testing.T, source string, fault nodes.Fault) (*inprocess.Rig, *nodes.Proxy) {
	geth := testkit.NewChain(t, devnet.Config{})
	proxy := nodes.NewProxy(t, geth.WSURL())
	proxy.SetFault(fault)
	return inprocess.Serve(t, geth, app.Config{AccountSource: source, Admin: testkit.FreeAddr(t), Upstream: upstream.Config{URLs: []string{proxy.WSURL()}}}), proxy
}

func TestEverySourceSendsTheSameTransfersAndCursors(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	geth := testkit.NewChain(t, devnet.Config{})
	open := func(source string, q testkit.Query) *testkit.Feed {
		return testkit.WebSocket.Open(t, inprocess.Serve(t, geth, app.Config{AccountSource: source}).Addr, q.With("progress", 0).With("includeCursor", true))
	}
	replayed, traced, logged := open("replay", allTransfers), open("trace", allTransfers), open("off", tokenTransfers)
	cursors := func(items []testkit.Item) (list []string) {
		for _, it := range items {
			list = append(list, it.Cursor)
		}
		return list
	}
	traffic, tokensSeen := testkit.NewTraffic(geth, 2), 0
	traffic.MaxTxs = 12
	for range 10 {
		head := traffic.Move(3)
		want, got := testkit.WithoutMarkers(replayed.Until(t, head)), testkit.WithoutMarkers(traced.Until(t, head))
		testkit.Same(t, got, want)
		testkit.Equal(t, "the cursors by trace", cursors(got), cursors(want)...)

		want = slices.DeleteFunc(want, func(it testkit.Item) bool { return it.Fields()["token"] == nil })
		got, tokensSeen = testkit.WithoutMarkers(logged.Until(t, head)), tokensSeen+len(want)
		testkit.Same(t, got, withoutBacking(want))
		testkit.Equal(t, "the cursors with no source", cursors(got), cursors(want)...)
	}
	if tokensSeen == 0 || traffic.Reorgs == 0 {
		t.Errorf("there were %d token transfers and %d re-orgs", tokensSeen, traffic.Reorgs)
	}
}

func TestAServerWithoutEtherTransfersSaysWhatWouldProvideThem(t *testing.T) {
	t.Parallel()
	r, proxy := serveThroughProxy(t, "trace", nil)
	early := testkit.Polling.Open(t, r.Addr, allTransfers)
	proxy.SetFault(nodes.Refuse(nil, "tracer not found", "callTracer"))
	for _, c := range []struct{ source, says string }{{"trace", "a node with callTracer"}, {"off", "--account-source off"}} {
		r.Config.AccountSource = c.source
		r.Restart()
		block := r.Extend(busy...)
		testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
			testkit.Contains(t, refused(t, tr, r.Addr, allTransfers, api.CodeUnsupported).Message, "no ether transfers", c.says)
			got := tr.Open(t, r.Addr, tokenTransfers.With("fromBlock", block.NumberU64())).Take(t, 1)
			testkit.Same(t, withoutBacking(got), withoutBacking(r.Want(tokenTransfers, block)))
		})
		_, err := early.Poll(t.Context())
		refusal(t, err, api.CodeUnsupported)
	}
}

func TestABlockWhoseCallsFailKeepsItsChangesAndGetsItsTransfersLater(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	r, proxy := serveThroughProxy(t, "trace", nil)
	r.Traced = true
	odd := r.On(r.Head(), busy...)
	proxy.SetFault(func(x *nodes.Exchange) {
		if slices.ContainsFunc(x.Calls, func(c *nodes.Call) bool { return c.Param(0) == odd.Hash().Hex() }) {
			nodes.Refuse(nil, "the response is too large", "callTracer")(x)
		}
	})
	head := r.Follow(r.On(odd, busy...))
	history := func(q testkit.Query) []testkit.Item {
		return testkit.WithoutMarkers(testkit.WebSocket.Open(t, r.Addr, q.With("fromBlock", 1).With("progress", 0)).Until(t, head))
	}
	gap := refused(t, testkit.Polling, r.Addr, allTransfers.With("fromBlock", 1), api.CodeGap, "from", "0x1", "to", "0x1")
	testkit.Contains(t, gap.Message, "ether transfers")
	testkit.Polling.Open(t, r.Addr, allTransfers.With("cursor", gap.Detail("cursor"))).Expect(t, r.Want(allTransfers, head)...)
	for _, q := range []testkit.Query{allUpdates, tokenTransfers} {
		testkit.Same(t, history(q), r.Want(q, odd, head))
	}
	awaitMetric(t, r.Server, "blocks_without_transfers", 1)

	proxy.SetFault(nil)
	awaitMetric(t, r.Server, "blocks_without_transfers", 0)
	testkit.Same(t, history(allTransfers), r.Want(allTransfers, odd, head))
}

func TestReplayAsksForPrestatesWhileTheReceiptsAreOnTheirWay(t *testing.T) {
	t.Parallel()
	r, proxy := serveThroughProxy(t, "replay", nil)
	r.Extend(busy...)
	traced := make(chan struct{})
	noteTrace := sync.OnceFunc(func() { close(traced) })
	defer noteTrace()
	proxy.SetFault(func(x *nodes.Exchange) {
		if len(x.Find("debug_traceBlockByHash")) > 0 {
			noteTrace()
		} else if len(x.Find("eth_getBlockReceipts")) > 0 {
			<-traced
		}
	})
	proxy.TakeTraffic()
	r.Extend(busy...)
	if calls := proxy.TakeTraffic().Calls; calls["debug_traceBlockByHash"] != 1 || calls["eth_getBlockByHash"] != 1 {
		t.Errorf("the block took %v", calls)
	}
}

// lastBlock returns the transfers of a development node's newest block, once they are seen to balance.
func lastBlock(t *testing.T, node *nodes.Process, addr string) (byKind map[string][]testkit.Transfer) {
	t.Helper()
	var number hexutil.Uint64
	node.Call(t, &number, "eth_blockNumber")
	take := func(q testkit.Query) (items []testkit.Item) {
		feed := testkit.WebSocket.Open(t, addr, q.With("fromBlock", number).With("progress", 0))
		for len(items) == 0 || !last(items).Marker || last(items).Number != uint64(number) {
			items = append(items, feed.Take(t, 1)...)
		}
		return testkit.WithoutMarkers(items)
	}
	transfers := take(allTransfers)
	testkit.OK(t, guarantee.Balanced(transfers, take(testkit.Query{Stream: testkit.Updates, Balance: true})))
	byKind = map[string][]testkit.Transfer{}
	for _, it := range transfers {
		transfer := testkit.Must(it.Transfer())
		byKind[transfer.Kind] = append(byKind[transfer.Kind], transfer)
	}
	return byKind
}

type paidReceipt struct{ GasUsed, EffectiveGasPrice, BlobGasUsed, BlobGasPrice, L1Fee hexutil.Big }

func (r *paidReceipt) forGas() *big.Int {
	return new(big.Int).Mul(r.GasUsed.ToInt(), r.EffectiveGasPrice.ToInt())
}

func awaitReceipt(t *testing.T, node *nodes.Process, method string, tx any) (receipt *paidReceipt) {
	var hash common.Hash
	node.Call(t, &hash, method, tx)
	testkit.Eventually(t, "it is mined", func() bool {
		var raw map[string]json.RawMessage
		node.Call(t, &raw, "eth_getTransactionReceipt", hash)
		for key, value := range raw {
			if string(value) == "null" {
				delete(raw, key)
			}
		}
		testkit.OK(t, json.Unmarshal(testkit.Must(json.Marshal(raw)), &receipt))
		return receipt != nil
	})
	return receipt
}

func TestAFeeIncludesBlobs(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	anvil := nodes.Anvil(t, "--hardfork", "prague")
	server := inprocess.Start(t, app.Config{}, anvil.WSURL())
	testkit.AwaitReady(t, server.Addr)
	paid := awaitReceipt(t, anvil, "eth_sendRawTransaction", hexutil.Bytes(testkit.Must(testkit.AnvilBlobTx(bob).MarshalBinary())))
	got, forBlobs := lastBlock(t, anvil, server.Addr), new(big.Int).Mul(paid.BlobGasUsed.ToInt(), paid.BlobGasPrice.ToInt())
	if fee := got["fee"][0].Amount.ToInt(); forBlobs.Sign() == 0 || fee.Cmp(new(big.Int).Add(paid.forGas(), forBlobs)) != 0 || got["adjustment"] != nil {
		t.Errorf("the fee is %d, with %d adjustments; want %d for gas and %d for blobs", fee, len(got["adjustment"]), paid.forGas(), forBlobs)
	}
}

func TestAnOPFeeIncludesTheL1Fee(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	hardhat := nodes.Hardhat3(t, "--chain-type", "op")
	const l1Block = "0x4200000000000000000000000000000000000015"
	hardhat.Call(t, nil, "hardhat_setStorageAt", l1Block, "0x1", common.Hash{28: 1}) // L1's base fee
	hardhat.Call(t, nil, "hardhat_setStorageAt", l1Block, "0x3", common.Hash{18: 1}) // its scalar
	server := inprocess.Start(t, app.Config{}, hardhat.WSURL())
	testkit.AwaitReady(t, server.Addr)
	paid := awaitReceipt(t, hardhat, "eth_sendTransaction", map[string]any{"from": alice, "to": bob, "value": "0x1"})
	got := lastBlock(t, hardhat, server.Addr)
	if fee, l1Fee := got["fee"][0].Amount.ToInt(), paid.L1Fee.ToInt(); l1Fee.Sign() == 0 || fee.Cmp(new(big.Int).Add(paid.forGas(), l1Fee)) != 0 {
		t.Errorf("the fee is %d; want %d for gas and %d for L1", fee, paid.forGas(), l1Fee)
	}
	if vaults := got["adjustment"]; len(vaults) != 2 || vaults[0].From != nil || vaults[1].Amount.String() != paid.L1Fee.String() {
		t.Errorf("got the adjustments %+v, want the base fee's vault and then the L1 fee's", vaults)
	}
}

func TestAnOPDepositsMintIsAnAdjustment(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	anvil := nodes.Anvil(t, "--optimism")
	server := inprocess.Start(t, app.Config{}, anvil.WSURL())
	testkit.AwaitReady(t, server.Addr)
	// Its source, sender, recipient, mint, value and gas; it is not the system's, and has no data.
	deposit := testkit.Must(rlp.EncodeToBytes([]any{word(1), stranger, bob, uint(900), uint(200), uint(100_000), false, []byte{}}))
	awaitReceipt(t, anvil, "eth_sendRawTransaction", hexutil.Bytes(append([]byte{0x7e}, deposit...)))
	got := lastBlock(t, anvil, server.Addr)
	if mints := got["adjustment"]; len(got) != 2 || len(mints) != 1 || mints[0].From != nil || *mints[0].To != stranger ||
		mints[0].Amount.String() != "0x384" || mints[0].TransactionHash == nil || got["transaction"][0].Amount.String() != "0xc8" {
		t.Errorf("got %s", testkit.Must(json.Marshal(got)))
	}
}
