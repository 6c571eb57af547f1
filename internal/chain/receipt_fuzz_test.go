package chain

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/common"
)

// FuzzParseReceipt has encoding/json and jx for its oracles. Text that isn't JSON only has to be survived.
func FuzzParseReceipt(f *testing.F) {
	hash, address := common.Hash{0xab}, common.Address{0xcd}
	for _, rest := range []string{
		`}`,
		fmt.Sprintf(`,"to":null,"contractAddress":"%s","logsBloom":"0x00","l2":{"a":[1e3,"\u00e9"]}} `, address),
		fmt.Sprintf(`,"from":"%s", "logs":[ {"address":"%[1]s","topics":["%s"]}, {"topics":null} ]}`, address, hash),
		`,"logs":null} {}`,
		`} {"a":{}`,
	} {
		f.Add(fmt.Appendf(nil, `{"transactionHash":"%s"%s`, hash, rest))
	}
	f.Add([]byte(`[ {"a":"\"]}\\"} , -1e3,null ,[[],{}],"" ]`))
	f.Add(fmt.Appendf(nil, `[{"logs":[{"topics":[7]}],"transactionHash":"%s"}, {"transactionHash":"%[1]s"}]`, hash))
	f.Fuzz(func(t *testing.T, raw []byte) {
		r, err := ParseReceipt(raw)
		var elements [][]byte
		for element := range ParseReceipts(raw) { //nolint:errcheck // a bad element has its JSON too
			elements = append(elements, element.JSON)
		}
		if !json.Valid(raw) {
			return
		}
		var want []json.RawMessage
		_ = json.Unmarshal(raw, &want) // anything but an array has none
		if !slices.EqualFunc(elements, want, func(a []byte, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
			t.Fatalf("split %q into %q", raw, elements)
		}
		if err != nil {
			return
		}
		if want, err := jxReceipt(raw); err == nil && !reflect.DeepEqual(r, want) {
			t.Fatalf("read %q as %+v, and jx as %+v", raw, r, want)
		}
		var (
			fields map[string]json.RawMessage
			tx     common.Hash
			logs   []json.RawMessage
		)
		if err := json.Unmarshal(r.JSON, &fields); err != nil || !utf8.Valid(r.JSON) {
			t.Fatalf("accepted %q: %v", raw, err)
		}
		var text string // a hash may be written with escapes
		if json.Unmarshal(fields["transactionHash"], &text) != nil || tx.UnmarshalText([]byte(text)) != nil || tx != r.TxHash {
			t.Fatalf("the hash is %s in %q", r.TxHash, raw)
		}
		_ = json.Unmarshal(fields["logs"], &logs) // absent means none
		if len(logs) != len(r.Logs) {
			t.Fatalf("%d logs in %q", len(r.Logs), raw)
		}
		for i, log := range r.Logs {
			if !bytes.Equal(log.JSON, logs[i]) {
				t.Fatalf("log %q, want %q", log.JSON, logs[i])
			}
		}
	})
}

func TestEscapesAndNestingHideNoField(t *testing.T) {
	hash, from, other := common.Hash{1}, common.Address{2}, common.Address{3}
	r, err := ParseReceipt(fmt.Appendf(nil,
		`{"revertReason":"\",\"to\":\"%[3]s\\","\u0066rom" : "\u0030%[2]s","l2":{"to":"%[3]s"},"transactionHash":"%[1]s"}`, hash, from.Hex()[1:], other))
	if err != nil || r.TxHash != hash || r.From != from || r.HasTo {
		t.Errorf("got %+v, %v", r, err)
	}
}
