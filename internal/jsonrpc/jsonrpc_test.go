package jsonrpc

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/ethpush/ethpush/api"
)

func TestRequestsAndRepliesAreWritten(t *testing.T) {
	for want, got := range map[string][]byte{
		`[{"jsonrpc":"2.0","id":7,"method":"a\"b","params":[1]}`: AppendRequest([]byte("["), 7, `a"b`, []byte("[1]")),
		`{"jsonrpc":"2.0","id":1,"method":"a","params":[]}`:      AppendRequest(nil, 1, "a", nil),
		`{"jsonrpc":"2.0","id":2,"method":"a","params":[]}`:      AppendRequest(nil, 2, "a", []byte("null")),
		`{"jsonrpc":"2.0","id":"x","result":null}`:               ResultReply([]byte(`"x"`), []byte("null")),
		`{"jsonrpc":"2.0","id":null,"error":{"code":1}}`:         ErrorReply(nil, []byte(`{"code":1}`)),
	} {
		if string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestRepliesAreRead(t *testing.T) {
	for message, want := range map[string][]Reply{
		`{"id":1,"result": null ,"error":null}`:                   {{ID: 1, Result: []byte("null")}},
		`[{"id":"2","result":[]},{"id":null,"error":{"code":3}}]`: {{ID: 2, Result: []byte("[]")}, {Error: &api.Error{Code: 3}}},
		`{"error":"no"}`: {{Error: &api.Error{Code: api.CodeInternal, Message: "no"}}},
		BeforeSubscription + "0x1" + BeforeResult + `{"a":1}` + AfterResult: {{Notification: []byte(`{"a":1}`)}},
		`{"id":1}`:               nil,
		`{"id":1,"result":1} {}`: nil,
		`<html>`:                 nil,
	} {
		if got, err := ParseReplies([]byte(message)); !reflect.DeepEqual(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%s: got %+v, %v", message, got, err)
		}
	}
}

func TestReadOnly(t *testing.T) {
	for want, methods := range map[bool][]string{
		true: {"eth_call", "eth_estimateGas", "eth_getLogs", "eth_getFilterLogs", "eth_blockNumber", "eth_simulateV1", "net_version", "web3_sha3"},
		false: {
			"eth_getFilterChanges", "eth_newFilter", "eth_uninstallFilter", "eth_subscribe", "eth_unsubscribe",
			"eth_sendRawTransaction", "eth_sign", "evm_mine", "debug_setHead", "eth_somethingNew", "",
		},
	} {
		for _, method := range methods {
			if ReadOnly(method) != want {
				t.Errorf("ReadOnly(%q) is not %v", method, want)
			}
		}
	}
}

// FuzzParseReplies has encoding/json for its oracle.
func FuzzParseReplies(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"result":{"a":["}\\\"",null]}}`,
		` [ {"result" : null , "id":"2"}, {"id":null,"error":{"code":-32000,"message":"no","data":[1]}} ] `,
		`{"method":"eth_subscription","params":{"subscription":"0x1","result":"0x2"}}`,
		`{"error":"no"}`, `{"id":1,"result":1,"error":null}`, `{"id":1,"result":1}}`, `{"id":1,"result":1} "`, `[]`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		replies, err := ParseReplies(message)
		if err != nil {
			return
		}
		if !json.Valid(message) {
			t.Fatal("accepted what is not JSON")
		}
		objects := make([]map[string]json.RawMessage, 1)
		if json.Unmarshal(message, &objects[0]) != nil {
			_ = json.Unmarshal(message, &objects) // the count is checked next
		}
		if len(objects) != len(replies) {
			t.Fatalf("%d replies, want %d", len(replies), len(objects))
		}
		for i, r := range replies {
			if !bytes.Equal(r.Result, objects[i]["result"]) {
				t.Fatalf("result %q, want %q", r.Result, objects[i]["result"])
			}
		}
	})
}
