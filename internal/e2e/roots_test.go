package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math/big"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/consensus/ethash"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/rlp"
	"github.com/ethereum/go-ethereum/tests"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/shareddata"
)

// checkRoots takes a whole chain through a server, and returns its updates.
// Each receipt must equal the node's eth_getTransactionReceipt, and each block's
// updates, applied to its parent's state, must give its state root. Its transfers must be the oracle's, and balance.
func checkRoots(t *testing.T, chain *testkit.Chain, cfg app.Config, tr testkit.Transport) (all []testkit.Item) {
	t.Helper()
	cfg.StartBlock = new(uint64)
	r := inprocess.Serve(t, chain, cfg)
	node := testkit.HTTP(chain.NodeAddr())
	open := func(stream testkit.Stream) *testkit.Feed {
		return tr.Open(t, r.Addr, testkit.Query{Stream: stream, NoRemoved: true}.With("fromBlock", 1).With("progress", 0))
	}
	receipts, updates, transfers := open(testkit.Receipts), open(testkit.Updates), open(testkit.Transfers)
	for _, block := range chain.Path(chain.Chain().GetBlockByNumber(0), chain.Head()) {
		var want []testkit.Item
		for _, tx := range block.Transactions() {
			var receipt json.RawMessage
			testkit.OK(t, testkit.Call(t.Context(), node, &receipt, "eth_getTransactionReceipt", tx.Hash()))
			want = append(want, testkit.Must(testkit.ParseItem(receipt)))
		}
		testkit.Same(t, testkit.WithoutMarkers(receipts.Until(t, block)), want)

		got := testkit.WithoutMarkers(updates.Until(t, block))
		mirror := testkit.Must(chain.Mirror(chain.Block(block.ParentHash())))
		testkit.OK(t, mirror.Apply(got...))
		testkit.OK(t, mirror.Check(block))
		testkit.Same(t, got, chain.Want(testkit.Query{Stream: testkit.Updates, NoRemoved: true}, block))
		all = append(all, got...)

		paid := testkit.WithoutMarkers(transfers.Until(t, block))
		if testkit.Same(t, paid, chain.Want(testkit.Query{Stream: testkit.Transfers, NoRemoved: true}, block)); len(paid) > 0 {
			testkit.OK(t, guarantee.Balanced(paid, got))
		}
	}
	return all
}

func imported(t *testing.T, genesis *core.Genesis, blocks []testkit.Block) *testkit.Chain {
	t.Helper()
	chain := testkit.NewChain(t, devnet.Config{Genesis: genesis})
	testkit.OK(t, chain.Insert(blocks...))
	chain.Move(last(blocks))
	return chain
}

func causes(updates []testkit.Item) []string {
	seen := map[string]bool{}
	var list []string
	for _, it := range updates {
		if cause := testkit.Must(it.Update()).Cause; !seen[cause] {
			seen[cause], list = true, append(list, cause)
		}
	}
	return sorted(list...)
}

func TestStateRootsOfTheConformanceChain(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	genesis := new(core.Genesis)
	testkit.OK(t, json.Unmarshal(shareddata.Read(t, "conformance-chain", "genesis.json"), genesis))
	var blocks []testkit.Block
	for file := rlp.NewStream(bytes.NewReader(shareddata.Read(t, "conformance-chain", "chain.rlp")), 0); ; {
		var block testkit.Block
		err := file.Decode(&block)
		if errors.Is(err, io.EOF) {
			break
		}
		testkit.OK(t, err)
		blocks = append(blocks, block)
	}
	if len(blocks) != 54 {
		t.Fatalf("the chain has %d blocks", len(blocks))
	}
	updates := checkRoots(t, imported(t, genesis, blocks), app.Config{Genesis: genesis.Config}, testkit.WebSocket)
	testkit.Equal(t, "causes", causes(updates), "reward", "system", "transaction", "withdrawal")
}

// blockchainTest is a case of ethereum/tests.
type blockchainTest struct {
	Network    string
	Pre        types.GenesisAlloc
	GenesisRLP hexutil.Bytes
	Blocks     []struct {
		RLP             hexutil.Bytes
		ExpectException string
	}
	LastBlockHash common.Hash

	name string
}

