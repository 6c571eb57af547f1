package upstream

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"testing"
	"testing/iotest"
)

// FuzzReplies has encoding/json for its oracle.
func FuzzReplies(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"result":{"a":["}\\\"",null]}}`,
		` [ {"result" : null , "id":"2"}, {"id":null,"error":{"code":-32000,"message":"no","data":[1]}} ] `,
		`{"method":"eth_subscription","params":{"subscription":"0x1","result":"0x2"}}`,
		`{"error":"no"}`, `{"id":1,"result":1,"error":null}`, `{"id":1,"result":1}}`, `{"id":1,"result":1} "`, `[]`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		replies, err := parseReplies(message)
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
			if !bytes.Equal(r.result, objects[i]["result"]) {
				t.Fatalf("result %q, want %q", r.result, objects[i]["result"])
			}
		}

		// On an IPC socket the message ends at its own last byte, however it is cut up.
		stream := bufio.NewReader(iotest.HalfReader(bytes.NewReader(bytes.Repeat(message, 2))))
		for range 2 {
			got, err := io.ReadAll(&valueReader{source: stream})
			if err != nil || !bytes.Equal(bytes.TrimSpace(got), bytes.TrimSpace(message)) {
				t.Fatalf("read %q, %v", got, err)
			}
		}
	})
}
