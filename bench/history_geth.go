package main

import (
	"context"
	"encoding/json"
	"log"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/eth"
	"github.com/ethereum/go-ethereum/eth/ethconfig"
	"github.com/ethereum/go-ethereum/eth/filters"
	"github.com/ethereum/go-ethereum/node"
	"github.com/ethereum/go-ethereum/p2p"
	"github.com/ethereum/go-ethereum/rpc"
	"github.com/ethereum/go-ethereum/triedb"
)

func (b *bench) searchGeth() {
	node, dir := startNode(true), b.newDir()
	defer node.Close()
	writer := startRole("logs", dir, b.saveDayRecipe(node))
	log.Print("writing and indexing geth's database")
	writer.ask("write", 0)
	writer.stop()

	filter := map[string]any{"fromBlock": "0x1", "topics": []common.Hash{transferTopic, common.BytesToHash(dayWallet[:])}}
	getLogs := func(s *server) []json.RawMessage { return call[[]json.RawMessage](s, "eth_getLogs", filter) }
	var runs []search
	for range b.rounds {
		evict(dir)
		geth := startRole("logs", dir)
		runs = append(runs, searchCold(&server{process: geth.process, origin: geth.url}, getLogs))
	}
	b.searchTable("geth")
	searchRow("eth_getLogs", runs)
}

// logsRole is a geth with its default index of logs, which the development chain leaves out. Given a
// folder, it serves what is there. Given a recipe too, it writes and indexes those blocks at any command.
func logsRole(args []string) {
	if len(args) == 1 {
		stack := startIndexedGeth(args[0])
		defer stack.Close()
		serveCommands(stack.HTTPEndpoint(), func(string, int) string { return "" })
		return
	}
	var recipe dayRecipe
	loadJSON(args[1], &recipe)
	serveCommands("", func(string, int) string {
		writeGethChain(args[0], recipe)
		check(startIndexedGeth(args[0]).Close())
		return ""
	})
}

func newGethStack(dir string) *node.Node {
	cfg := node.DefaultConfig
	cfg.DataDir, cfg.P2P, cfg.HTTPHost, cfg.HTTPPort, cfg.HTTPModules = dir, p2p.Config{NoDiscovery: true, NoDial: true}, "127.0.0.1", 0, []string{"eth"}
	return must(node.New(&cfg))
}

// startIndexedGeth returns once every block's logs are in the index.
func startIndexedGeth(dir string) *node.Node {
	stack, cfg := newGethStack(dir), ethconfig.Defaults
	cfg.Genesis, cfg.SyncMode, cfg.StateScheme, cfg.SnapshotCache, cfg.TransactionHistory = genesis(), ethconfig.FullSync, rawdb.HashScheme, 0, 1
	backend := must(eth.New(stack, &cfg)).APIBackend
	stack.RegisterAPIs([]rpc.API{{Namespace: "eth", Service: filters.NewFilterAPI(filters.NewFilterSystem(backend, filters.Config{}))}})
	check(stack.Start())
	index := backend.NewMatcherBackend()
	defer index.Close()
	// A day's can take longer than one wait may, so each is for some progress.
	for indexed := (common.Range[uint64]{}); !indexed.Includes(1) || !indexed.Includes(backend.CurrentHeader().Number.Uint64()); {
		before := indexed
		await("geth's index of logs", func() bool {
			time.Sleep(time.Second) // asking interrupts it
			indexed = must(index.SyncLogIndex(context.Background())).IndexedBlocks
			return indexed != before
		})
		log.Printf("geth has indexed %d blocks", indexed.Count())
	}
	return stack
}

// writeGethChain stores blocks that have the recipe's receipts, stand-ins for transactions, and the state of genesis.
func writeGethChain(dir string, recipe dayRecipe) {
	stack := newGethStack(dir)
	defer stack.Close()
	db := must(stack.OpenDatabaseWithOptions("chaindata", node.DatabaseOptions{Cache: 64}))
	parent, decoded := genesis().MustCommit(db, triedb.NewDatabase(db, triedb.HashDefaults)), map[*sampleTx]*types.Receipt{}
	for at, txs := range recipe.blocks() {
		var (
			body     types.Body
			receipts types.Receipts
		)
		for i, tx := range txs {
			if decoded[tx] == nil {
				decoded[tx] = new(types.Receipt)
				check(json.Unmarshal(tx.receipt.JSON, decoded[tx]))
				decoded[tx].Bloom = types.CreateBloom(decoded[tx])
			}
			receipts = append(receipts, decoded[tx])
			body.Transactions = append(body.Transactions, types.NewTx(&types.LegacyTx{Nonce: at.Number*receiptsPerBlock + uint64(i), To: &tokenAddress}))
		}
		header := parent.Header()
		header.Number, header.ParentHash, header.Time, header.Bloom = new(big.Int).SetUint64(at.Number), parent.Hash(), at.Time, types.MergeBloom(receipts)
		parent = types.NewBlockWithHeader(header).WithBody(body)
		rawdb.WriteBlock(db, parent)
		rawdb.WriteReceipts(db, parent.Hash(), at.Number, receipts)
		rawdb.WriteCanonicalHash(db, parent.Hash(), at.Number)
	}
	rawdb.WriteHeadHeaderHash(db, parent.Hash())
	rawdb.WriteHeadFastBlockHash(db, parent.Hash())
	rawdb.WriteHeadBlockHash(db, parent.Hash())
}
