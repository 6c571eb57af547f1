package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rlp"
	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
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
			blocks[n] = buildBlock(node, node.Head())
		}
		block := blocks[n]
		if verb == "announce" {
			check(node.SetHead(block))
			delete(blocks, n)
		}
		return block.Hash().Hex()
	})
}

// bare is the least that any server must do: it has each socket's bytes ready,
// and hands them to the kernel in one write.
type bare struct {
	mu       sync.Mutex
	everyone []net.Conn
	byTx     map[common.Hash]net.Conn
}

const bareID = "0x10000000000000000000000000000000"

// bareRole takes the same commands as gethRole, but must be told to prepare each block.
func bareRole(args []string) {
	var chain sampleChain
	loadJSON(args[0], &chain)
	b := &bare{byTx: map[common.Hash]net.Conn{}}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		for {
			go b.serve(must(listener.Accept()))
		}
	}()
	var writes map[net.Conn][]byte
	serveCommands("ws://"+listener.Addr().String(), func(verb string, n int) string {
		block := chain.Blocks[n-1]
		if verb == "prepare" {
			writes = b.prepare(block)
			runtime.GC() // or it would run among the writes
			return block.Hash.Hex()
		}
		for conn, frames := range writes {
			must(conn.Write(frames))
		}
		return block.Hash.Hex()
	})
}

func (b *bare) serve(conn net.Conn) {
	must(ws.Upgrade(conn))
	for {
		message, err := wsutil.ReadClientText(conn)
		if err != nil {
			return
		}
		var requests []struct{ Params [2]json.RawMessage }
		check(json.Unmarshal(message, &requests))
		b.mu.Lock()
		for _, r := range requests {
			var filter struct{ TransactionHashes []common.Hash }
			if check(json.Unmarshal(r.Params[1], &filter)); filter.TransactionHashes == nil {
				b.everyone = append(b.everyone, conn)
			} else {
				b.byTx[filter.TransactionHashes[0]] = conn
			}
		}
		b.mu.Unlock()
		replies := slices.Repeat([]map[string]string{{"result": bareID}}, len(requests))
		check(wsutil.WriteServerText(conn, must(json.Marshal(replies))))
	}
}

func (b *bare) prepare(block sampleBlock) map[net.Conn][]byte {
	frame := func(receipts ...json.RawMessage) []byte {
		var out bytes.Buffer
		check(wsutil.WriteServerText(&out, fmt.Appendf(nil,
			`{"jsonrpc":"2.0","method":"eth_subscription","params":{"subscription":%q,"result":%s}}`, bareID, must(json.Marshal(receipts)))))
		return out.Bytes()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	writes, whole := map[net.Conn][]byte{}, frame(block.Receipts...)
	for _, conn := range b.everyone {
		writes[conn] = whole
	}
	for i, tx := range block.Txs {
		if conn := b.byTx[tx]; conn != nil {
			writes[conn] = append(writes[conn], frame(block.Receipts[i])...)
		}
	}
	return writes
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
