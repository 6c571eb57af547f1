package guarantee

import (
	"cmp"
	"context"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/receiver"
	"github.com/ethpush/ethpush/internal/testkit/webhooktest"
)

// Webhook is a Client whose items are posted to it. It never uses a cursor. Disturb it with FailNext, not with Stall or DropAfter.
type Webhook struct {
	*Client
	*receiver.Receiver
}

// RecordWebhook is Record by a new webhook, at a server that allows loopback.
func RecordWebhook(t testing.TB, q testkit.Query, addr string) *Webhook {
	t.Helper()
	q = withCursorsAndMarkers(q)
	c := &Client{transport: "webhook", stop: func() {}, history: History{Query: q}}
	r := receiver.Start(t, q.Stream, func(items []testkit.Item, err error) {
		_ = c.take(context.Background(), items...) // only a drop fails it
		c.mu.Lock()
		defer c.mu.Unlock()
		c.history.Err = cmp.Or(c.history.Err, err)
	})
	spec := webhooktest.Spec(r.URL, q)
	spec["secret"] = r.Secret
	testkit.Result[any](t, addr, "ethpush_createWebhook", spec)
	c.awaitStart(t)
	return &Webhook{c, r}
}

// KillAfter2xx calls cause, which must bring the webhook a message. The receiver takes that and
// answers 204, and the sender is killed before it can store so.
func (w *Webhook) KillAfter2xx(t testing.TB, sender *testkit.Process, cause func()) {
	t.Helper()
	var answered atomic.Bool
	w.FailNext(func(reply http.ResponseWriter, _ *http.Request, take func()) {
		defer answered.Store(true)
		take()
		if err := sender.Freeze(); err != nil {
			t.Error(err)
		}
		reply.WriteHeader(http.StatusNoContent)
		_ = http.NewResponseController(reply).Flush() // the sender may have given up on a slow machine
	})
	cause()
	w.await(t, "a message", func([]testkit.Item) bool { return answered.Load() })
	sender.Kill()
}
