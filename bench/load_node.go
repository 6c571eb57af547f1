package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit/load"
)

// blockKind is a command for loadRole.
type blockKind struct {
	verb string
	size int
}

var (
	plainBlock  = blockKind{"plain", 0}
	nestedBlock = blockKind{"nested", 2600}
)

func logsBlock(logs int) blockKind { return blockKind{"logs", logs} }

// loadRole is a geth that builds a block of the kind that a command names, and
// answers with its hash; "announce" makes that the head. Every block ends with
// transfers to the first 200 addresses, so that each of those is due one item.
func loadRole([]string) {
	genesis := genesis()
	genesis.GasLimit *= 2 // for the transfers, after what fills a mainnet block
	node := must(devnet.Start(devnet.Config{Genesis: genesis, Manual: true}))
	defer node.Close()
	named := make([]common.Address, load.MaxNamed)
	for i := range named {
		named[i] = addressOf(i)
	}
	var next *types.Block
	serveCommands(node.WSURL(), func(verb string, n int) string {
		var calls []load.Call
		switch verb {
		case "announce":
			check(node.SetHead(next))
			return ""
		case "nested":
			calls = load.NestedInputs(n, named)
		case "logs":
			calls = load.EmptyLogs(n)
		}
		next = must(load.Build(node, append(calls, transfers(0)...)))
		for _, receipt := range node.Chain().GetReceiptsByHash(next.Hash()) {
			if receipt.Status != types.ReceiptStatusSuccessful {
				panic("a transaction has failed")
			}
		}
		return next.Hash().Hex()
	})
}

// relayRole stands before a node, over HTTP. It answers every eth_getLogs, after a delay, with what the node
// said to the first. A real node would do that work on cores of its own, and not on the server's.
func relayRole(args []string) {
	node, delay := "http"+strings.TrimPrefix(args[0], "ws"), must(time.ParseDuration(args[1]))
	var (
		first sync.Once
		logs  struct{ Result json.RawMessage }
	)
	relay := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := must(io.ReadAll(r.Body))
		ask := func() []byte { return readAll(web.Post(node, "application/json", bytes.NewReader(body))) }
		w.Header().Set("Content-Type", "application/json")
		var call struct {
			ID     json.RawMessage
			Method string
		}
		if json.Unmarshal(body, &call) != nil || call.Method != "eth_getLogs" {
			_, _ = w.Write(ask()) // the server may have been killed
			return
		}
		first.Do(func() { check(json.Unmarshal(ask(), &logs)) })
		time.Sleep(delay)
		for _, part := range [][]byte{fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":`, call.ID), logs.Result, {'}'}} {
			_, _ = w.Write(part)
		}
	}))
	serveCommands(relay.URL, func(string, int) string { return "" })
}
