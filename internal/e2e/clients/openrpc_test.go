package clients

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/webhooktest"
)

// document is what rpc.discover returned.
type document struct {
	Methods []method

	t        *testing.T
	compiler *jsonschema.Compiler
}

type method struct {
	Name     string
	Examples []struct {
		Params []struct{ Value json.RawMessage }
		Result struct{ Value json.RawMessage }
	}
}

func discover(t *testing.T, addr string) *document {
	var raw json.RawMessage
	if err := testkit.Call(testkit.Context(t), testkit.HTTP(addr), &raw, "rpc.discover"); err != nil {
		t.Fatal(err)
	}
	d := &document{t: t, compiler: jsonschema.NewCompiler()}
	d.compiler.DefaultDraft(jsonschema.Draft7)
	if err := json.Unmarshal(raw, d); err != nil {
		t.Fatal(err)
	}
	tree, _ := jsonschema.UnmarshalJSON(bytes.NewReader(raw))
	if err := d.compiler.AddResource("urn:openrpc", tree); err != nil {
		t.Fatal(err)
	}
	return d
}

// validate checks raw against part of a method: "result", or a parameter such as "params/1".
func (d *document) validate(name, part string, raw []byte) error {
	d.t.Helper()
	index := slices.IndexFunc(d.Methods, func(m method) bool { return m.Name == name })
	return d.validateAt(fmt.Sprintf("/methods/%d/%s/schema", index, part), raw)
}

func (d *document) validateAt(pointer string, raw []byte) error {
	d.t.Helper()
	schema, err := d.compiler.Compile("urn:openrpc#" + pointer)
	if err != nil {
		d.t.Fatal(err)
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(raw))
	if err != nil {
		return err
	}
	return schema.Validate(value)
}

func (d *document) check(name, part string, raw []byte) {
	d.t.Helper()
	if err := d.validate(name, part, raw); err != nil {
		d.t.Fatalf("%s %s: %v\n%s", name, part, err, raw)
	}
}

// call makes a request, and checks both its parameters and its result.
func (d *document) call(conn testkit.Conn, name string, params ...any) (result json.RawMessage) {
	d.t.Helper()
	for i, param := range params {
		raw, _ := json.Marshal(param)
		d.check(name, fmt.Sprint("params/", i), raw)
	}
	if err := testkit.Call(testkit.Context(d.t), conn, &result, name, params...); err != nil {
		d.t.Fatalf("%s: %v", name, err)
	}
	d.check(name, "result", result)
	return result
}

func TestOpenRPCDescribesTheMethods(t *testing.T) {
	t.Parallel()
	_, server := serve(t, allowLoopback)
	d, socket, to := discover(t, server.Addr), testkit.Connect(t, server.Addr), webhooktest.NewInbox(t)
	d.call(socket, "ethpush_status")
	examples := 0
	for _, m := range d.Methods {
		for _, example := range m.Examples {
			var params []any
			for _, param := range example.Params {
				params = append(params, json.RawMessage(bytes.ReplaceAll(param.Value, []byte("https://example.com"), []byte(to.URL))))
			}
			switch result := d.call(socket, m.Name, params...); {
			case m.Name == "eth_subscribe":
				d.call(socket, "eth_unsubscribe", result)
			case strings.HasSuffix(m.Name, "Filter"):
				d.call(socket, "eth_getFilterChanges", result)
				d.call(socket, "eth_uninstallFilter", result)
			case m.Name == "ethpush_read", m.Name == "ethpush_createWebhook": // their cursors are this chain's
				d.check(m.Name, "result", example.Result.Value)
			case !bytes.Equal(result, testkit.Must(json.Marshal(example.Result.Value))):
				// The lists' examples follow from each other, in the document's order.
				t.Errorf("%s returned %s, and its example has %s", m.Name, result, example.Result.Value)
			}
			examples++
		}
	}
	if examples == 0 {
		t.Error("the document has no example")
	}
}

