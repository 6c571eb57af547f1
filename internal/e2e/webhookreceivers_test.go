package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/retry"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/rpc"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/webhooktest"
)

func TestAReceiverSaysWhenToTryAgainOrToStop(t *testing.T) {
	t.Parallel()
	r := newWebhookRig(t, app.Config{})
	w, block := r.hooks.Create(r.inbox.URL, allReceipts), r.Extend(busy...)
	first := r.inbox.Next()
	try := first
	for header, want := range map[string]time.Duration{
		"600": 10 * time.Minute, "99999999999999999999": time.Hour,
		time.Now().Add(48 * time.Hour).UTC().Format(http.TimeFormat): time.Hour,
	} {
		asked := time.Now().Truncate(time.Second)
		try.Answer(http.StatusTooManyRequests, "Retry-After", header)
		now := r.hooks.AwaitState(w, "retrying")
		if testkit.Contains(t, now.LastError, "HTTP 429"); now.NextAttempt.Before(asked.Add(want)) || now.NextAttempt.After(time.Now().Add(want)) {
			t.Errorf("after Retry-After: %s, the next attempt is in %s; want %s", header, time.Until(now.NextAttempt), want)
		}
		r.hooks.Update(w, fields{"paused": false})
		try = r.inbox.Next().Repeats(first)
	}
	try.Defer()
	awaitMetric(t, r.Server, `client_webhooks{client="(loopback)",state="retrying"}`, 1)
	awaitMetric(t, r.Server, `webhook_tries_total{result="failure"}`, 4)
	r.Restart()
	second := r.expectSilence(r.inbox)

	r.hooks.Update(w, fields{"paused": false})
	r.inbox.Next().Repeats(first).Answer(http.StatusGone)
	gone := r.hooks.AwaitState(w, "paused")
	if testkit.Contains(t, gone.LastError, "HTTP 410"); !gone.NextAttempt.IsZero() {
		t.Errorf("it plans a try at %s", gone.NextAttempt)
	}
	r.hooks.Update(w, fields{"paused": false})
	r.inbox.Expect(r.Want(allReceipts, block, second)...)
	testkit.Equal(t, "the last error", []string{r.hooks.AwaitBlock(w, second).LastError}, "")
}

func TestFailuresAreNamedWithoutSecretsOrWhatTheReceiverSaid(t *testing.T) {
	t.Parallel()
	const user, password, token, said = "us3rname", "pa55/word", "t0ken", "rec3iver-said"
	r := newWebhookRig(t, app.Config{})
	r.logEverything()
	withCredentials := func(url string) string {
		return strings.Replace(url, "://", "://"+user+":pa55%2Fword@", 1) + "/" + token + "?key=" + token
	}
	answering := func(raw string) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			_, _ = io.Copy(io.Discard, req.Body)
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(conn, raw)
				conn.Close()
			}
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	unknownAuthority := httptest.NewUnstartedServer(nil)
	unknownAuthority.Config.ErrorLog = log.New(io.Discard, "", 0)
	unknownAuthority.StartTLS()
	defer unknownAuthority.Close()
	causes := map[string]string{
		answering("HTTP/1.1 500 " + said + "\r\n\r\n" + said):                        "HTTP 500",
		answering("HTTP/1.1 302 Found\r\nLocation: /" + said + "\r\n\r\n"):           "redirects are not followed",
		answering(said + "\r\n\r\n"):                                                 "not HTTP",
		answering("HTTP/1.1 200 OK\r\nX: " + strings.Repeat(said, 1e4) + "\r\n\r\n"): "not HTTP",
		answering(""):        "the connection broke",
		unknownAuthority.URL: "TLS certificate",
		strings.Replace(answering(""), "http", "https", 1): "does not speak TLS",
	}
	secrets := []string{user, "pa55", token, said, base64.StdEncoding.EncodeToString([]byte(user + ":" + password))}
	hooks := map[string]webhooktest.Webhook{}
	for url := range causes {
		hooks[url] = r.hooks.Create(withCredentials(url), allReceipts)
		secrets = append(secrets, strings.TrimPrefix(hooks[url].Secret, "whsec_"))
	}
	working := r.hooks.Create(withCredentials(r.inbox.URL), allReceipts)
	testkit.Contains(t, working.URL, user+":xxxxx@")
	r.Extend(busy...)
	gotUser, gotPassword, _ := r.inbox.Next().Accept().BasicAuth()
	testkit.Equal(t, "the credentials", []string{gotUser, gotPassword}, user, password)

	var shown []string
	for url, want := range causes {
		cause := r.hooks.AwaitState(hooks[url], "retrying").LastError
		testkit.Contains(t, cause, want)
		testkit.AwaitText(t, r.Log.String, `being delivered" webhook=`+hooks[url].ID)
		shown = append(shown, cause)
	}
	for _, bad := range []fields{{"url": withCredentials("ftp://127.0.0.1")}, {"url": withCredentials("http://127.0.0.1:port")}, {"secret": token}} {
		spec := webhooktest.Spec(r.inbox.URL, allReceipts)
		maps.Copy(spec, bad)
		shown = append(shown, refusal(t, r.call("ethpush_createWebhook", spec), api.CodeInvalidParams).Message)
	}
	_, metrics := testkit.Get(t, r.Config.Admin, "/metrics")
	for _, text := range append(shown, metrics, r.Log.String()) {
		for _, secret := range secrets {
			if strings.Contains(text, secret) {
				t.Errorf("%q is in: %.2000s", secret, text)
			}
		}
	}
}

