package follow

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/ethclient"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/ingesttest"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

type receiptList = []map[string]any

func editReceipts(edit func(receiptList) receiptList) nodes.Fault {
	return nodes.Edit("eth_getBlockReceipts", func(c *nodes.Call) { c.EditList(edit) })
}

func failReceipts(code int, message string) nodes.Fault {
	return nodes.Edit("eth_getBlockReceipts", func(c *nodes.Call) { c.Fail(code, message) })
}

func setOnFourth(fields map[string]any) nodes.Fault {
	return editReceipts(func(list receiptList) receiptList {
		for key, value := range fields {
			list[3][key] = value
		}
		return list
	})
}

func TestWrongReceiptsAreRepaired(t *testing.T) {
	const txs = 12
	var tries atomic.Int32
	otherHash, zeroBloom := common.Hash{1}.Hex(), "0x"+strings.Repeat("00", 256)
	g, p, r := following(t, devnet.ChainID, 1)
	for _, c := range []struct {
		name    string
		fault   nodes.Fault
		singles int
	}{
		{"an error, then null, then data", nodes.Edit("eth_getBlockReceipts", func(c *nodes.Call) {
			switch tries.Add(1) {
			case 1:
				c.Fail(-32000, "header not found")
			case 2:
				c.Answer("null")
			}
		}), 0},
		{"null for good", nodes.Edit("eth_getBlockReceipts", func(c *nodes.Call) { c.Answer("null") }), txs},
		{"an empty list", editReceipts(func(list receiptList) receiptList { return list[:0] }), txs},
		{"not a list", nodes.Edit("eth_getBlockReceipts", func(c *nodes.Call) { c.Answer(`"0x"`) }), txs},
		{"all but one", editReceipts(func(list receiptList) receiptList { return slices.Delete(list, 5, 6) }), 1},
		{"one twice, for another", editReceipts(func(list receiptList) receiptList { list[7] = list[8]; return list }), 1},
		{"out of order", editReceipts(func(list receiptList) receiptList { slices.Reverse(list); return list }), 0},
		{"a null among them", editReceipts(func(list receiptList) receiptList { list[0] = nil; return list }), 1},
		{"another block's hash", setOnFourth(map[string]any{"blockHash": otherHash}), 1},
		{"another transaction's hash", setOnFourth(map[string]any{"transactionHash": otherHash}), 1},
		{"no logs", setOnFourth(map[string]any{"logs": []any{}}), 1},
		{"one log of two", editReceipts(func(list receiptList) receiptList {
			list[3]["logs"] = list[3]["logs"].([]any)[1:]
			return list
		}), 1},
		{"no logs, and a bloom to match", editReceipts(func(list receiptList) receiptList {
			for _, receipt := range list[1:] {
				receipt["logs"], receipt["logsBloom"] = []any{}, zeroBloom
			}
			return list
		}), txs},
		{"too large for reth", failReceipts(-32008, "Response is too big"), txs},
		{"too large for geth", failReceipts(-32003, "response too large"), txs},
		{"pretty-printed", func(x *nodes.Exchange) {
			x.Forward()
			var out bytes.Buffer
			_ = json.Indent(&out, x.Encode(), "", "\t")
			x.Body = out.Bytes()
		}, 0},
		{"no such method", failReceipts(-32004, "Method eth_getBlockReceipts is not supported"), txs},
	} {
		p.SetFault(c.fault)
		p.TakeTraffic()
		next := g.mine(1, txs)
		r.expect(next[0], next...)
		if got := p.TakeTraffic().Calls["eth_getTransactionReceipt"]; got != c.singles {
			t.Errorf("%s: asked for %d receipts singly, want %d", c.name, got, c.singles)
		}
		var want []json.RawMessage
		if err := g.client.Call(&want, "eth_getBlockReceipts", next[0].Hash()); err != nil {
			t.Fatal(err)
		}
		got := testkit.Must(r.journal.Block(ingesttest.Ref(next[0])))
		sameReceipts(t, got, want)
		if bytes.ContainsAny(got.Receipts[0].JSON, " \n\t") || bytes.ContainsAny(got.HeaderJSON, " \n\t") {
			t.Errorf("%s: white space was kept", c.name)
		}
	}
	next := g.mine(1, 1)
	r.expect(next[0], next...)
	if asked := p.TakeTraffic().Calls["eth_getBlockReceipts"]; asked != 0 {
		t.Errorf("asked %d more times for a method that the node lacks", asked)
	}
}

func TestSingleReceiptsInBatchesThatShrink(t *testing.T) {
	g, p, r := following(t, devnet.ChainID, 1)
	p.SetFault(func(x *nodes.Exchange) {
		nodes.Without("eth_getBlockReceipts")(x)
		if len(x.Calls) > 10 {
			x.Status = http.StatusRequestEntityTooLarge
		}
	})
	web := follow(t, p.HTTPURL())
	r.stop()
	g.mine(2, 50)
	web.agree(g.client)
}

