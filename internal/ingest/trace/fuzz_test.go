package trace

import (
	"bytes"
	"encoding/json"
	"math/big"
	"regexp"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

// FuzzTraces gives any reply to each tracer's parser. What is accepted must be
// JSON with a result for every transaction, and must lead to well-formed changes.
func FuzzTraces(f *testing.F) {
	const (
		address = `"0x00000000000000000000000000000000000000aa"`
		slot    = `"0x290decd9548b62a8d60345a988386fc84ba6bc95484008f6362f93160ef3e564"`
		zeros   = `"0x0000000000000000000000000000000000000000000000000000000000000000"`
	)
	for _, result := range []string{
		`{` + address + `: {"balance": "0x1", "nonce": 2, "code": "0x60", "codeHash": ` + slot + `, "storage": {` + slot + `: "0x1"}}}`,
		`{"pre": {` + address + `: {"balance": "0x1", "nonce": "0x2", "code": "0x60", "storage": {"0x1": "0x2"}}}, "post": {` + address + `: {"nonce": 3, "code": "0x", "storage": {` + slot + `: "0x1"}}}}`,
		`{"pre": {` + address + `: {"code": "0x60"}}, "post": {}}`,
		`{` + slot + `: ` + zeros + `}`,
		`{"from": ` + address + `, "calls": [{"from": ` + address + `, "keccak": [` + zeros + `, "0x"]}]}`,
		`{}`, `null`, `{"pre": null}`, `{` + address + `: {"nonce": -1}}`, `{` + address + `: {"balance": 1e99}}`,
	} {
		f.Add([]byte(`[{"txHash": "0x1", "result": ` + result + `}]`))
		f.Add([]byte(`[{"result": ` + result + `, "error": ""}]`))
	}
	f.Add([]byte(`[{"txHash": "0x1", "error": "execution timeout"}]`))
	f.Add([]byte(`[]`))

	f.Fuzz(func(t *testing.T, reply []byte) {
		accepted := func(present bool) {
			if !present || json.NewDecoder(bytes.NewReader(reply)).Decode(new(json.RawMessage)) != nil {
				t.Fatalf("accepted, with a result: %v", present)
			}
		}
		if prestate, err := parseOne(reply, query.ParsePrestate); err == nil {
			accepted(prestate != nil)
		}
		var changes source.ChangeList
		for _, parse := range PreimageParsers {
			if known, err := parseOne(reply, parse); err == nil {
				accepted(known != nil)
				for _, digits := range hexText.FindAll(reply, -1) {
					slot := crypto.Keccak256Hash(common.FromHex(string(digits)))
					changes.AddSlot(source.SlotKey{Slot: slot}, common.Hash{}, common.Hash{1}, known)
				}
			}
		}
		if diff, err := parseOne(reply, query.ParseDiff); err == nil {
			accepted(diff.Pre != nil && diff.Post != nil)
			addTransitions(&changes, transitions(diff), nil)
		}
		for _, c := range changes.Changes() {
			if bytes.Equal(c.Previous, c.Value) || c.Destroyed && len(c.Value) > 0 || len(c.Preimages) > 16 {
				t.Fatalf("malformed: %+v", c)
			}
			if n := len(c.Preimages); n > 0 {
				hash := crypto.Keccak256Hash(c.Preimages[n-1]).Big()
				if common.BigToHash(hash.Add(hash, new(big.Int).SetUint64(c.Offset))) != c.Slot {
					t.Fatalf("not the slot's preimage: %+v", c)
				}
			}
		}
	})
}

var hexText = regexp.MustCompile(`0x[0-9a-f]*`)

// parseOne reads reply as the traces of a block with one transaction.
func parseOne[T any](reply []byte, parse func(*jx.Decoder) (T, error)) (T, error) {
	block := &chain.Block{Receipts: []chain.Receipt{{TxHash: common.Hash{31: 1}, JSON: []byte(`{"gasUsed": "0x5208"}`)}}}
	results := make([]T, 1)
	err := query.Traces(&results, block, query.TraceOptions{}, parse).Take(reply)
	return results[0], err
}
