package rpc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/jsonrpc"
	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/serve/quota"
)

// The standard library is the judge of what is JSON, and of which method a request names.
func FuzzRequests(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"eth_subscribe","params":["logs",{"topics":[null]}]}`,
		`[{"jsonrpc":"2.0","id":null,"METHOD":"eth_\u0063all"}, 1, {"method":"a","method":"b"}]`,
		` {"jsonrpc":"2.0","id":"\"[[","method":"x","params":{}} `, `[[[[[[[[[]]]]]]]]]`, `[]`, `{"a":1,}`,
	} {
		f.Add([]byte(seed))
	}
	conn, _ := quota.NewGuard(quota.Limits{quota.JSONDepth: 8, quota.BatchLength: 4}, quota.Timeouts{}, metrics.New()).Connect(quota.Loopback)
	f.Fuzz(func(t *testing.T, message []byte) {
		requests, batch, refusal := parseMessage(message, conn.Client())
		valid := json.Valid(message) && utf8.Valid(message)
		if refusal != nil {
			if refusal.Code != api.CodeLimit && valid == (refusal.Code == api.CodeParse) {
				t.Fatalf("valid: %t, but got %v", valid, refusal)
			}
			return
		}
		raws := []json.RawMessage{bytes.Clone(message)}
		if batch && json.Unmarshal(message, &raws) != nil || !valid || len(raws) != len(requests) {
			t.Fatalf("valid: %t, with %d requests, but got %+v", valid, len(raws), requests)
		}
		for i, r := range requests {
			if answer := jsonrpc.ResultReply(r.id, []byte("1")); !json.Valid(answer) {
				t.Fatalf("would answer %s", answer)
			}
			if r.invalid != nil {
				continue
			}
			var want struct{ Method string }
			// The two differ only in what they make of half a surrogate pair.
			if err := json.Unmarshal(raws[i], &want); err != nil || want.Method != r.method && !strings.ContainsRune(want.Method, utf8.RuneError) {
				t.Fatalf("read the method as %q; want %q, %v", r.method, want.Method, err)
			}
			args, _ := r.args(3)
			if !json.Valid(fmt.Appendf(nil, "[%s]", bytes.Join(args, []byte(",")))) {
				t.Fatalf("split the params into %q", args)
			}
		}
	})
}
