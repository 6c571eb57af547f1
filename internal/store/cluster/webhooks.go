package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/ethpush/ethpush/internal/retry"
	"github.com/ethpush/ethpush/internal/store/registry"
)

// Webhooks is the webhook.Store of a cluster. Any server writes a record, by compare-and-set in a
// stream, and each copies the stream into its registry. Records count their own versions, so a server
// can tell what the stream has lost, whatever became of the sequences, and puts that back.
type Webhooks struct {
	stream *webhookStream
	local  registry.Webhooks
	// copying is nil between two readings of the stream.
	copying atomic.Pointer[webhookCopy]
	// newer is set while the stream has a format that this release can't read.
	newer atomic.Pointer[error]
	// maxDeletions is how many deleted records are remembered, so that a server that was away doesn't bring them back.
	maxDeletions int
	warnOfRoom   rate.Sometimes
}

func openWebhooks(ctx context.Context, c *natsClient, local registry.Webhooks, maxBytes int64) (*Webhooks, error) {
	stream, err := openWebhookStream(ctx, c, maxBytes)
	return &Webhooks{stream: stream, local: local, maxDeletions: 100_000, warnOfRoom: rate.Sometimes{Interval: time.Minute}}, err
}

// Run keeps the registry in step with the cluster until ctx ends.
func (w *Webhooks) Run(ctx context.Context) {
	for backoff := retry.NewBackoff(10*time.Millisecond, heartbeatEvery); ; {
		c := &webhookCopy{Webhooks: w, heads: map[string]recordHead{}}
		w.copying.Store(c)
		err := c.run(ctx)
		if errors.Is(err, errNewer) && w.newer.Swap(&err) == nil {
			w.stream.log.Error("cannot read the cluster's webhooks", "err", err)
		}
		if w.copying.Store(nil); backoff.Wait(ctx) != nil {
			return
		}
		w.stream.log.Debug("reading the cluster's webhooks afresh", "cause", err)
	}
}

var errWebhooksBehind = errors.New("this server has yet to read them all")

// await returns the copy under way, once check passes for it.
func (w *Webhooks) await(ctx context.Context, check func(context.Context, *webhookCopy) error) (c *webhookCopy, _ error) {
	if !w.stream.conn.IsConnected() {
		return nil, errUnreachable
	}
	if newer := w.newer.Load(); newer != nil {
		return nil, fmt.Errorf("the cluster's webhooks: %w", *newer)
	}
	ctx, cancel := context.WithTimeout(ctx, editTimeout)
	defer cancel()
	err := retry.NewBackoff(time.Millisecond, tick/4).Until(ctx, func() error {
		if c = w.copying.Load(); c == nil || !c.settled() {
			return errWebhooksBehind
		}
		return check(ctx, c)
	})
	if err != nil {
		return nil, fmt.Errorf("the cluster's webhooks: %w; try again", err)
	}
	return c, nil
}

// CatchUp implements webhook.Store.
func (w *Webhooks) CatchUp(ctx context.Context) error {
	var (
		askedOf *webhookCopy
		end     uint64
	)
	_, err := w.await(ctx, func(ctx context.Context, c *webhookCopy) (err error) {
		if c != askedOf { // the sequences may have begun anew
			if end, err = c.end(ctx); err != nil {
				return err
			}
			askedOf = c
		}
		if c.through.Load() < end {
			return errWebhooksBehind
		}
		return nil
	})
	return err
}

// Put implements webhook.Store. After an error other than registry.ErrConflict, the record may yet reach the registry.
func (w *Webhooks) Put(ctx context.Context, r registry.Record) error {
	c, err := w.await(ctx, func(context.Context, *webhookCopy) error { return nil })
	if err != nil {
		return err
	}
	head := c.head(r.Key)
	if head.seq != 0 && head.Version+1 != r.Version {
		return registry.ErrConflict
	}
	c.writing.Add(int64(len(r.Value)))
	defer c.writing.Add(-int64(len(r.Value)))
	tight, err := c.roomFor(ctx, r, head)
	if err == nil {
		err = c.write(ctx, r, head, false)
	}
	if err != nil {
		return err
	}
	if tight {
		w.stream.freeHistory(ctx, r.Key)
	}
	return w.local.Sync()
}

// Ask puts a question to the server that delivers webhooks, and doesn't wait long.
func (w *Webhooks) Ask(ctx context.Context, question []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, heartbeatEvery)
	defer cancel()
	reply, err := w.stream.conn.RequestWithContext(ctx, w.stream.subject("webhooks"), append([]byte{format}, question...))
	if err != nil {
		return nil, err
	}
	return unwrap(reply.Data)
}

// Answer answers the other servers' questions until stop is called. Without an answer they can do.
func (w *Webhooks) Answer(answer func(question []byte) []byte) (stop func()) {
	sub, _ := w.stream.conn.Subscribe(w.stream.subject("webhooks"), func(msg *nats.Msg) {
		if question, err := unwrap(msg.Data); err == nil {
			_ = msg.Respond(append([]byte{format}, answer(question)...))
		}
	})
	return func() { _ = sub.Unsubscribe() }
}
