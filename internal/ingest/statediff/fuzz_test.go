package statediff

import (
	"bytes"
	"encoding/json"
	"math/big"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/internal/chain"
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

	txs := []chain.Receipt{{TxHash: common.Hash{31: 1}, JSON: []byte(`{"gasUsed": "0x5208"}`)}}
	f.Fuzz(func(t *testing.T, reply []byte) {
		accepted := func(present bool) {
			if !present || json.NewDecoder(bytes.NewReader(reply)).Decode(new(json.RawMessage)) != nil {
				t.Fatalf("accepted, with a result: %v", present)
			}
		}
		if prestates, err := parseTraces(reply, txs, parsePrestate); err == nil {
			accepted(prestates[0] != nil)
		}
		var changes changeList
		for _, parse := range preimageParsers {
			if known, err := parseTraces(reply, txs, parse); err == nil {
				accepted(known[0] != nil)
				for _, hash := range slices.Clone(known[0].hashes) {
					changes.addSlot(slotKey{slot: hash.hash.Bytes32()}, common.Hash{}, common.Hash{1}, known[0])
					if len(changes.list[len(changes.list)-1].Preimages) == 0 {
						t.Fatal("a known hash does not resolve")
					}
				}
			}
		}
		if diffs, err := parseTraces(reply, txs, parseDiff); err == nil {
			accepted(diffs[0].pre != nil && diffs[0].post != nil)
			changes.addTransitions(diffs[0].transitions(), nil)
		}
		for _, c := range changes.list {
			if bytes.Equal(c.Previous, c.Value) || c.Destroyed && len(c.Value) > 0 || len(c.Preimages) > maxPreimages {
				t.Fatalf("malformed: %s", describe(c))
			}
			if n := len(c.Preimages); n > 0 {
				hash := crypto.Keccak256Hash(c.Preimages[n-1]).Big()
				if common.BigToHash(hash.Add(hash, new(big.Int).SetUint64(c.Offset))) != c.Slot {
					t.Fatalf("not the slot's preimage: %s", describe(c))
				}
			}
		}
	})
}
