package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/streams/receipts"
)

// bare is the least that any server must do: it has each socket's bytes ready,
// and hands them to the kernel in one write. They are those of clientsForm.
type bare struct {
	mu       sync.Mutex
	everyone []net.Conn
	byTx     map[common.Hash]net.Conn
}

const bareID = "0x10000000000000000000000000000000"

// bareRole takes the same commands as gethRole, but must be told to prepare each block.
func bareRole(args []string) {
	var sample sampleChain
	loadJSON(args[0], &sample)
	b := &bare{byTx: map[common.Hash]net.Conn{}}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		for {
			go b.serve(must(listener.Accept()))
		}
	}()
	var writes map[net.Conn][]byte
	serveCommands("ws://"+listener.Addr().String(), func(verb string, n int) string {
		block := sample.Blocks[n-1]
		if verb == "prepare" {
			writes = b.prepare(uint64(n), block)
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
		must(conn.Write(bytes.Repeat(markerFrame(chain.Ref{}), len(requests))))
	}
}

func (b *bare) prepare(number uint64, block sampleBlock) map[net.Conn][]byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	ref := chain.Ref{Number: number, Hash: block.Hash}
	writes, marker := map[net.Conn][]byte{}, markerFrame(ref)
	var all []byte
	for i, tx := range block.Txs {
		receipt := receiptFrame(ref, i, block.Receipts[i])
		all = append(all, receipt...)
		if conn := b.byTx[tx]; conn != nil {
			writes[conn] = slices.Concat(writes[conn], receipt, marker)
		}
	}
	all = append(all, marker...)
	for _, conn := range b.everyone {
		writes[conn] = all
	}
	return writes
}

func receiptFrame(block chain.Ref, index int, receipt []byte) []byte {
	item := chain.ItemID{Step: chain.Step{Phase: chain.Transaction, TxIndex: uint32(index)}}
	past := chain.Position{Block: block, Place: chain.Place{Item: item, After: true}}
	return frame(`%s,"removed":false,"cursor":%q}`, receipt[:len(receipt)-1], cursor(past))
}

func markerFrame(block chain.Ref) []byte {
	return frame(`{"progress":{"blockNumber":"%#x","blockHash":"%s"},"cursor":%q}`, block.Number, block.Hash, cursor(chain.EndOf(block)))
}

func cursor(pos chain.Position) []byte { return walk.AppendCursor(nil, receipts.Stream.ID, pos) }

// frame returns a notification with that result.
func frame(format string, args ...any) []byte {
	return ws.MustCompileFrame(ws.NewTextFrame(fmt.Appendf(nil,
		`{"jsonrpc":"2.0","method":"eth_subscription","params":{"subscription":%q,"result":%s}}`, bareID, fmt.Sprintf(format, args...))))
}
