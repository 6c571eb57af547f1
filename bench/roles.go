package main

import (
	"runtime/debug"
	"time"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rlp"
	natsserver "github.com/nats-io/nats-server/v2/server"
)

// gethRole is a geth that has run its blocks beforehand, so that from an
// announcement on its time goes to subscribers alone. Given no file, it makes
// its own blocks. Commands: "prepare n" makes block n ready and answers with its
// hash; "announce n" makes it the head.
func gethRole(args []string) {
	node := startNode(len(args) == 0)
	defer node.Close()
	blocks := map[int]*types.Block{}
	if len(args) > 0 {
		var chain sampleChain
		loadJSON(args[0], &chain)
		for i, sample := range chain.Blocks {
			blocks[i+1] = new(types.Block)
			check(rlp.DecodeBytes(sample.RLP, blocks[i+1]))
			check(node.Insert(blocks[i+1]))
		}
		debug.FreeOSMemory() // the file is no part of geth's memory
	}
	serveCommands(node.WSURL(), func(verb string, n int) string {
		if blocks[n] == nil {
			blocks[n] = buildBlock(node)
		}
		block := blocks[n]
		if verb == "announce" {
			check(node.SetHead(block))
			delete(blocks, n)
		}
		return block.Hash().Hex()
	})
}

func natsRole(args []string) {
	server := must(natsserver.NewServer(&natsserver.Options{Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: args[0], NoSigs: true}))
	server.Start()
	defer server.Shutdown()
	if !server.ReadyForConnections(time.Minute) {
		panic("NATS did not start")
	}
	serveCommands(server.ClientURL(), func(string, int) string { return "" })
}
