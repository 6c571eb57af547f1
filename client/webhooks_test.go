package client_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/deliver/webhook"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/testkit/webhooktest"
)

const secret = "whsec_YSBzZWNyZXQgZm9yIHRoZXNlIHRlc3RzIGFsb25l"

var myTransfers = client.TransferFilter{Addresses: []common.Address{me}}

var loopback = webhook.Options{Allow: webhook.Allowed{Ranges: webhook.Loopback}}

func newWebhookRig(t *testing.T) *inprocess.Rig {
	chain := testkit.NewChain(t, devnet.Config{})
	chain.Add()
	return inprocess.Serve(t, chain, app.Config{Webhooks: loopback})
}

// next verifies the next message, and acknowledges it.
func next[T client.WebhookItem](t *testing.T, in *webhooktest.Inbox, hook *api.Webhook) *api.WebhookMessage[T] {
	t.Helper()
	try := in.Next().Accept()
	m := testkit.Must(client.ReceiveWebhook[T](post{try.Header, try.Raw}.request(), hook.Secret))
	testkit.Equal(t, "the envelope", []any{m.ID, m.Webhook, m.Type, m.Cursor, m.Time}, []any{try.ID(), hook.ID, try.Type, try.Data.Cursor, try.Timestamp}...)
	return m
}

// expect verifies messages until they have as many items as want, which they must equal.
func expect[T client.WebhookItem](t *testing.T, r *webhooktest.Inbox, hook *api.Webhook, want ...testkit.Item) {
	t.Helper()
	var got []testkit.Item
	for len(got) < len(want) {
		m := next[T](t, r, hook)
		if len(m.Markers) > 0 {
			t.Errorf("markers came unasked: %v", m.Markers)
		}
		for _, item := range m.Items {
			got = append(got, testkit.Must(testkit.ParseItem(testkit.Must(json.Marshal(item)))))
		}
	}
	testkit.Same(t, got, want)
}

func TestAWebhookIsManaged(t *testing.T) {
	eachScheme(t, func(t *testing.T, scheme string) {
		r, first, second, ctx := newWebhookRig(t), webhooktest.NewInbox(t), webhooktest.NewInbox(t), testkit.Context(t)
		c, query := newClient(scheme+r.Addr), testkit.Query{Stream: testkit.Transfers, Addresses: []testkit.Entry{{From: me}, {To: me}}}
		hook := testkit.Must(c.CreateWebhook(ctx, first.URL, myTransfers, client.WebhookOptions{}))
		fork := r.Head()
		paid := r.Want(query, r.Extend(testkit.Pay(0, me, 1)))
		expect[api.Transfer](t, first, hook, paid...)
		branch := r.Branch(fork, 2)
		r.Follow(branch[1])
		expect[api.Transfer](t, first, hook, testkit.Removals(paid)...)

		paused := testkit.Must(c.UpdateWebhook(ctx, hook.ID, client.WebhookChange{Paused: new(true)}))
		listed := testkit.Must(c.GetWebhooks(ctx))
		testkit.Equal(t, "the states", []api.WebhookState{hook.State, paused.State, listed[0].State}, api.WebhookActive, api.WebhookPaused, api.WebhookPaused)

		block := r.Extend(testkit.Pay(0, me, 2))
		for _, change := range []client.WebhookChange{
			{URL: second.URL, Paused: new(false), Cursor: hook.Cursor, RotateSecret: true},
			{FromBlock: new(block.NumberU64()), RotateSecret: true},
		} {
			expect[api.Transfer](t, second, testkit.Must(c.UpdateWebhook(ctx, hook.ID, change)), r.Want(query, block)...)
		}

		testkit.OK(t, c.DeleteWebhook(ctx, hook.ID))
		testkit.Contains(t, fmt.Sprint(c.DeleteWebhook(ctx, hook.ID)), api.WebhookNotFound)
	})
}

func TestEachStreamIsPosted(t *testing.T) {
	t.Parallel()
	r := newWebhookRig(t)
	start, traffic := r.Head(), testkit.NewTraffic(r.Chain, 17)
	traffic.Extend(10)
	blocks := r.Path(start, r.Sync())
	create := func(filter client.Filter) (*webhooktest.Inbox, *api.Webhook) {
		to := webhooktest.NewInbox(t)
		return to, testkit.Must(newClient("ws://"+r.Addr).CreateWebhook(testkit.Context(t), to.URL, filter, client.WebhookOptions{FromBlock: new(start.NumberU64() + 1)}))
	}
	to, hook := create(client.ReceiptFilter{All: true})
	expect[api.Receipt](t, to, hook, r.Want(testkit.Query{Stream: testkit.Receipts}, blocks...)...)
	to, hook = create(client.AccountFilter{AllAccounts: true, Nonce: true, Balance: true, Code: true, Storage: true})
	expect[api.AccountUpdate](t, to, hook, r.Want(testkit.Query{Stream: testkit.Updates}, blocks...)...)
	to, hook = create(client.LogFilter{All: true})
	expect[api.Log](t, to, hook, r.Want(testkit.Query{Stream: testkit.Logs}, blocks...)...)
}

