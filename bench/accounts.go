package main

import (
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/api"
)

// derivedStream is a stream that a client could work out from the node's traces.
type derivedStream struct {
	title, name string
	perBlock    int
	// decode returns the block of a notification.
	decode func(message []byte) common.Hash
	// bySelf are the calls that such a client makes, all at once.
	bySelf []func(node *client, block string)
}

var derivedStreams = []derivedStream{
	{
		// For each transaction: its sender's nonce and balance, the fee recipient's balance and its slots; and the system calls' slots.
		title: "Account updates", name: "accountUpdate", perBlock: 4*receiptsPerBlock + 1,
		decode: func(message []byte) common.Hash { return notified[api.AccountUpdate](message).BlockHash },
		bySelf: []func(*client, string){traceChanges},
	},
	{
		// For each transaction: a fee, a tip and a token's transfer.
		title: "Transfers", name: "transfers", perBlock: 3 * receiptsPerBlock,
		decode: func(message []byte) common.Hash { return notified[api.Transfer](message).BlockHash },
		bySelf: []func(*client, string){traceCalls, fetchReceipts},
	},
}

func notified[T any](message []byte) T {
	var notification struct{ Params struct{ Result T } }
	check(json.Unmarshal(message, &notification))
	return notification.Params.Result
}

// accounts compares one subscriber to all of a stream with a client that traces each block itself.
func (b *bench) accounts() {
	const selfRow = "the client traces"
	untilDecoded := measure{"Time", "ms", lastDelivery.of}
	for _, s := range derivedStreams {
		names := b.chosen(s.title, selfRow, ethpushRow)
		if len(names) == 0 {
			continue
		}
		rows := b.inRounds(names, func(name string) figures {
			defer stopAll()
			node := startRole("geth", b.sample().file)
			if name == selfRow {
				return b.traceBySelf(s, node)
			}
			return b.subscribeTo(s, node)
		})
		b.tableOfRuns(s.title+", from the announcement to a client that has decoded them", "Way", names, rows, untilDecoded, nodeCPU, cpuPerBlock)
		ratioRow("ethpush ÷ the client", rows[ethpushRow], rows[selfRow], untilDecoded, nodeCPU)
	}
}

func (b *bench) traceBySelf(s derivedStream, node role) figures {
	heads, sockets := dial(node.url, []any{"newHeads"}), make([]*client, len(s.bySelf))
	for i := range sockets {
		sockets[i] = dial(node.url)
	}
	f := b.series(timed(node, func(hash string) {
		must(heads.next())
		var calls sync.WaitGroup
		for i, call := range s.bySelf {
			calls.Go(func() { call(sockets[i], hash) })
		}
		calls.Wait()
	}), node.process)
	f.cpu = []time.Duration{0, f.cpu[0]} // there is no server
	return f
}

func (b *bench) subscribeTo(s derivedStream, node role) (f figures) {
	server := b.serve(node.url, b.newDir(), "--account-source", "replay")
	c := dial(server.url(), clientsForm.of(s.name, map[string]any{}))
	c.enlargeBuffer()
	c.takeMarker("")
	b.profileDuring(server, s.title, func() {
		f = b.series(timed(node, func(hash string) {
			for range s.perBlock {
				if s.decode(must(c.next())).Hex() != hash {
					panic("an item of another block")
				}
			}
			c.takeMarker(hash)
		}), server.process, node.process)
	})
	return f
}

// timed is a series' prepare, for one client that takes a block in by itself.
func timed(chain role, take func(hash string)) func(int) func() []time.Duration {
	return func(n int) func() []time.Duration {
		hash := chain.ask("prepare", n)
		return func() []time.Duration {
			defer chain.answer()
			began := time.Now()
			chain.tell("announce", n)
			take(hash)
			return []time.Duration{time.Since(began)}
		}
	}
}

// perTransaction calls the node, and decodes a result that has something for each of a block's transactions.
func perTransaction[T any](node *client, method string, params ...any) []T {
	var decoded struct{ Result []T }
	reply := node.call(request(method, params...))
	if check(json.Unmarshal(reply, &decoded)); len(decoded.Result) != receiptsPerBlock {
		panic(fmt.Sprintf("not the whole block: %.300s", reply))
	}
	return decoded.Result
}

func trace[T any](node *client, block, tracer string, config map[string]any) T {
	return perTransaction[struct{ Result T }](node, "debug_traceBlockByHash", block, map[string]any{"tracer": tracer, "tracerConfig": config})[0].Result
}

func traceChanges(node *client, block string) {
	type accounts map[common.Address]struct {
		Balance *hexutil.Big
		Nonce   uint64
		Code    hexutil.Bytes
		Storage map[common.Hash]common.Hash
	}
	first := trace[struct {
		PrestateTracer          struct{ Pre, Post accounts }
		Keccak256PreimageTracer map[common.Hash]hexutil.Bytes
	}](node, block, "muxTracer", map[string]any{"prestateTracer": map[string]bool{"diffMode": true}, "keccak256PreimageTracer": struct{}{}})
	if len(first.Keccak256PreimageTracer) == 0 {
		panic("the trace has no preimages")
	}
}

func traceCalls(node *client, block string) {
	type frame struct {
		Type, Error string
		From, To    common.Address
		Value       *hexutil.Big
		Calls       []frame
	}
	if trace[frame](node, block, "callTracer", map[string]any{}).To != tokenAddress {
		panic("the trace has no call")
	}
}

func fetchReceipts(node *client, block string) {
	perTransaction[types.Receipt](node, "eth_getBlockReceipts", block)
}
