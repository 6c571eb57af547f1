package rpc_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/gobwas/ws"

	"github.com/ethpush/ethpush/internal/serve/rpc"
	"github.com/ethpush/ethpush/internal/testkit"
)

func TestTheEnvelopeOnBothTransports(t *testing.T) {
	r := newRig(t, rpc.Options{})
	socket := r.socket()
	fault := func(id string, code int, message string) string {
		return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, id, code, message)
	}
	const chainID = `"result":"0x539"}`
	for sent, want := range map[string]string{
		`{"jsonrpc":"2.0","id":null,"method":"eth_chainId"}`:                                `{"jsonrpc":"2.0","id":null,` + chainID,
		`{"jsonrpc":"2.0","id":"é\"","method":"eth_chainId","params":null}`:                 `{"jsonrpc":"2.0","id":"é\"",` + chainID,
		` {"JSONRPC":"2.0", "Id": 18446744073709551616, "Method":"eth_chainId"} `:           `{"jsonrpc":"2.0","id":18446744073709551616,` + chainID,
		`[{"jsonrpc":"2.0","method":"eth_chainId"},` + request("eth_chainId", "[]") + `,7]`: `[{"jsonrpc":"2.0","id":1,` + chainID + "," + fault("null", -32600, "invalid request: want an object") + "]",

		``:           fault("null", -32700, "parse error at byte 0: unexpected end of JSON input"),
		`{"id":1,}`:  fault("null", -32700, "parse error at byte 9: invalid character '}' looking for beginning of object key string"),
		status + "x": fault("null", -32700, fmt.Sprintf("parse error at byte %d: invalid character 'x' after top-level value", len(status)+1)),
		`[]`:         fault("null", -32600, "invalid request: the batch is empty"),

		`{"id":1,"method":"eth_chainId"}`:                               fault("1", -32600, `invalid request: jsonrpc must be "2.0"`),
		`{"jsonrpc":"2.0","id":1,"method":5}`:                           fault("1", -32600, "invalid request: method must be a string that isn't empty"),
		`{"jsonrpc":"2.0","id":{},"method":"eth_chainId"}`:              fault("null", -32600, "invalid request: id must be a string, a number or null"),
		request("eth_chainId", "1"):                                     fault("1", -32600, "invalid request: params must be a list"),
		request("ethpush_nothing", "[]"):                                fault("1", -32601, `the method "ethpush_nothing" does not exist`),
		request("ethpush_status", "[1]"):                                fault("1", -32602, "params: too many: ethpush_status takes at most 0"),
		request("eth_newStorageUpdateFilter", "{}"):                     fault("1", -32602, "params: want a list, got an object"),
		request("eth_getFilterChanges", "[]"):                           fault("1", -32602, "filter: missing"),
		request("eth_getFilterChanges", `["0x1",2]`):                    fault("1", -32602, "cursor: want a string"),
		request("eth_getFilterChanges", `["0x1"]`):                      fault("1", -32000, "filter not found"),
		request("eth_unsubscribe", `["0x`+strings.Repeat("f", 32)+`"]`): fault("1", -32000, "subscription not found"),
	} {
		for _, got := range []string{r.post(sent), socket.call(sent)} {
			if got != want {
				t.Errorf("%s\n got %s\nwant %s", sent, got, want)
			}
		}
	}
	if response, body := r.do(http.MethodPost, "/", `{"jsonrpc":"2.0","method":"eth_chainId"}`); response.StatusCode != http.StatusOK || body != "" {
		t.Errorf("a notification got %s: %s", response.Status, body)
	}
	testkit.Contains(t, r.post("\"\xff\""), "-32700", "not UTF-8")
	testkit.Contains(t, r.post(subscribe), "-32601", "needs a WebSocket")
	testkit.Contains(t, socket.call(request("eth_subscribe", `["blocks"]`)), "-32601", `no \"blocks\" subscription`)
}

