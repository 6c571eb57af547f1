package follow

import (
	"encoding/json"
	"fmt"
	"testing"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/upstream"
)

var (
	seedHash, seedTx = common.Hash{0xb1}, common.Hash{0x7a}

	seedBlock = fmt.Sprintf(`{"number":"0x1","hash":"%s","parentHash":"%s","timestamp":7,"gasUsed":"0x1","size":"0x1",`+
		`"transactions":["%s",{"hash":"%[3]s"}],"uncles":[],"l2":{"a b":[null]}}`, seedHash, common.Hash{}, seedTx)
	seedReceipt = fmt.Sprintf(`{"transactionHash":"%s","blockHash":"%s","to":null,"logsBloom":"0x%x",`+
		`"logs":[{"address":"%s","topics":["%[1]s"]}]}`, seedTx, seedHash, types.Bloom{}, common.Address{1})
)

// FuzzAnswers checks that nothing is kept but well-formed JSON of the right block.
func FuzzAnswers(f *testing.F) {
	f.Add([]byte(seedBlock), []byte("["+seedReceipt+","+seedReceipt+"]"))
	f.Add([]byte(seedBlock), []byte("[\n "+seedReceipt+" , null ]"))
	f.Add([]byte(`{"number":"0xffffffffffffffff","transactions":null}`), []byte(`{}`))
	f.Fuzz(func(t *testing.T, header, receipts []byte) {
		ref, refErr := parseRef(header)
		b, err := parseBlock(header)
		if err != nil {
			return
		}
		var fields map[string]json.RawMessage
		if json.Unmarshal(b.headerJSON, &fields) != nil || !utf8.Valid(b.headerJSON) || fields["transactions"] != nil {
			t.Fatalf("header %q", b.headerJSON)
		}
		if json.Valid(header) && (refErr != nil || ref != b.Ref) {
			t.Fatalf("the block is %v, but its announcement %v: %v", b.Ref, ref, refErr)
		}
		if !json.Valid(receipts) { // the upstream package lets no such answer through
			return
		}
		new(fetcher).takeAll(b, upstream.Request{Result: receipts})
		for i, r := range b.receipts {
			if r.JSON != nil && (!json.Valid(r.JSON) || r.BlockHash != b.Hash || i < len(b.txs) && r.TxHash != b.txs[i]) {
				t.Fatalf("kept %q in place %d", r.JSON, i)
			}
		}
	})
}

// FuzzBloom has go-ethereum's bloom for its oracle.
func FuzzBloom(f *testing.F) {
	f.Add([]byte("address"), []byte("topic"))
	f.Fuzz(func(t *testing.T, address, topic []byte) {
		log := chain.Log{Address: common.BytesToAddress(address), Topics: []common.Hash{common.BytesToHash(topic)}}
		var got types.Bloom
		newBloomer().agree(&chain.Receipt{Logs: []chain.Log{log, log}}, &got)
		if want := types.CreateBloom(&types.Receipt{Logs: []*types.Log{{Address: log.Address, Topics: log.Topics}}}); got != want {
			t.Fatalf("got %x, want %x", got, want)
		}
	})
}