func TestABlockThatIsNeverWhole(t *testing.T) {
	for name, spoil := range map[string]func(c *nodes.Call){
		"null": func(c *nodes.Call) { c.Answer("null") },
		"without logs": func(c *nodes.Call) {
			c.Replace(`"logs":`, `"logs":[],"hidden":`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, p, r := following(t, publicChain, 2)
			lost, next := g.grow(g.Head(), 1, 2), g.grow(g.Head(), 2, 1)
			p.SetFault(func(x *nodes.Exchange) {
				x.Forward()
				for _, c := range x.Calls {
					if strings.Contains(c.Method, "Receipt") && strings.Contains(string(c.Result), lost[0].Hash().Hex()) {
						spoil(c)
					}
				}
			})
			g.Move(lost[0])
			r.unready("lacks 2 of its 2 receipts")
			g.Move(next[1])
			r.expect(next[1], next...)
		})
	}
}

func TestABlockWithoutItsTransactions(t *testing.T) {
	g, p, r := following(t, devnet.ChainID, 1)
	p.SetFault(func(x *nodes.Exchange) {
		editReceipts(func(list receiptList) receiptList { return list[:0] })(x)
		nodes.Edit("eth_getBlockByNumber", func(c *nodes.Call) {
			c.Replace(`"transactions":`, `"transactions":[],"hidden":`)
		})(x)
	})
	next := g.mine(1, 2)
	r.unready("lists no transactions")
	p.SetFault(nil)
	r.expect(next[0], next...)
	r.agree(g.client)
}

func playBack(t *testing.T, recording *nodes.Recording, fault nodes.Fault) *chain.Block {
	p := nodes.Playback(t, recording)
	p.SetFault(fault)
	r := newRig(t, p.HTTPURL())
	r.cfg.StartBlock = &recording.Number
	r.start()
	head := chain.Ref{Number: recording.Number, Hash: common.HexToHash(recording.Hash)}
	r.reach(head)
	return testkit.Must(r.journal.Block(head))
}

func TestRecordedChainsAreKeptUnchanged(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	for name := range nodes.Recordings {
		t.Run(name, func(t *testing.T) {
			recording := nodes.Load(t, name)
			sameReceipts(t, playBack(t, recording, nil), recording.Receipts)
			sameReceipts(t, playBack(t, recording, nodes.Without("eth_getBlockReceipts")), recording.Receipts)
		})
	}
}

func TestLoneRecordedReceiptsPassTheChecks(t *testing.T) {
	t.Parallel()
	receipts := []json.RawMessage{
		nodes.Recorded(t, "base-goerli", "tx-receipt"),
		nodes.Recorded(t, "polygon-erigon", "tx-receipt"),
		nodes.Recorded(t, "polygon-34155965", "state-sync-tx-receipt"),
	}
	var prague []json.RawMessage
	if err := json.Unmarshal(nodes.Recorded(t, "mainnet-22432102", "receipts"), &prague); err != nil {
		t.Fatal(err)
	}
	for _, raw := range append(receipts, prague...) {
		var stated struct{ BlockHash common.Hash }
		_ = json.Unmarshal(raw, &stated)
		b := &block{Header: chain.Header{Ref: chain.Ref{Hash: stated.BlockHash}}}
		r := testkit.Must(chain.ParseReceipt(compact(raw)))
		if err := b.check(&r, newBloomer()); err != nil || !sameJSON(r.JSON, raw) {
			t.Errorf("%v: %.200s", err, raw)
		}
	}
}

func TestStateSyncReceiptThatTheBlockDoesNotList(t *testing.T) {
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	recording := nodes.Load(t, "polygon-50000000")
	stateSync := string(nodes.Recorded(t, "polygon-34155965", "state-sync-tx-receipt"))
	var stated struct{ BlockHash string }
	_ = json.Unmarshal([]byte(stateSync), &stated)
	recording.Receipts = append(recording.Receipts, json.RawMessage(strings.ReplaceAll(stateSync, stated.BlockHash, recording.Hash)))
	sameReceipts(t, playBack(t, recording, nil), recording.Receipts)
}

func TestChainsWithoutRealBlooms(t *testing.T) {
	g, p, r := following(t, publicChain, 1)
	for _, bloom := range []any{"0x" + strings.Repeat("00", 256), "0x" + strings.Repeat("ff", 256), "0x", nil} {
		p.SetFault(setOnFourth(map[string]any{"logsBloom": bloom}))
		next := g.mine(1, 4)
		r.expect(next[0], next...)
		if singles := p.TakeTraffic().Calls["eth_getTransactionReceipt"]; singles != 0 {
			t.Errorf("a bloom of %.8v was turned down", bloom)
		}
	}
}

func TestAnvilBlobBlock(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	node := nodes.Anvil(t, "--hardfork", "cancun")
	r := follow(t, node.WSURL())
	tx := testkit.AnvilBlobTx(devnet.Coinbase)
	if err := ethclient.NewClient(node.RPC()).SendTransaction(t.Context(), tx); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "it is mined", func() bool { return r.journal.View().Head.Number == 1 })
	r.agree(node.RPC())
	if b := testkit.Must(r.journal.Block(r.journal.View().Head.Ref)); len(b.Receipts) != 1 || b.Receipts[0].TxHash != tx.Hash() {
		t.Errorf("the block has %d receipts", len(b.Receipts))
	}
}
