package follow

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/ingesttest"
	"github.com/ethpush/ethpush/internal/upstream"
)

// BenchmarkFetchBlock reads, parses and checks an announced block of 200
// receipts with two logs each. geth's answers are made beforehand, so that
// little of the time is the node's.
func BenchmarkFetchBlock(b *testing.B) {
	g := startGeth(b, devnet.ChainID)
	head := ingesttest.Ref(g.mine(1, 200)[0])
	var block, receipts json.RawMessage
	if g.client.Call(&block, "eth_getBlockByHash", head.Hash, false) != nil || g.client.Call(&receipts, "eth_getBlockReceipts", head.Hash) != nil {
		b.Fatal("geth does not have the block")
	}
	reply := func(out *bytes.Buffer, message []byte) {
		var one struct{ ID int }
		if json.Unmarshal(message, &one) == nil {
			fmt.Fprintf(out, `{"id":%d,"result":"0x539"}`, one.ID)
			return
		}
		var batch []struct{ ID int }
		_ = json.Unmarshal(message, &batch)
		for i, result := range [][]byte{block, block, block, receipts} {
			fmt.Fprintf(out, `%c{"id":%d,"result":`, "[,,,"[i], batch[i].ID)
			out.Write(result)
			out.WriteByte('}')
		}
		out.WriteByte(']')
	}
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _, _, err := ws.UpgradeHTTP(r, w)
		if err != nil {
			return
		}
		defer conn.Close()
		var out bytes.Buffer
		for {
			message, err := wsutil.ReadClientText(conn)
			if err != nil {
				return
			}
			out.Reset()
			reply(&out, message)
			_ = wsutil.WriteServerText(conn, out.Bytes()) // the next read fails too
		}
	}))
	defer node.Close()
	client := testkit.Must(upstream.Dial(context.Background(), upstream.Config{URLs: []string{strings.Replace(node.URL, "http", "ws", 1)}}))
	defer client.Close()
	s := newFetcher(client, client.Active())

	b.SetBytes(int64(3*len(block) + len(receipts)))
	b.ReportAllocs()
	for b.Loop() {
		tip := testkit.Must(s.fetchTip(context.Background(), &head))
		if err := s.complete(context.Background(), tip.block); err != nil || len(tip.receipts) != 200 {
			b.Fatal(err)
		}
	}
}