func TestOpenRPCAndTheServerAgreeOnParams(t *testing.T) {
	t.Parallel()
	_, server := serve(t, allowLoopback)
	d, socket, to := discover(t, server.Addr), testkit.Connect(t, server.Addr), webhooktest.NewInbox(t)
	d.call(socket, "ethpush_addToList", "a-1._", []string{me.Hex()})
	hook := testkit.Result[api.Webhook](t, server.Addr, "ethpush_createWebhook", map[string]any{"url": to.URL, "request": []string{"logs"}})
	words := strings.NewReplacer("LIST", `"list:a-1._"`, "ME", `"`+me.Hex()+`"`, "URL", `"`+to.URL+`"`, "HOOK", `"`+hook.ID+`"`)
	withSecret := func(size int) string {
		return `[{"url": URL, "request": ["logs"], "secret": "whsec_` + base64.StdEncoding.EncodeToString(make([]byte, size)) + `"}]`
	}
	for _, test := range []struct {
		method, params string
		valid          bool
	}{
		{"eth_subscribe", `["transactionReceipts", {"addresses": [LIST, {"from": LIST, "to": ME}, {"to": LIST, "topic": LIST}]}]`, true},
		{"eth_subscribe", `["accountUpdate", {"preKeccak256StorageKey": [LIST, "0x01"]}, [LIST, ME]]`, true},
		{"eth_subscribe", `["transfers", {"addresses": [LIST, {"from": LIST, "to": LIST}], "tokens": [LIST]}]`, true},
		{"eth_newTransactionReceiptFilter", `[{"addresses": LIST}]`, true},
		{"eth_newStorageUpdateFilter", `[{"preKeccak256StorageKey": LIST}, LIST]`, true},
		{"ethpush_newFilter", `["transfers", {"addresses": LIST, "tokens": LIST}]`, true},
		{"eth_subscribe", `["transfers", {"addresses": ["list:"]}]`, false},
		{"eth_subscribe", `["transfers", {"addresses": ["list:A"]}]`, false},
		{"eth_subscribe", `["transactionReceipts", {"transactionHashes": [LIST]}]`, false},
		{"eth_subscribe", `["accountUpdate", {"storageSlots": [LIST]}]`, false},
		{"eth_subscribe", `["logs", {"address": [LIST]}]`, false},
		{"ethpush_read", `["transfers", {"addresses": LIST, "fromTime": "2025-06-01T12:00:00.5+02:00", "toBlock": "latest"}]`, true},
		{"ethpush_read", `["accountUpdate", {"fromTime": 1748779200, "toBlock": 1, "limit": 1, "wait": 61}, [ME]]`, true},
		{"ethpush_read", `["logs", {"fromTime": "0x683c40c0", "includeTimestamp": true, "limit": null, "wait": 0.01}]`, true},
		{"ethpush_read", `["transactionReceipts"]`, true},
		{"ethpush_read", `["newHeads"]`, false},
		{"ethpush_read", `["transfers", {"limit": 0}]`, false},
		{"ethpush_read", `["transfers", {"wait": -1}]`, false},
		{"ethpush_read", `["transfers", {"addresses": ME, "toBlock": "next"}]`, false},
		{"eth_subscribe", `["transfers", {"fromTime": "yesterday"}]`, false},
		{"eth_subscribe", `["transfers", {"fromTime": 1748779200000}]`, false},
		{"ethpush_addToList", `["` + strings.Repeat("a", 64) + `", []]`, true},
		{"ethpush_addToList", `["` + strings.Repeat("a", 65) + `", []]`, false},
		{"ethpush_addToList", `[LIST, []]`, false},
		{"ethpush_addToList", `["a", [LIST]]`, false},
		{"ethpush_addToList", `["a", null]`, false},
		{"ethpush_addToList", `["a", ME]`, true},
		{"ethpush_getList", `["a-1._"]`, true},
		{"ethpush_getList", `["a-1._", null]`, true},
		{"ethpush_getList", `["a-1._", {"after": ME, "limit": 10000}]`, true},
		{"ethpush_getList", `["a-1._", {"after": null, "limit": null}]`, true},
		{"ethpush_getList", `["a-1._", {"limit": 0}]`, false},
		{"ethpush_getList", `["a-1._", {"limit": 10001}]`, true},
		{"ethpush_getList", `["a-1._", {"before": ME}]`, false},
		{"ethpush_createWebhook", `[{"url": URL, "request": ["accountUpdate", {"balance": true}, [LIST]], "secret": null}]`, true},
		{"ethpush_createWebhook", `[{"url": URL, "request": ["newHeads"]}]`, false},
		{"ethpush_createWebhook", `[{"url": URL, "request": ["transfers", "all"]}]`, false},
		{"ethpush_createWebhook", `[{"url": URL, "request": []}]`, false},
		{"ethpush_createWebhook", `[{"url": URL}]`, false},
		{"ethpush_createWebhook", `[{"url": "hook", "request": ["logs"]}]`, false},
		{"ethpush_createWebhook", `[{"url": URL, "request": ["logs"], "paused": true}]`, false},
		{"ethpush_createWebhook", withSecret(21), false},
		{"ethpush_createWebhook", withSecret(24), true},
		{"ethpush_createWebhook", withSecret(64), true},
		{"ethpush_createWebhook", withSecret(65), false},
		{"ethpush_updateWebhook", `[HOOK]`, true},
		{"ethpush_updateWebhook", `[HOOK, {"url": URL, "paused": true, "cursor": null, "fromBlock": "earliest", "rotateSecret": false}]`, true},
		{"ethpush_updateWebhook", `[HOOK, {"paused": "yes"}]`, false},
		{"ethpush_updateWebhook", `[HOOK, {"request": ["logs"]}]`, false},
		{"ethpush_deleteWebhook", `[1]`, false},
	} {
		var raws []json.RawMessage
		testkit.OK(t, json.Unmarshal([]byte(words.Replace(test.params)), &raws))
		var params []any
		var invalid error
		for i, raw := range raws {
			params, invalid = append(params, raw), errors.Join(invalid, d.validate(test.method, fmt.Sprint("params/", i), raw))
		}
		refusal := testkit.Call(testkit.Context(t), socket, new(any), test.method, params...)
		if (invalid == nil) != test.valid || (refusal == nil) != test.valid {
			t.Errorf("%s %s: the schema says %v, and the server %v", test.method, test.params, invalid, refusal)
		}
	}
}

