package guarantee

import (
	"cmp"
	"context"
	"testing"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/receiver"
)

// Webhook is a Client whose items are posted to it. It never uses a cursor. Disturb it with FailNext, not with Stall or DropAfter.
type Webhook struct {
	*Client
	*receiver.Receiver
}

// RecordWebhook is Record by a new webhook, at a server that allows loopback.
func RecordWebhook(t testing.TB, q testkit.Query, addr string) *Webhook {
	t.Helper()
	c := &Client{transport: "webhook", stop: func() {}, history: History{Query: q.With("includeCursor", true).With("progress", 0)}}
	r := receiver.Start(t, q.Stream, func(items []testkit.Item, err error) {
		_ = c.take(context.Background(), items...) // only a drop fails it
		c.mu.Lock()
		defer c.mu.Unlock()
		c.history.Err = cmp.Or(c.history.Err, err)
	})
	request := append([]any{q.Stream}, c.History().Query.Params()...)
	testkit.Result[any](t, addr, "ethpush_createWebhook", map[string]any{"url": r.URL, "secret": r.Secret, "request": request})
	c.await(t, "a first marker", func(items []testkit.Item) bool { return len(items) > 0 && items[0].Marker })
	return &Webhook{c, r}
}