// load returns the case's genesis and its valid blocks.
func (bt blockchainTest) load(t *testing.T) (genesis *core.Genesis, blocks []testkit.Block) {
	decode := func(data []byte) (block testkit.Block) {
		testkit.OK(t, rlp.DecodeBytes(data, &block))
		return block
	}
	for _, block := range bt.Blocks {
		if block.ExpectException == "" {
			blocks = append(blocks, decode(block.RLP))
		}
	}
	rules, h := *tests.Forks[bt.Network], decode(bt.GenesisRLP).Header()
	if rules.TerminalTotalDifficulty == nil {
		rules.TerminalTotalDifficulty = new(big.Int).Lsh(common.Big1, 128) // geth runs no chain without one
	}
	return &core.Genesis{
		Config: &rules, Alloc: bt.Pre, Nonce: h.Nonce.Uint64(), Timestamp: h.Time, ExtraData: h.Extra, GasLimit: h.GasLimit,
		Difficulty: h.Difficulty, Mixhash: h.MixDigest, Coinbase: h.Coinbase, BaseFee: h.BaseFee,
		ExcessBlobGas: h.ExcessBlobGas, BlobGasUsed: h.BlobGasUsed,
	}, blocks
}

// Each case has a server of its own. Those of one network take turns on one
// node, because starting geth costs as much as the rest of a case.
func TestStateRootsOfTheBlockchainTests(t *testing.T) {
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	files := testkit.Must(filepath.Glob(shareddata.Path(t, "blockchain-tests", "*", "*.json.gz")))
	if len(files) == 0 {
		t.Fatal("no test files")
	}
	byNetwork := map[string][]blockchainTest{}
	for _, file := range files {
		var cases map[string]blockchainTest
		testkit.OK(t, json.Unmarshal(testkit.Must(shareddata.ReadFile(file)), &cases))
		for i, name := range slices.Sorted(maps.Keys(cases)) {
			bt := cases[name]
			if _, bt.name, _ = strings.Cut(name, "::"); i == 0 || !testing.Short() {
				byNetwork[bt.Network] = append(byNetwork[bt.Network], bt)
			}
		}
	}
	for network, cases := range byNetwork {
		t.Run(network, func(t *testing.T) {
			t.Parallel()
			first, _ := cases[0].load(t)
			node := testkit.NewChain(t, devnet.Config{Genesis: first})
			for _, bt := range cases {
				t.Run(bt.name, func(t *testing.T) {
					genesis, blocks := bt.load(t)
					if len(blocks) == 0 {
						t.Skip("its only block is invalid, so no node serves it")
					}
					testkit.Equal(t, "the head", []common.Hash{last(blocks).Hash()}, bt.LastBlockHash)
					chain := node.Reset(t, genesis)
					testkit.OK(t, chain.Insert(blocks...))
					chain.Move(last(blocks))
					checkRoots(t, chain, app.Config{Genesis: genesis.Config, FS: vfs.NewMem()}, testkit.WebSocket)
				})
			}
		})
	}
}

// These chains need no data from outside the repository.
func TestStateRootsOfGeneratedChains(t *testing.T) {
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	for name, c := range map[string]struct{ rules, given *params.ChainConfig }{
		"mainnet":       {rules: devnet.MainnetRules()},
		"geth --dev":    {rules: devnet.GethDevRules()},
		"amsterdam":     {rules: devnet.AmsterdamRules()},
		"before Cancun": {rules: beforeCancun(), given: beforeCancun()},
	} {
		t.Run(name, func(t *testing.T) {
			if name != "mainnet" {
				testkit.SkipIfShort(t)
			}
			t.Parallel()
			chain := testkit.NewChain(t, devnet.Config{Genesis: testkit.Genesis(c.rules)})
			traffic := testkit.NewTraffic(chain, 1)
			traffic.MaxTxs = 8
			traffic.Extend(40)
			checkRoots(t, chain, app.Config{Genesis: c.given}, testkit.Polling)
		})
	}
	t.Run("proof of work", func(t *testing.T) {
		t.Parallel()
		genesis := testkit.Genesis(params.AllEthashProtocolChanges)
		genesis.Difficulty = params.GenesisDifficulty
		_, blocks, _ := core.GenerateChainWithGenesis(genesis, ethash.NewFaker(), 4, func(i int, b *core.BlockGen) {
			b.SetCoinbase(bob)
			if i >= 2 {
				b.AddUncle(&types.Header{ParentHash: b.PrevBlock(i - 2).Hash(), Number: big.NewInt(int64(i)), Coinbase: carol})
			}
		})
		testkit.Equal(t, "rewards", describe(checkRoots(t, imported(t, genesis, blocks), app.Config{Genesis: genesis.Config}, testkit.WebSocket))[1:4],
			"reward bob balance", "reward carol balance", "reward bob balance")
	})
}
