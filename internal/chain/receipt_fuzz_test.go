package chain

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/common"
)

// FuzzParseReceipt has encoding/json for its oracle. What is accepted goes to
// subscribers byte for byte, so it must be one well-formed value.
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
	f.Fuzz(func(t *testing.T, raw []byte) {
		r, err := ParseReceipt(raw)
		if err != nil {
			return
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