func TestAWebhooksMarkersKeepTheirPlace(t *testing.T) {
	t.Parallel()
	r, to := newWebhookRig(t), webhooktest.NewInbox(t)
	start, paid, quiet := r.Head(), r.Extend(testkit.Pay(0, me, 1), testkit.Pay(0, me, 2)), r.Extend()
	opts := client.WebhookOptions{FromTime: time.Unix(int64(paid.Time()), 0), IncludeTimestamp: true, ProgressInterval: client.EveryBlock}
	hook := testkit.Must(newClient("ws://"+r.Addr).CreateWebhook(testkit.Context(t), to.URL, myFilter, opts))
	var times []uint64
	var hashes []common.Hash
	var places []int
	for len(hashes) < 3 {
		m := next[api.Receipt](t, to, hook)
		for _, marker := range m.Markers {
			hashes, places = append(hashes, marker.Progress.BlockHash), append(places, len(times)+marker.After)
		}
		for _, receipt := range m.Items {
			times = append(times, receipt.BlockTime)
		}
	}
	testkit.Equal(t, "the markers' blocks", hashes, start.Hash(), paid.Hash(), quiet.Hash())
	testkit.Equal(t, "the receipts before each", places, 0, 2, 2)
	testkit.Equal(t, "their times", times, paid.Time(), paid.Time())
}

func TestAFailedWebhookSaysWhereToGoOn(t *testing.T) {
	t.Parallel()
	rules := devnet.MainnetRules()
	rules.OsakaTime = nil // so the server can't replay a block that uses CLZ
	r := inprocess.Serve(t, testkit.NewChain(t, devnet.Config{}), app.Config{Genesis: rules, Webhooks: loopback})
	c, to, ctx := newClient("ws://"+r.Addr), webhooktest.NewInbox(t), testkit.Context(t)
	r.Extend()
	hook := testkit.Must(c.CreateWebhook(ctx, to.URL, client.AccountFilter{AllAccounts: true, Storage: true}, client.WebhookOptions{FromBlock: new(uint64(2))}))
	r.Add(testkit.Tx{Data: program.New().Push(1).Op(vm.CLZ).Bytes()})

	m := next[api.AccountUpdate](t, to, hook)
	testkit.Equal(t, "the message", []any{m.Type, len(m.Items), m.Error.Code, m.Error.Details().To}, []any{"error", 0, api.CodeGap, "0x2"}...)
	failed, moved := testkit.Must(c.GetWebhooks(ctx))[0], testkit.Must(c.UpdateWebhook(ctx, hook.ID, client.WebhookChange{Cursor: m.Error.Details().Cursor}))
	testkit.Equal(t, "the states", []api.WebhookState{failed.State, moved.State}, api.WebhookFailed, api.WebhookActive)
}

func TestWhatIsUnsafeToRepeatIsSentOnce(t *testing.T) {
	eachScheme(t, func(t *testing.T, scheme string) {
		r, to, ctx := newWebhookRig(t), webhooktest.NewInbox(t), testkit.Context(t)
		proxy := nodes.NewProxy(t, "http://"+r.Addr)
		c := newClient(scheme+testkit.FreeAddr(t), map[string]string{"ws://": proxy.WSURL(), "http://": proxy.HTTPURL()}[scheme], "http://"+r.Addr)
		hook := testkit.Must(c.CreateWebhook(ctx, to.URL, myTransfers, client.WebhookOptions{Secret: secret}))
		testkit.Equal(t, "the secret", []string{hook.Secret}, secret)

		for _, sent := range []int{api.CodeInternal, api.CodeLimit} {
			proxy.SetFault(func(x *nodes.Exchange) { x.Calls[0].Fail(sent, "no") })
			check := func(_ *api.Webhook, err error) {
				t.Helper()
				if code(err) != sent || errors.Is(err, client.ErrOutcomeUnknown) != (sent == api.CodeInternal) {
					t.Errorf("after %d: got %v", sent, err)
				}
			}
			check(c.CreateWebhook(ctx, to.URL, myTransfers, client.WebhookOptions{}))
			check(c.CreateRawWebhook(ctx, to.URL, hook.Request, ""))
			for _, change := range []client.WebhookChange{{RotateSecret: true}, {Cursor: hook.Cursor}, {FromBlock: new(uint64(1))}} {
				check(c.UpdateWebhook(ctx, hook.ID, change))
			}
			if _, err := c.UpdateWebhook(ctx, hook.ID, client.WebhookChange{Paused: new(true)}); (err == nil) != (sent == api.CodeInternal) {
				t.Errorf("pausing after %d: got %v", sent, err)
			}
		}
	})
}