func TestReceiversThatHangTrickleOrFloodDelayNobody(t *testing.T) {
	testkit.SkipIfShort(t) // it waits for the 15 s that a receiver has
	t.Parallel()
	r := newWebhookRig(t, app.Config{})
	newReceiver := func() (*webhooktest.Inbox, webhooktest.Webhook) {
		inbox := webhooktest.NewInbox(t)
		return inbox, r.hooks.Create(inbox.URL, allReceipts)
	}
	hanging, hung := newReceiver()
	halting, halted := newReceiver()
	upgrading, upgraded := newReceiver()
	trickling, _ := newReceiver()
	flooding, _ := newReceiver()
	r.hooks.Create(r.inbox.URL, allReceipts)
	feed := testkit.WebSocket.Open(t, r.Addr, allReceipts)

	began := time.Now()
	want := r.Want(allReceipts, r.Extend(busy[0]))
	unanswered := hanging.Next()
	halting.Next().AnswerRaw("HTTP/1.1 200 OK\r\nX-Unfinished: ")
	upgrading.Next().AnswerRaw("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	const floodBytes = 256 << 20
	var flooded atomic.Int64
	for range 3 {
		trickling.Next().AnswerWith(func(w http.ResponseWriter) {
			for http.NewResponseController(w).Flush() == nil && retry.Sleep(t.Context(), 20*time.Millisecond) == nil {
				fmt.Fprint(w, ".")
			}
		})
		flooding.Next().AnswerWith(func(w http.ResponseWriter) {
			for piece, err := make([]byte, 64<<10), error(nil); err == nil && flooded.Add(int64(len(piece))) < floodBytes; {
				_, err = w.Write(piece)
			}
		})
		feed.Expect(t, r.inbox.Expect(want...)...)
		want = r.Want(allReceipts, r.Extend(busy[0]))
	}
	if unanswered.Context().Err() != nil || flooded.Load() >= floodBytes {
		t.Errorf("the others were served only after the first try's end (%v), or the whole flood was read (%d bytes)", unanswered.Context().Err(), flooded.Load())
	}
	testkit.Contains(t, r.hooks.AwaitState(upgraded, "retrying").LastError, "HTTP 101")

	for _, w := range []webhooktest.Webhook{hung, halted} {
		testkit.Contains(t, r.hooks.AwaitState(w, "retrying").LastError, "did not answer within 15s")
	}
	if waited := time.Since(began); waited < 15*time.Second {
		t.Errorf("it gave up after %s", waited)
	}
	hanging.Next().Repeats(unanswered)
}

func TestAHostGetsOnlySoManyConnectionsAndRetriesLeaveSomeFree(t *testing.T) {
	t.Parallel()
	const share = 6 // one client's, of 8
	r := newWebhookRig(t, app.Config{Server: rpc.Options{Limits: quota.Limits{quota.WebhookConnections: 8}}})
	toCarol := paidTo(testkit.Receipts, carol)
	for range share + 2 {
		r.hooks.Create(r.inbox.URL+"/broken", toCarol)
	}
	r.Extend(testkit.Pay(byAlice, carol, 1))
	hold := func(n int) (held []*webhooktest.Try) {
		for range n {
			held = append(held, r.inbox.Next())
		}
		r.expectSilence(r.inbox)
		return held
	}
	for _, try := range hold(share) {
		try.Answer(http.StatusServiceUnavailable, "Retry-After", "1")
	}
	hold(2 + share/2) // two first tries, and the retries' half

	working := r.hooks.Create(r.inbox.URL+"/working", allReceipts)
	r.Extend(busy...)
	testkit.Equal(t, "whose try came", []string{r.inbox.Next().Data.Webhook}, working.ID)
}

// net/http has a log of its own, in which it would quote them.
func TestBytesAfterAReplyReachNoLog(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	const said = "rec3iver-said"
	inbox, dev := webhooktest.NewInbox(t), testkit.Dev(t)
	webhooktest.Server{T: t, Addr: dev.Addr}.Create(inbox.URL, allReceipts.With("progress", 0))
	var closed atomic.Bool
	inbox.Next().AnswerWith(func(w http.ResponseWriter) {
		defer closed.Store(true)
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\n"+said)
		_, _ = io.Copy(io.Discard, conn)
	})
	testkit.Eventually(t, "the server closes the connection", closed.Load)
	dev.Signal(os.Interrupt)
	if dev.Wait(); strings.Contains(dev.Output(), said) {
		t.Errorf("the log has what the receiver sent: %s", dev.Output())
	}
}
