package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/deliver/webhook"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/serve/access"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/rpc"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/webhooktest"
)

// refusesEveryCall fails the test unless each of the methods gives an error at addr.
func refusesEveryCall(t *testing.T, addr string, w webhooktest.Webhook, code int, message string) {
	t.Helper()
	for method, params := range map[string][]any{
		"ethpush_createWebhook": {webhooktest.Spec(w.URL, allReceipts)}, "ethpush_getWebhooks": nil,
		"ethpush_updateWebhook": {w.ID, fields{"paused": true}}, "ethpush_deleteWebhook": {w.ID},
	} {
		testkit.Contains(t, refusal(t, testkit.Call(testkit.Context(t), testkit.HTTP(addr), nil, method, params...), code).Message, message)
	}
}

func TestWebhooksAreOffWithoutTheFlagAndKeepTheirPlace(t *testing.T) {
	t.Parallel()
	r := newWebhookRig(t, app.Config{})
	w, allowed := r.hooks.Create(r.inbox.URL, allReceipts), r.Config.Webhooks
	r.Config.Webhooks = webhook.Options{}
	r.Restart()
	testkit.Contains(t, r.Log.String(), "none is delivered without --webhook-allow")
	missed := r.Extend(busy...)
	refusesEveryCall(t, r.Addr, w, api.CodeUnsupported, "--webhook-allow")

	r.Config.Webhooks, r.Config.Server.Proxies = allowed, testkit.Must(access.ParseProxies([]string{"127.0.0.1"}))
	r.Stop()
	testkit.Equal(t, "the POSTs meanwhile", []int{r.inbox.Waiting()}, 0)
	r.Restart()
	r.inbox.Expect(r.Want(allReceipts, missed)...)
	refusesEveryCall(t, r.Addr, w, api.CodeMethodNotFound, "through no proxy")
}

func TestDevPostsToLoopbackUnlessItIsExposed(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	inbox, dev := webhooktest.NewInbox(t), testkit.Dev(t)
	w := webhooktest.Server{T: t, Addr: dev.Addr}.Create(inbox.URL, allReceipts.With("progress", 0))
	testkit.Equal(t, "whose try came", []string{inbox.Next().Data.Webhook}, w.ID)
	refusesEveryCall(t, testkit.Dev(t, "--expose").Addr, w, api.CodeUnsupported, "--webhook-allow")
}

// keyedWebhookRig has a key file. A key is a letter sixteen times, and the rig's own is "a".
type keyedWebhookRig struct {
	*webhookRig
	file string
}

func newKeyedWebhookRig(t *testing.T, limits quota.Limits, lines ...string) keyedWebhookRig {
	file := filepath.Join(t.TempDir(), "keys")
	writeKeys(t, file, lines)
	cfg := app.Config{Server: rpc.Options{Keys: testkit.Must(access.LoadKeys(file)), Limits: limits}}
	return keyedWebhookRig{serveWebhooks(t, testkit.NewChain(t, devnet.Config{}), cfg, "/"+strings.Repeat("a", 16)), file}
}

func writeKeys(t *testing.T, file string, lines []string) {
	var text string
	for _, line := range lines {
		text += strings.Repeat(line[:1], 15) + line + "\n"
	}
	testkit.WriteFile(t, file, text)
}

func (r keyedWebhookRig) setKeys(lines ...string) {
	writeKeys(r.t, r.file, lines)
	testkit.OK(r.t, r.ReloadKeys())
}

func (r keyedWebhookRig) as(letter string) webhooktest.Server {
	return webhooktest.Server{T: r.t, Addr: r.Config.Listen + "/" + strings.Repeat(letter, 16)}
}

func TestAWebhookIsItsClientsAlone(t *testing.T) {
	t.Parallel()
	r := newKeyedWebhookRig(t, quota.Limits{}, "a manage", "b name=acme manage", "c name=acme manage", "d name=acme")
	w := r.as("b").Create(r.inbox.URL, allReceipts)
	refusesEveryCall(t, r.as("d").Addr, w, api.CodeMethodNotFound, "manage")
	testkit.Equal(t, "another client's, and its own by another key", []int{len(r.hooks.All()), len(r.as("c").All())}, 0, 1)
	for _, err := range []error{r.call("ethpush_updateWebhook", w.ID, fields{"rotateSecret": true}), r.call("ethpush_deleteWebhook", w.ID)} {
		testkit.Equal(t, "the error", []string{refusal(t, err, api.CodeNotFound).Message}, "webhook not found")
	}
	testkit.AddToList(t, r.as("b").Addr, "deposits")
	refusal(t, r.call("ethpush_createWebhook", webhooktest.Spec(r.inbox.URL, deposits(testkit.Receipts))), api.CodeNotFound)

	r.setKeys("a manage")
	missed := r.expectSilence(r.inbox)
	awaitMetric(t, r.Server, `client_webhooks{client="acme",state="retrying"}`, 1)
	r.setKeys("a manage", "e name=acme manage")
	r.inbox.Expect(r.Want(allReceipts, missed)...)
	r.as("e").AwaitBlock(w, missed)
}

