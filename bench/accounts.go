package main

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
)

// updatesPerBlock is, for each transaction, its sender's nonce and balance, the
// fee recipient's balance and its slots; and the system calls' slots.
const updatesPerBlock = 4*receiptsPerBlock + 1

// accounts compares one subscriber to every account update with a client that traces each block itself.
func (b *bench) accounts() {
	table("Account updates, from the announcement to a client that has decoded them", "Way", "Time", "The node's CPU a block", "ethpush's CPU a block")

	node := startRole("geth", b.sample().file)
	heads, calls := dial(node.url, []any{"newHeads"}), dial(node.url)
	traced := b.series(timed(node, func(hash string) {
		must(heads.next())
		decodeTrace(calls.call(request("debug_traceBlockByHash", hash, map[string]any{
			"tracer":       "muxTracer",
			"tracerConfig": map[string]any{"prestateTracer": map[string]bool{"diffMode": true}, "keccak256PreimageTracer": struct{}{}},
		})))
	}), node.process)
	row("each client traces", ms(traced.last), ms(traced.cpu[0])+" for each client", "–")
	stopAll()

	node = startRole("geth", b.sample().file)
	server := b.serve(node.url, b.newDir(), "--account-source", "replay")
	updates := dial(server.url(), clientsForm.of("accountUpdate", map[string]any{}))
	updates.enlargeBuffer()
	updates.takeMarker("")
	b.profileDuring(server, "accounts", func() {
		pushed := b.series(timed(node, func(hash string) {
			for range updatesPerBlock {
				var notification struct {
					Params struct{ Result api.AccountUpdate }
				}
				if check(json.Unmarshal(must(updates.next()), &notification)); notification.Params.Result.BlockHash.Hex() != hash {
					panic("an update of another block")
				}
			}
			updates.takeMarker(hash)
		}), node.process, server.process)
		row("ethpush", ms(pushed.last), ms(pushed.cpu[0])+" for all", ms(pushed.cpu[1]))
	})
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

func decodeTrace(reply []byte) {
	type accounts map[common.Address]struct {
		Balance *hexutil.Big
		Nonce   uint64
		Code    hexutil.Bytes
		Storage map[common.Hash]common.Hash
	}
	var decoded struct {
		Result []struct {
			Result struct {
				PrestateTracer          struct{ Pre, Post accounts }
				Keccak256PreimageTracer map[common.Hash]hexutil.Bytes
			}
		}
	}
	check(json.Unmarshal(reply, &decoded))
	if len(decoded.Result) != receiptsPerBlock || len(decoded.Result[0].Result.Keccak256PreimageTracer) == 0 {
		panic(fmt.Sprintf("not the whole trace: %.300s", reply))
	}
}
