package cluster_test

import (
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/natstest"
	"github.com/ethpush/ethpush/internal/testkit/webhooktest"
)

func (r *rig) webhooksAt(s *server) webhooktest.Server {
	return webhooktest.Server{T: r.t, Addr: s.Addr}
}

// pay makes a block with one receipt, and returns that.
func (r *rig) pay() []testkit.Item {
	r.head = r.Add(testkit.Pay(0, testkit.Addr(1), 1))
	return r.Want(receipts, r.head)
}

// past returns the first try that is no repeat of one that was taken, which a busy machine's own takeovers may bring.
func past(inbox *webhooktest.Inbox, taken *webhooktest.Try) *webhooktest.Try {
	for {
		try := inbox.Next()
		if try.ID() != taken.ID() {
			return try
		}
		try.Repeats(taken).Accept()
	}
}

func TestAnyServerTakesAWebhooksCallsAndATakeoverRepeatsOnlyTheMessageInFlight(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	r, inbox := newRig(t, 15), webhooktest.NewInbox(t)
	r.three("--nats", natstest.Start(t, "-js").URL, "--webhook-allow", "127.0.0.1")
	leader := r.leader(r.servers...)
	rest := r.without(leader)
	one, other := r.webhooksAt(rest[0]), r.webhooksAt(rest[1])
	for _, s := range r.servers {
		testkit.AwaitHead(t, s.Addr, r.head)
	}
	w := one.Create(inbox.URL, receipts)
	rotated := other.Update(w, webhooktest.Fields{"rotateSecret": true})
	want := r.pay()
	taken := inbox.Next().Accept()
	if testkit.Same(t, taken.Items(), want); !taken.SignedWith(rotated.Secret) {
		t.Error("the leader doesn't sign with the secret that another server made")
	}
	r.head = r.Add() // only the leader knows that the webhook has passed it
	one.AwaitBlock(w, r.head)
	for _, s := range r.servers {
		_, metrics := s.get(t, s.admin, "/metrics")
		if posted := strings.Contains(metrics, "ethpush_webhook_tries_total{"); posted && !strings.Contains(s.Output(), `msg="leading the cluster"`) {
			t.Errorf("%s has posted, and never led", s.Addr)
		}
	}

	fork := r.head
	abandoned := r.pay()
	inFlight := past(inbox, taken)
	testkit.Same(t, inFlight.Items(), abandoned)
	leader.Kill()
	r.head = r.Move(r.Branch(fork, 2)[1])
	inbox.Next().Repeats(inFlight).Accept()
	removal := past(inbox, inFlight).Accept()
	testkit.Same(t, removal.Items(), testkit.Removals(abandoned))
	other.AwaitBlock(w, r.head)

	other.Delete(w)
	leader.Start() // with the message still in its registry
	r.use(leader)
	testkit.Equal(t, "the webhooks left", []int{len(one.All()), len(r.webhooksAt(leader).All())}, 0, 0)
}

func TestWebhooksOutliveAllThatNATSHas(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	r, broker, inbox := newRig(t, 16), natstest.Start(t, "-js"), webhooktest.NewInbox(t)
	flags, wipe := []string{"--nats", broker.URL, "--webhook-allow", "127.0.0.1"}, broker.Backup()
	first := r.serve(r.WSURL(), flags...)
	r.use(first)
	testkit.AwaitHead(t, first.Addr, r.head)
	testkit.AddToList(t, first.Addr, "payees", testkit.Addr(1))
	byList := testkit.Query{Stream: testkit.Receipts, Addresses: []testkit.Entry{{To: testkit.Addr(1)}}, Lists: map[common.Address]string{testkit.Addr(1): "payees"}}
	w := r.webhooksAt(first).Create(inbox.URL, byList)
	r.pay()
	inbox.Next().Accept()
	r.webhooksAt(first).AwaitBlock(w, r.head)
	r.pay()
	waiting := inbox.Next().Defer()
	r.webhooksAt(first).AwaitState(w, "retrying")

	broker.Kill()
	if err := testkit.Call(testkit.Context(t), testkit.HTTP(first.Addr), nil, "ethpush_deleteWebhook", w.ID); testkit.Code(err) != api.CodeInternal {
		t.Fatalf("a call without NATS gave %v", err)
	}
	missed := r.pay()
	wipe()
	fresh := r.serve(r.WSURL(), flags...)
	r.use(first, fresh)
	hooks := r.webhooksAt(fresh)
	hooks.AwaitState(w, "retrying")
	first.Kill()
	hooks.Update(w, webhooktest.Fields{"paused": false})
	if !inbox.Next().Repeats(waiting).Accept().SignedWith(w.Secret) {
		t.Error("it has lost its secret")
	}
	testkit.Same(t, past(inbox, waiting).Accept().Items(), missed)
}
