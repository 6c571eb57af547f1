package testkit

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"testing"
	"unicode/utf8"
)

// The wire tests rely on this to refuse whatever a client's JSON library would.
func FuzzDecodeObjectAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{
		` {"a" : [1, -2.5e3, "\u00e9\n", true, null, {}, []], "a\"": {"b": 0}} `, `{"a":1,"a":2}`,
		``, `null`, `[]`, `{`, `{}{`, `{}{}`, `{}"`, `{},`, `{"a":1,}`, `{"a":[1,]}`, `{"a":01}`, `{"a":nul}`, `{"a":"\x"}`, "{\"a\":\"\n\"}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		var want map[string]any
		decoder := json.NewDecoder(bytes.NewReader(raw))
		decoder.UseNumber()
		valid := json.Valid(raw) && decoder.Decode(&want) == nil && want != nil
		got, err := decodeObject(raw)
		if (err == nil) != valid {
			t.Fatalf("%q gave the error %v", raw, err)
		}
		// The two mend bad Unicode in different ways.
		if valid && utf8.Valid(raw) && !bytes.Contains(bytes.ToLower(raw), []byte(`\ud`)) && !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %#v, want %#v", raw, got, want)
		}
	})
}

func TestMalformedRepliesAreRefused(t *testing.T) {
	OK(t, Must(parseReply([]byte(`{"jsonrpc":"2.0","id":1,"result":[1]}`))).Into(nil))
	for _, reply := range []string{
		`{"id":1,"result":[1]}`, `{"jsonrpc":"2.0","id":1,"result":[1,]}`, `{"jsonrpc":"2.0","id":1,"result":[1]}}`,
		`{"jsonrpc":"2.0","id":1,"error":"no"}`, `{"jsonrpc":"2.0","params":{"result":{]}}`,
	} {
		if _, err := parseReply([]byte(reply)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s gave %v", reply, err)
		}
	}
}
