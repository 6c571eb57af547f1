package e2e

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/webhooktest"
)

func TestAWebhookGetsWhatASubscriptionGets(t *testing.T) {
	t.Parallel()
	r := newWebhookRig(t, app.Config{})
	r.Extend(busy...)
	type pair struct {
		q     testkit.Query
		feed  *testkit.Feed
		inbox *webhooktest.Inbox
	}
	var pairs []pair
	for _, stream := range []testkit.Stream{testkit.Receipts, testkit.Updates, testkit.Transfers, testkit.Logs} {
		plain := testkit.Query{Stream: stream}.With("includeCursor", true)
		history := testkit.Query{Stream: stream, Timestamps: true}.With("fromBlock", 1).With("progress", 0)
		for _, q := range []testkit.Query{plain, history} {
			p := pair{q, testkit.WebSocket.Open(t, r.Addr, q), webhooktest.NewInbox(t)}
			r.hooks.Create(p.inbox.URL, q)
			if pairs = append(pairs, p); q.Timestamps {
				p.inbox.Expect(p.feed.Until(t, r.Head())...)
			}
		}
	}
	fork := r.Head()
	var abandoned []testkit.Block
	for _, txs := range [][]testkit.Tx{busy, busy[1:]} { // the second block replaces the first
		block := r.Follow(r.On(fork, txs...))
		for _, p := range pairs {
			want := testkit.Removals(r.Want(p.q, abandoned...))
			if p.q.Timestamps && abandoned != nil {
				want = append(want, testkit.End(fork))
			}
			if want = append(want, r.Want(p.q, block)...); p.q.Timestamps {
				want = append(want, testkit.End(block))
			}
			testkit.Equal(t, "the cursors", cursors(p.inbox.Expect(want...)), cursors(p.feed.Expect(t, want...))...)
		}
		abandoned = []testkit.Block{block}
	}
}

func TestAMessageAndItsWebhookAreDescribed(t *testing.T) {
	t.Parallel()
	r, began := newWebhookRig(t, app.Config{}), time.Now().Truncate(time.Second)
	spec := webhooktest.Spec(r.inbox.URL+"/hook?a=b", allTransfers)
	const secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
	spec["secret"] = secret
	w := testkit.Result[webhooktest.Webhook](t, r.Addr, "ethpush_createWebhook", spec)
	testkit.Equal(t, "the webhook", []string{w.URL, string(w.Request), w.State, w.Secret},
		r.inbox.URL+"/hook?a=b", `["transfers",{"includeRemoved":true}]`, "active", secret)

	block := r.Extend(busy...)
	try := r.inbox.Next()
	testkit.Equal(t, "the message", []any{try.Method, try.RequestURI, try.Header.Get("Content-Type"), try.Type, try.Data.Webhook, try.SignedWith(secret)},
		"POST", "/hook?a=b", "application/json", "transfers", any(w.ID), true)
	if testkit.Same(t, try.Items(), r.Want(allTransfers, block)); try.Timestamp.Before(began) || try.Timestamp.After(time.Now()) {
		t.Errorf("its timestamp is %s", try.Timestamp)
	}
	testkit.Equal(t, "the cursor before the 2xx", []string{r.hooks.All()[0].Cursor}, w.Cursor)
	try.Answer(http.StatusNoContent)
	r.hooks.AwaitBlock(w, block)
	awaitMetric(t, r.Server, `webhook_tries_total{result="success"}`, 1)

	quiet := r.Extend()
	now := r.hooks.AwaitBlock(w, quiet)
	listed := string(testkit.Result[json.RawMessage](t, r.Addr, "ethpush_getWebhooks"))
	if testkit.Contains(t, listed, `"lastError":null`, `"nextAttempt":null`); strings.Contains(listed, "secret") {
		t.Errorf("the secret is shown again: %s", listed)
	}
	testkit.Equal(t, "the cursor after a change", []string{r.hooks.Update(w, fields{"paused": true}).Cursor}, now.Cursor)
	next := r.Extend(busy...)
	for _, cursor := range []string{try.Data.Cursor, now.Cursor} {
		testkit.Same(t, testkit.Read(t, r.Addr, allTransfers.With("cursor", cursor)).Items, r.Want(allTransfers, next))
	}
}

func TestAWebhookFollowsItsListAndKeepsIt(t *testing.T) {
	t.Parallel()
	r, who := newWebhookRig(t, app.Config{}), testkit.Addresses(0, 2)
	q := deposits(testkit.Transfers).With("progress", nil)
	testkit.Contains(t, refusal(t, r.call("ethpush_createWebhook", webhooktest.Spec(r.inbox.URL, q)), api.CodeNotFound).Message, "list not found")
	testkit.AddToList(t, r.Addr, "deposits")
	w := r.hooks.Create(r.inbox.URL, q)
	payBoth := []testkit.Tx{testkit.Pay(byAlice, who[0], 1), testkit.Pay(byAlice, who[1], 2)}

	testkit.AddToList(t, r.Addr, "deposits", who[0])
	first := r.Extend(payBoth...)
	sent := r.inbox.Expect(r.Want(paidTo(testkit.Transfers, who[0]), first)...)
	r.hooks.AwaitBlock(w, first)
	r.Restart()
	testkit.RemoveFromList(t, r.Addr, "deposits", who[0])
	r.Follow(r.On(r.Block(first.ParentHash())))
	r.inbox.Expect(testkit.Removals(sent)...)
	testkit.AddToList(t, r.Addr, "deposits", who[1])
	r.inbox.Expect(r.Want(paidTo(testkit.Transfers, who[1]), r.Extend(payBoth...))...)

	r.hooks.Update(w, fields{"paused": true})
	testkit.Contains(t, refusal(t, r.call("ethpush_deleteList", "deposits"), api.CodeInvalidParams).Message, w.ID)
	r.hooks.Delete(w)
	testkit.OK(t, r.call("ethpush_deleteList", "deposits"))
}