func TestBadParametersGetThePathAndTheCause(t *testing.T) {
	r := newRig(t, rpc.Options{})
	expand := strings.NewReplacer("$A", `"0x`+strings.Repeat("ab", 20)+`"`, "$SHORT", `"0x`+strings.Repeat("ab", 19)+`"`,
		"$LONG", `"0x`+strings.Repeat("ab", 257)+`"`).Replace
	const tags = `want a block number, "earliest", "safe", "finalized" or "latest"`
	for stream, cases := range map[testkit.Stream]map[string]string{
		testkit.Receipts: {
			`{"addresses":[$A,$A,{"from":$A},{"to":$SHORT}]}`: "addresses[3].to: want 20 bytes, got 19",
			`{"addresses":["0xabc"]}`:                         "addresses[0]: want 20 bytes, got an odd number of hex digits (3)",
			`{"addresses":"vitalik.eth"}`:                     `addresses: want hex that starts with 0x, got "vitalik.eth"`,
			`{"addresses":["0xg0"]}`:                          "addresses[0]: 'g' is not a hex digit",
			`{"addresses":[null]}`:                            "addresses[0]: want an address, or an object with from, to or topic, got null",
			`{"addresses":[{"to":null}]}`:                     "addresses[0]: want at least one of from, to and topic",
			`{"addresses":[{"topics":$A}]}`:                   `addresses[0]: unknown key "topics"; the nearest known key is "topic"`,
			`{"adresses":null}`:                               `filter: unknown key "adresses"; the nearest known key is "addresses"`,
			`{"addresses":$A,"Addresses":$A}`:                 "addresses: given twice",
			`{"addresses":[]}`:                                "addresses: the list is empty, and would match nothing; leave it out to get every receipt",
			`{"transactionHashes":[$A]}`:                      "transactionHashes[0]: want 32 bytes, got 20",
			`{"includeRemoved":"yes"}`:                        "includeRemoved: want true or false, got a string",
			`{"fromBlock":"pending"}`:                         "fromBlock: " + tags + `, got "pending"`,
			`{"fromBlock":"12"}`:                              "fromBlock: " + tags + `, got "12"`,
			`{"fromBlock":1.5}`:                               "fromBlock: want a whole number below 2^53, got 1.5",
			`{"finality":"0x2"}`:                              `finality: want "latest", "safe", "finalized" or a JSON number of blocks, got "0x2"`,
			`{"progress":-1}`:                                 `progress: want a number of seconds, got "-1"`,
			`{"cursor":""}`:                                   "cursor: not a cursor that ethpush sent; it may have been cut short or changed",
			`[$A]`:                                            "filter: want an object, got a list",
			`{},[$A]`:                                         "params: too many: transactionReceipts takes at most 1",
		},
		testkit.Updates: {
			`{"slots":["0x0"]}`:                  `selector: unknown key "slots"; the nearest known key is "storageSlots"`,
			`{"preKeccak256StorageKeyy":[$A]}`:   `selector: unknown key "preKeccak256StorageKeyy"; the nearest known key is "preKeccak256StorageKey"`,
			`{"nonce":false,"storageSlots":[]}`:  "selector: selects nothing; set a field to true or list a slot or a key, or pass {} for everything",
			`{"balance":1}`:                      "balance: want true or false, got a number",
			`{"storageSlots":["0x0",5]}`:         "storageSlots[1]: want a hex string, got a number",
			`{"storageSlots":[$LONG]}`:           "storageSlots[0]: want 1 to 32 bytes, got 257",
			`{"preKeccak256StorageKey":[$LONG]}`: "preKeccak256StorageKey[0]: want at most 256 bytes, got 257; longer inputs are not recorded",
			`{},[]`:                              "accounts: the list is empty, and would match nothing; pass null for all accounts",
			`null,[$A,$SHORT]`:                   "accounts[1]: want 20 bytes, got 19",
		},
	} {
		method := map[testkit.Stream]string{testkit.Receipts: "eth_newTransactionReceiptFilter", testkit.Updates: "eth_newStorageUpdateFilter"}[stream]
		socket := r.socket()
		for params, want := range cases {
			for _, text := range []string{
				r.post(request(method, "["+expand(params)+"]")),
				socket.call(request("eth_subscribe", fmt.Sprintf("[%q,%s]", stream, expand(params)))),
			} {
				var reply testkit.Reply
				if testkit.OK(t, json.Unmarshal([]byte(text), &reply)); reply.Error == nil || reply.Error.Code != -32602 || reply.Error.Message != want {
					t.Errorf("%s\n got %s\nwant %s", params, text, want)
				}
			}
		}
	}
}

func TestEverySpellingSelectsTheSame(t *testing.T) {
	r := newRig(t, rpc.Options{})
	payee := common.HexToAddress("0xabcdef000000000000000000000000000000abcd")
	block := r.chain.Add(testkit.Pay(0, payee, 1), testkit.Pay(1, testkit.Addr(2), 1))
	testkit.AwaitHead(t, r.Addr, block)
	expand := strings.NewReplacer("$UPPER", strings.ToUpper(payee.Hex()), "$SUM", payee.Hex(), "$TX", block.Transactions()[0].Hash().Hex()).Replace
	want := append(r.chain.Want(testkit.Query{Stream: testkit.Receipts, Addresses: []testkit.Entry{{To: payee}}, NoRemoved: true}, block), testkit.End(block))
	for _, filter := range []string{
		`"addresses":[{"to":"$SUM","from":null}],"fromBlock":1,"cursor":null`,
		`"ADDRESSES":"$UPPER","FromBlock":"0x01","transactionHashes":[]`,
		`"addresses":{"To":"$SUM"},"fromBlock":"latest","finality":0`,
		`"\u0074ransactionHashes":"$TX","addresses":[],"fromBlock":1.0`,
	} {
		testkit.EachTransport(t, func(t *testing.T, transport testkit.Transport) {
			feed, err := transport.TryOpen(t, r.Addr, testkit.Receipts, json.RawMessage(`{"progress":0,`+expand(filter)+`}`), nil)
			testkit.OK(t, err)
			testkit.Same(t, feed.Until(t, block)[1:], want)
		})
	}
}

func TestTheReplyToABatchComesBeforeItsNotifications(t *testing.T) {
	r := newRig(t, rpc.Options{})
	socket := r.socket()
	var replies []struct{ Result string }
	testkit.OK(t, json.Unmarshal([]byte(socket.call(batchOf(200, request("eth_subscribe", `["transactionReceipts",{"progress":0}]`)))), &replies))
	unheard, quantity := map[string]bool{}, regexp.MustCompile(`^0x[1-9a-f][0-9a-f]{31}$`)
	for _, reply := range replies {
		if unheard[reply.Result] = true; !quantity.MatchString(reply.Result) {
			t.Errorf("the ID %q", reply.Result)
		}
	}
	for range 200 {
		var marker testkit.Reply
		if testkit.OK(t, json.Unmarshal([]byte(socket.expect(ws.OpText)), &marker)); !unheard[marker.Params.Subscription] {
			t.Fatalf("got %+v", marker)
		}
		delete(unheard, marker.Params.Subscription)
	}
}

// Time and memory should grow in step with the batch.
func BenchmarkBatch(b *testing.B) {
	r := newRig(b, rpc.Options{})
	socket := r.socket()
	for _, size := range []int{100, 1000} {
		batch := batchOf(size, status)
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				accepted(b, socket.call(batch))
			}
		})
	}
}
