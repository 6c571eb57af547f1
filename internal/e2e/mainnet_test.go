package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/mainnet"
	"github.com/ethpush/ethpush/internal/testkit/shareddata"
)

func TestTransfersOfMainnetBlocks(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	counts := map[string]int{}
	for _, block := range testkit.Must(mainnet.LoadAll(shareddata.Path(t, "mainnet"))) {
		t.Run(block.Number().String(), func(t *testing.T) {
			transfers := mainnetTransfers(t, block, "replay")
			testkit.Same(t, mainnetTransfers(t, block, "trace"), transfers)
			var (
				calls, tokens []string
				ether         []testkit.Transfer
			)
			for _, it := range transfers {
				transfer := testkit.Must(it.Transfer())
				counts[strings.TrimSpace(transfer.Kind+" "+transfer.Backing)]++
				switch {
				case transfer.Token != nil:
					tokens = append(tokens, describeMove(*transfer.TransactionHash, transfer))
				case isCall(transfer):
					calls = append(calls, describeMove(*transfer.TransactionHash, transfer))
					fallthrough
				case transfer.TransactionHash != nil:
					ether = append(ether, transfer)
				}
			}
			counts["recipients whose transfers cancel out"] += cancelledOut(ether)
			testkit.Equal(t, "the calls", calls, tracedMoves(t, block, counts)...)
			testkit.Equal(t, "the tokens", tokens, loggedMoves(t, block, counts)...)
		})
	}
	want := map[string]int{
		"transaction": 458, "internal": 372, "fee": 1010, "tip": 909, "withdrawal": 160,
		"recipients whose transfers cancel out": 110, "reverted frames with a value": 12, "delegated frames with a value": 64,
		"erc20 exact": 1058, "erc20 different": 15, "erc20 none": 92, "erc20 of nothing": 8, "erc20 to the sender": 3,
		"erc721": 10, "erc1155": 2,
	}
	if !maps.Equal(counts, want) {
		t.Errorf("got  %v\nwant %v", counts, want)
	}
}

func isCall(t testkit.Transfer) bool { return t.Kind == "transaction" || t.Kind == "internal" }

// cancelledOut counts, for each transaction, those whom a call paid and whose balance yet stayed the same.
func cancelledOut(ether []testkit.Transfer) (count int) {
	type party struct {
		tx      common.Hash
		account common.Address
	}
	nets := map[party]*big.Int{}
	for _, t := range ether {
		if isCall(t) {
			nets[party{*t.TransactionHash, *t.To}] = new(big.Int)
		}
	}
	for _, t := range ether {
		t.EachSide(func(account common.Address, gain *big.Int) {
			if net := nets[party{*t.TransactionHash, account}]; net != nil {
				net.Add(net, gain)
			}
		})
	}
	for _, net := range nets {
		if net.Sign() == 0 {
			count++
		}
	}
	return count
}

// mainnetTransfers takes a block through a server of its own, and checks that its steps balance.
func mainnetTransfers(t *testing.T, block *mainnet.Block, source string) []testkit.Item {
	node := httptest.NewServer(mainnet.NewNode(block))
	defer node.Close()
	server := inprocess.Start(t, app.Config{AccountSource: source, StartBlock: new(block.NumberU64()), FS: vfs.NewMem()}, node.URL)
	defer server.Stop()
	testkit.AwaitHead(t, server.Addr, block.Block)
	take := func(q testkit.Query) []testkit.Item {
		feed := testkit.WebSocket.Open(t, server.Addr, q.With("fromBlock", block.NumberU64()).With("progress", 0))
		defer feed.Close()
		return testkit.WithoutMarkers(feed.Until(t, block.Block))
	}
	transfers := take(allTransfers)
	testkit.OK(t, guarantee.Balanced(transfers, take(testkit.Query{Stream: testkit.Updates, Balance: true})))
	return transfers
}

func describeMove(tx common.Hash, t testkit.Transfer) string {
	t.ID, t.TransactionHash, t.TransactionIndex, t.Backing = "", nil, nil, ""
	return fmt.Sprintf("%s %s", tx, testkit.Must(json.Marshal(t)))
}

// tracedMoves returns what geth's callTracer says was moved, and counts the frames that only seem to move something.
func tracedMoves(t *testing.T, block *mainnet.Block, counts map[string]int) (moves []string) {
	var traces []struct {
		TxHash common.Hash
		Result testkit.Frame
	}
	testkit.OK(t, json.Unmarshal(testkit.Must(block.Trace("callTracer", nil)), &traces))
	var count func(f testkit.Frame, reverted bool)
	count = func(f testkit.Frame, reverted bool) {
		switch reverted = reverted || f.Error != ""; {
		case f.Value.ToInt().Sign() == 0:
		case f.Type == "DELEGATECALL" || f.Type == "CALLCODE":
			counts["delegated frames with a value"]++
		case reverted:
			counts["reverted frames with a value"]++
		}
		for _, inner := range f.Calls {
			count(inner, reverted)
		}
	}
	for _, trace := range traces {
		count(trace.Result, false)
		for _, transfer := range trace.Result.Transfers() {
			moves = append(moves, describeMove(trace.TxHash, transfer))
		}
	}
	return moves
}

// loggedMoves is the same for tokens, by go-ethereum's ABI decoder.
func loggedMoves(t *testing.T, block *mainnet.Block, counts map[string]int) (moves []string) {
	weth := []common.Address{common.HexToAddress("0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2")}
	for _, raw := range block.Receipts {
		var receipt types.Receipt
		testkit.OK(t, json.Unmarshal(raw, &receipt))
		for _, log := range receipt.Logs {
			for _, transfer := range testkit.LoggedTransfers(log, weth) {
				switch {
				case transfer.Amount.ToInt().Sign() == 0:
					counts[transfer.Kind+" of nothing"]++
				case *transfer.From == *transfer.To:
					counts[transfer.Kind+" to the sender"]++
				default:
					moves = append(moves, describeMove(receipt.TxHash, transfer))
				}
			}
		}
	}
	return moves
}
