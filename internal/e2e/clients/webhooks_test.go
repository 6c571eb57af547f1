package clients

import (
	"bytes"
	"encoding/json"
	"net/http"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/rlp"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/store"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/webhooktest"
)

const allowLoopback = "--webhook-allow=127.0.0.1"

func TestTypeScriptWebhooks(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	start(t, app(t), "node", "webhooks.js", testkit.Dev(t).Addr, testkit.FreeAddr(t), contracts.Token.Creation.String()).finish()
}

func TestStandardWebhooksVerifiesThroughARotation(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	needNode(t)
	dir, to := t.TempDir(), webhooktest.NewInbox(t)
	chain, server := serve(t, allowLoopback, "--data-dir", dir)
	call := func(method string, params ...any) api.Webhook {
		return testkit.Result[api.Webhook](t, server.Addr, method, params...)
	}
	request := []any{"transfers", map[string]any{"addresses": []any{me}}}
	hook := call("ethpush_createWebhook", map[string]any{"url": to.URL, "request": request})

	type post struct {
		Headers http.Header `json:"headers"`
		Body    string      `json:"body"`
	}
	var posts []post
	pay := func() {
		hash := chain.Add(testkit.Pay(0, me, 1)).Hash().Hex()
		try := to.Next().Accept()
		for !bytes.Contains(try.Raw, []byte(hash)) { // a restart may repeat the last message
			try = to.Next().Accept()
		}
		posts = append(posts, post{try.Header, string(try.Raw)})
	}
	pay()
	from := time.Now()
	rotated := call("ethpush_updateWebhook", hook.ID, map[string]any{"rotateSecret": true})
	until := time.Now()
	pay()
	server.Kill()
	passADay(t, dir, hook.ID, from, until)
	server.Start()
	pay()
	posts = append(posts, post{posts[1].Headers, posts[1].Body + " "})

	secrets := map[string]string{"old": hook.Secret, "new": rotated.Secret, "wrong": "whsec_YSBzZWNyZXQgdGhhdCBubyB3ZWJob29rIGhhcw=="}
	verifier := start(t, "testdata", "node", "verify.js", string(testkit.Must(json.Marshal(map[string]any{"posts": posts, "secrets": secrets}))))
	verifier.finish()
	testkit.Equal(t, "the secrets that verify before, during, after, and with a changed body", verifier.lines(), "old", "new old", "new", "")
}

// passADay stands in for the clock, in the data of a server that has stopped. It finds the time at which a webhook's
// old secret expires, which must be 24 hours after its rotation between from and until, and makes that a day earlier.
func passADay(t *testing.T, dir, id string, from, until time.Time) {
	data := testkit.Must(store.Open(t.Context(), dir, journal.Options{}))
	defer func() { testkit.OK(t, data.Close()) }()
	record := testkit.Must(data.Registry.Webhooks().Get(id))
	for second := from.Unix(); second <= until.Unix(); second++ {
		expiry, earlier := testkit.Must(rlp.EncodeToBytes(uint64(second+24*60*60))), testkit.Must(rlp.EncodeToBytes(uint64(second)))
		if bytes.Contains(record.Value, expiry) {
			record.Version, record.Value = record.Version+1, bytes.Replace(record.Value, expiry, earlier, 1)
			testkit.OK(t, data.Registry.Webhooks().Put(t.Context(), record))
			return
		}
	}
	t.Fatal("no secret expires 24 hours after the rotation")
}

func TestGoWebhookExample(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	server, binary := testkit.Dev(t), filepath.Join(t.TempDir(), "webhook")
	testkit.Run(t, testkit.RepoPath("examples/webhook"), "go", "build", "-o", binary)
	p := start(t, "", binary, "ws://"+server.Addr, me.Hex())
	p.await("watching")
	tx := payAndReorg(t, server.Addr, p, "transaction of 1 in %s, removed: false")
	p.await("transaction of 1 in " + tx + ", removed: true")
	testkit.OK(t, p.Process.Signal(syscall.SIGINT))
	p.finish()
	testkit.Contains(t, string(testkit.Result[json.RawMessage](t, server.Addr, "ethpush_getWebhooks")), "[]")
}