func TestAMessageHasAThousandItemsAndOneMiBOrOneItem(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	r := newWebhookRig(t, app.Config{AccountSource: "off"})
	logging := func(count, size int) testkit.Tx {
		code := program.New()
		for range count {
			code.Push(size).Push(0).Op(vm.LOG0)
		}
		return testkit.Tx{From: byAlice, Data: code.Bytes(), Gas: 9e6}
	}
	q := testkit.Query{Stream: testkit.Logs}.With("fromBlock", 1)
	block := r.Extend(logging(1100, 0), logging(1, 520<<10), logging(5, 150<<10)) // hex doubles them
	r.hooks.Create(r.inbox.URL, q)

	var got []testkit.Item
	for _, want := range []int{1000, 100, 1, 3, 2} {
		try := r.inbox.Next().Accept()
		if items := try.Items(); len(items) != want || len(try.Raw) > 1<<20 && want > 1 {
			t.Fatalf("a message has %d items in %d bytes; want %d", len(items), len(try.Raw), want)
		}
		got = append(got, try.Items()...)
	}
	testkit.Same(t, got, r.Want(q, block))
}

func TestAMessageIsRepeatedAloneAndUnchangedUntilItIsTaken(t *testing.T) {
	t.Parallel()
	r := newWebhookRig(t, app.Config{})
	w, fork := r.hooks.Create(r.inbox.URL, allReceipts), r.Head()
	abandoned := r.Extend(busy[0])
	first := r.inbox.Next()
	testkit.Same(t, first.Items(), r.Want(allReceipts, abandoned))
	replacement := r.Follow(r.On(fork, busy[1]))
	next := r.expectSilence(r.inbox)

	first.Answer(http.StatusInternalServerError)
	r.inbox.Next().Repeats(first)
	r.Restart() // while it is in flight
	again := r.inbox.Next().Repeats(first).Accept()
	if !again.SignedWith(w.Secret) {
		t.Error("after a restart it is not signed with its secret")
	}
	r.inbox.Expect(slices.Concat(testkit.Removals(first.Items()), r.Want(allReceipts, replacement, next))...)

	r.hooks.AwaitBlock(w, next)
	r.Restart()
	r.inbox.Expect(r.Want(allReceipts, r.Extend(busy[0]))...)
}

func TestPausingMovingAndDeletingAWebhook(t *testing.T) {
	t.Parallel()
	r := newWebhookRig(t, app.Config{})
	w := r.hooks.Create(r.inbox.URL, allReceipts)
	testkit.Equal(t, "the state", []string{r.hooks.Update(w, fields{"paused": true}).State}, "paused")
	first := r.expectSilence(r.inbox)
	r.Restart()
	r.hooks.Update(w, fields{"fromBlock": 1})
	second := r.expectSilence(r.inbox)
	r.hooks.Update(w, fields{"paused": false})
	sent := r.inbox.Next().Accept()
	testkit.Same(t, sent.Items(), r.Want(allReceipts, first, second))
	r.hooks.AwaitBlock(w, second)

	r.hooks.Update(w, fields{"cursor": w.Cursor})
	replay := r.inbox.Next().Defer()
	if testkit.Same(t, replay.Items(), sent.Items()); replay.ID() == sent.ID() {
		t.Error("a replay has an ID that the receiver has taken")
	}
	r.hooks.AwaitState(w, "retrying")
	r.hooks.Update(w, fields{"fromBlock": 2}) // drops the message that waits
	inFlight := r.inbox.Next()
	testkit.Same(t, inFlight.Items(), r.Want(allReceipts, second))
	r.hooks.Update(w, fields{"fromBlock": 1})
	inFlight.Accept() // which must not undo the move
	r.inbox.Expect(sent.Items()...)

	r.Extend(busy...)
	unanswered := r.inbox.Next()
	r.hooks.Delete(w)
	unanswered.AwaitHangUp()
	awaitMetric(t, r.Server, `webhook_tries_total{result="failure"}`, 1) // so that try was not left to time out
	r.Restart()
	r.expectSilence(r.inbox)
	testkit.Equal(t, "the webhooks left", []int{len(r.hooks.All())}, 0)
}