func TestOpenRPCDescribesTheNotifications(t *testing.T) {
	t.Parallel()
	chain, server := serve(t)
	d, socket := discover(t, server.Addr), testkit.Connect(t, server.Addr)
	keys := map[string]any{"includeRemoved": true, "includeCursor": true, "includeTimestamp": true, "progress": 0}
	var ids []string
	for _, params := range [][]any{{"transactionReceipts", keys}, {"accountUpdate", keys}, {"transfers", keys}, {"transactionReceipts"}, {"newHeads"}, {"logs", map[string]any{}}} {
		ids = append(ids, strings.Trim(string(d.call(socket, "eth_subscribe", params...)), `"`))
	}
	filter := d.call(socket, "eth_newStorageUpdateFilter", keys)
	start := map[string]any{"fromBlock": 1, "includeTimestamp": true, "progress": 0, "limit": 50}

	var all []json.RawMessage
	takeUntil := func(head testkit.Block) {
		for _, id := range ids {
			// The first three streams are read up to the head's marker, and of the rest one notification will do.
			for done := false; !done; {
				raw, err := socket.Next(testkit.Context(t), id)
				if err != nil {
					t.Fatal(err)
				}
				d.check("eth_subscription", "params/1", raw)
				all = append(all, raw)
				item, _ := testkit.ParseItem(raw)
				done = slices.Index(ids, id) >= 3 || item.Marker && item.Block == head.Hash()
			}
		}
		d.call(socket, "eth_getFilterChanges", filter)
		for _, stream := range []string{"transactionReceipts", "accountUpdate", "transfers", "logs"} {
			d.call(socket, "ethpush_read", stream, start)
		}
	}
	traffic := testkit.NewTraffic(chain, 615)
	takeUntil(traffic.Extend(40))
	takeUntil(traffic.Reorg(10, 11))

	// Each of these must have been seen, and the schema must notice when it is spoilt.
	for text, spoilt := range map[string]string{
		`"nonceUpdate":"0x`:            `"nonceUpdate":"0x0`,
		`"balanceUpdate"`:              `"balance"`,
		`"codeUpdate":"0x`:             `"codeUpdate":"0x0`,
		`"preKeccak256StorageKey":["0`: `"preKeccak256StorageKey":["`,
		`"offset"`:                     `"ofset"`,
		`"cause":"withdrawal"`:         `"cause":"transaction"`,
		`"cause":"system"`:             `"cause":"other"`,
		`"removed":true`:               `"removed":1`,
		`"progress":{`:                 `"progress":{"block":1,`,
		`"kind":"internal"`:            `"kind":"inner"`,
		`"backing":"exact"`:            `"backing":true`,
		`"validatorIndex"`:             `"validator"`,
		`"from"`:                       `"sender"`,
	} {
		i := slices.IndexFunc(all, func(raw json.RawMessage) bool { return bytes.Contains(raw, []byte(text)) })
		if i < 0 {
			t.Errorf("no notification had %s", text)
		} else if d.validate("eth_subscription", "params/1", bytes.ReplaceAll(all[i], []byte(text), []byte(spoilt))) == nil {
			t.Errorf("the schema accepts %s in %s", spoilt, all[i])
		}
	}
}

func TestOpenRPCDescribesWebhooks(t *testing.T) {
	t.Parallel()
	chain, server := serve(t, allowLoopback)
	d, socket, to := discover(t, server.Addr), testkit.Connect(t, server.Addr), webhooktest.NewInbox(t)
	chain.Add(testkit.Pay(0, me, 1))
	var hook api.Webhook
	request := []any{"transfers", map[string]any{"fromBlock": 1, "progress": 0}}
	testkit.OK(t, json.Unmarshal(d.call(socket, "ethpush_createWebhook", map[string]any{"url": to.URL, "request": request}), &hook))

	const schema = "/components/schemas/WebhookMessage"
	body := string(to.Next().Defer().Raw)
	testkit.OK(t, d.validateAt(schema, []byte(body)))
	for text, spoilt := range map[string]string{`"transfers"`: `"error"`, `"webhook"`: `"id"`, `"blockHash"`: `"hash"`} {
		if d.validateAt(schema, []byte(strings.ReplaceAll(body, text, spoilt))) == nil {
			t.Errorf("the schema accepts %s in %s", spoilt, body)
		}
	}

	testkit.AwaitText(t, func() string { return string(d.call(socket, "ethpush_getWebhooks")) }, `"nextAttempt":"`)
	testkit.Contains(t, string(d.call(socket, "ethpush_updateWebhook", hook.ID, map[string]any{"paused": true, "rotateSecret": true})), `"paused"`, `"secret"`)
	d.call(socket, "ethpush_deleteWebhook", hook.ID)
}
