package e2e

import (
	"log/slog"
	"net/netip"
	"testing"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/webhooktest"
)

type fields = webhooktest.Fields

// webhookRig has a server that may post to 127.0.0.1 alone, and an inbox there.
type webhookRig struct {
	*inprocess.Rig
	t     *testing.T
	hooks webhooktest.Server
	inbox *webhooktest.Inbox
}

func newWebhookRig(t *testing.T, cfg app.Config) *webhookRig {
	return serveWebhooks(t, testkit.NewChain(t, devnet.Config{}), cfg, "")
}

// serveWebhooks starts a server that logs all it can. The rig's calls have path, which may be an API key.
func serveWebhooks(t *testing.T, chain *testkit.Chain, cfg app.Config, path string) *webhookRig {
	cfg.Webhooks.Allow.Ranges, cfg.Admin = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}, testkit.FreeAddr(t)
	if len(cfg.Upstream.URLs) == 0 {
		cfg.Upstream.URLs = []string{chain.WSURL()}
	}
	r := &webhookRig{Rig: &inprocess.Rig{Chain: chain, Server: inprocess.Start(t, cfg)}, t: t, inbox: webhooktest.NewInbox(t)}
	r.Addr += path
	r.hooks = webhooktest.Server{T: t, Addr: r.Addr}
	r.Sync()
	return r
}

func (r *webhookRig) logEverything() {
	r.Config.Log = slog.New(slog.NewTextHandler(&r.Log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	r.Restart()
}

func (r *webhookRig) call(method string, params ...any) error {
	return testkit.Call(testkit.Context(r.t), testkit.HTTP(r.Addr), nil, method, params...)
}

// expectSilence makes a block of busy, and fails if any of the inboxes gets a POST while a new webhook is sent it. It returns the block.
func (r *webhookRig) expectSilence(inboxes ...*webhooktest.Inbox) testkit.Block {
	r.t.Helper()
	witness := webhooktest.NewInbox(r.t)
	w, block := r.hooks.Create(witness.URL, allReceipts), r.Extend(busy...)
	witness.Expect(r.Want(allReceipts, block)...)
	r.hooks.AwaitBlock(w, block)
	r.hooks.Delete(w)
	for _, inbox := range inboxes {
		if inbox.Waiting() > 0 {
			r.t.Fatalf("a POST came that should not have: %.300s", inbox.Next().Raw)
		}
	}
	return block
}