func TestANewURLGetsTheMessageThatWaits(t *testing.T) {
	t.Parallel()
	r := newWebhookRig(t, app.Config{})
	w, second, third := r.hooks.Create(r.inbox.URL, allReceipts), webhooktest.NewInbox(t), webhooktest.NewInbox(t)
	block := r.Extend(busy...)
	deferred := r.inbox.Next().Defer()
	r.hooks.AwaitState(w, "retrying")
	r.hooks.Update(w, fields{"url": second.URL})
	unanswered := second.Next().Repeats(deferred)
	r.hooks.Update(w, fields{"url": third.URL})
	third.Next().Repeats(deferred).Accept()
	unanswered.AwaitHangUp()
	awaitMetric(t, r.Server, `webhook_tries_total{result="failure"}`, 1) // so that try was not left to time out
	r.hooks.AwaitBlock(w, block)
	testkit.Equal(t, "what the old URLs got besides", []int{r.inbox.Waiting(), second.Waiting()}, 0, 0)
}

func TestAfterARotationBothSecretsSign(t *testing.T) {
	t.Parallel()
	r := newWebhookRig(t, app.Config{})
	w := r.hooks.Create(r.inbox.URL, allReceipts)
	r.Extend(busy...)
	before := r.inbox.Next()
	rotated := r.hooks.Update(w, fields{"rotateSecret": true})
	r.Restart()
	after := r.inbox.Next().Repeats(before)
	testkit.Equal(t, "the old and the new secret, before and after",
		[]bool{before.SignedWith(w.Secret), before.SignedWith(rotated.Secret), after.SignedWith(w.Secret), after.SignedWith(rotated.Secret)}, true, false, true, true)
	testkit.Equal(t, "the secret after another change", []string{r.hooks.Update(w, fields{"rotateSecret": false}).Secret}, "")
}

func TestAWalkThatCannotGoOnSendsItsErrorAndWaitsToBeMoved(t *testing.T) {
	t.Parallel()
	rules := devnet.MainnetRules()
	rules.OsakaTime = nil // a fork short, so a block that uses CLZ lacks its system calls
	r := newWebhookRig(t, app.Config{Genesis: rules})
	before := r.Extend(busy...)
	awaitAccountHead(t, r.Addr, r.Add(testkit.Tx{From: byCarol, Data: program.New().Push(1).Op(vm.CLZ).Bytes()}))
	w := r.hooks.Create(r.inbox.URL, allUpdates.With("fromBlock", 1))
	r.inbox.Expect(r.Want(allUpdates, before)...)

	end := r.inbox.Next().Answer(http.StatusBadGateway)
	cause := refusal(t, end.Data.Error, api.CodeGap, "from", "0x2", "to", "0x2")
	testkit.Equal(t, "the message", []any{end.Type, end.Data.Webhook, end.SignedWith(w.Secret)}, "error", any(w.ID), true)
	testkit.Contains(t, string(end.Raw), `"items":[]`)
	r.inbox.Next().Repeats(end).Accept()
	failed := r.hooks.Await(w, "done with its last message", func(w webhooktest.Webhook) bool { return w.State == "failed" && w.NextAttempt.IsZero() })
	testkit.Contains(t, failed.LastError, cause.Message)
	testkit.Equal(t, "the cursor", []string{failed.Cursor}, end.Data.Cursor)
	awaitMetric(t, r.Server, `client_webhooks{client="(loopback)",state="failed"}`, 1)

	r.Restart()
	testkit.Equal(t, "the state once resumed", []string{r.hooks.Update(w, fields{"paused": false}).State}, "failed")
	after := r.expectSilence(r.inbox)
	refusal(t, r.call("ethpush_updateWebhook", w.ID, fields{"fromBlock": 2}), api.CodeGap)
	moved := r.hooks.Update(w, fields{"cursor": cause.Detail("cursor")})
	testkit.Equal(t, "once moved", []string{moved.State, moved.LastError}, "active", "")
	r.inbox.Expect(r.Want(allUpdates, after)...)
}

func TestAQuietWebhookKeepsUpWithPruningAndAPausedOneDoesNot(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	r, q := newWebhookRig(t, app.Config{Retain: time.Second, AccountSource: "off"}), paidTo(testkit.Receipts, stranger)
	quiet, lateInbox := r.hooks.Create(r.inbox.URL, q), webhooktest.NewInbox(t)
	late := r.hooks.Update(r.hooks.Create(lateInbox.URL, q), fields{"paused": true})
	grow := func() { // by less than is retained
		r.Grow(64)
		r.hooks.AwaitBlock(quiet, r.Sync())
	}
	grow()
	testkit.AwaitText(t, func() string {
		_, metrics := testkit.Get(t, r.Config.Admin, "/metrics")
		return metrics
	}, `webhook_retain_used_ratio{client="(loopback)"} 0.25`+"\n")
	for *testkit.GetStatus(t, r.Addr).Oldest < 2 {
		grow()
	}
	r.Restart()
	r.inbox.Expect(r.Want(q, r.Extend(testkit.Pay(byAlice, stranger, 1)))...)

	r.hooks.Update(late, fields{"paused": false})
	refusal(t, lateInbox.Next().Accept().Data.Error, 4444)
	r.hooks.AwaitState(late, "failed")
}