func TestWebhooksAreBoundedForEachClientAndInAll(t *testing.T) {
	t.Parallel()
	r := newKeyedWebhookRig(t, quota.Limits{quota.Webhooks: 3, quota.WebhookEntries: 10}, "a manage client-webhooks=2", "b manage")
	isRefused := func(s webhooktest.Server, q testkit.Query, flag string) {
		t.Helper()
		err := testkit.Call(testkit.Context(t), testkit.HTTP(s.Addr), nil, "ethpush_createWebhook", webhooktest.Spec(r.inbox.URL, q))
		testkit.Contains(t, refusal(t, err, -32005).Message, flag)
	}
	large := paidTo(testkit.Receipts, testkit.Addresses(0, 6)...)
	first := r.hooks.Create(r.inbox.URL, large)
	r.hooks.Create(r.inbox.URL, allReceipts)
	r.Restart()
	isRefused(r.hooks, allReceipts, "client-webhooks")
	isRefused(r.as("b"), large, "--max-webhook-entries")
	r.as("b").Create(r.inbox.URL, allReceipts)
	isRefused(r.as("b"), allReceipts, "--max-webhooks")
	r.hooks.Delete(first)
	r.hooks.Create(r.inbox.URL, large)
}

func TestBadWebhookCalls(t *testing.T) {
	t.Parallel()
	r := newWebhookRig(t, app.Config{})
	w := r.hooks.Create(r.inbox.URL, allReceipts)
	fill := strings.NewReplacer("ID", fmt.Sprintf("%q", w.ID), "URL", fmt.Sprintf("%q", r.inbox.URL), "REQUEST", `["logs",{}]`, "LONG", strings.Repeat("a", 2048),
		"OTHER", fmt.Sprintf("%q", testkit.Read(t, r.Addr, allTransfers).Cursor))
	const invalid = api.CodeInvalidParams
	for _, c := range []struct {
		method, params string
		code           int
		want           string
	}{
		{"create", `[]`, invalid, "url: missing"},
		{"create", `[URL]`, invalid, "an object"},
		{"create", `[URL, REQUEST]`, invalid, "at most 1"},
		{"create", `[{"url": URL}]`, invalid, "request: missing"},
		{"create", `[{"uri": URL}]`, invalid, `"url"`},
		{"create", `[{"url": 1, "request": REQUEST}]`, invalid, "url: want"},
		{"create", `[{"url": "", "request": REQUEST}]`, invalid, "http or https"},
		{"create", `[{"url": "127.0.0.1/hook", "request": REQUEST}]`, invalid, "http or https"},
		{"create", `[{"url": "http:///hook", "request": REQUEST}]`, invalid, "http or https"},
		{"create", `[{"url": "http://127.0.0.1/\r\nX: y", "request": REQUEST}]`, invalid, "http or https"},
		{"create", `[{"url": "http://127.0.0.1:65536", "request": REQUEST}]`, invalid, "port"},
		{"create", `[{"url": "http://127.0.0.1/LONG", "request": REQUEST}]`, invalid, "at most 2048"},
		{"create", `[{"url": URL, "request": "logs"}]`, invalid, "as a list"},
		{"create", `[{"url": URL, "request": []}]`, invalid, "stream"},
		{"create", `[{"url": URL, "request": ["newHeads"]}]`, api.CodeMethodNotFound, "transfers"},
		{"create", `[{"url": URL, "request": ["transfers", {"addresses": []}]}]`, invalid, "addresses"},
		{"create", `[{"url": URL, "request": ["transfers", {"wait": 1}]}]`, invalid, "wait"},
		{"create", `[{"url": URL, "request": ["logs", {"cursor": OTHER}]}]`, invalid, "belongs to the transfers stream"},
		{"create", `[{"url": URL, "request": REQUEST, "secret": "whsec_c2hvcnQ="}]`, invalid, "24 to 64 bytes"},
		{"create", `[{"url": URL, "request": REQUEST, "secret": "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"}]`, invalid, "whsec_"},
		{"update", `[]`, invalid, "id"},
		{"update", `["0x1", {}]`, api.CodeNotFound, "webhook not found"},
		{"update", `[ID, {"pause": true}]`, invalid, `"paused"`},
		{"update", `[ID, {"paused": "yes"}]`, invalid, "paused"},
		{"update", `[ID, {"paused": true, "url": "hook"}]`, invalid, "http or https"},
		{"update", `[ID, {"paused": true, "cursor": "nonsense"}]`, invalid, "cursor"},
		{"update", `[ID, {"cursor": ""}]`, invalid, "cursor"},
		{"update", `[ID, {"cursor": OTHER}]`, invalid, "belongs to the transfers stream"},
		{"update", `[ID, {"fromBlock": -1}]`, invalid, "fromBlock"},
		{"delete", `[7]`, invalid, "id"},
		{"delete", `["nonsense"]`, api.CodeNotFound, "webhook not found"},
	} {
		params := json.RawMessage(fill.Replace(c.params))
		request := testkit.Must(json.Marshal(fields{"jsonrpc": "2.0", "id": 1, "method": "ethpush_" + c.method + "Webhook", "params": params}))
		got := testkit.Must(testkit.HTTP(r.Addr).Send(testkit.Context(t), request)).Error
		if got == nil || got.Code != c.code || !strings.Contains(got.Message, c.want) {
			t.Errorf("%s %s: got %v, want %d %q", c.method, c.params, got, c.code, c.want)
		}
	}
	all := r.hooks.All()
	testkit.Equal(t, "what they left", []any{len(all), all[0].State, all[0].Cursor}, 1, "active", any(w.Cursor))
}
