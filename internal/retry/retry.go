// Package retry is the one way to wait: a sleep that a context can end, and an
// exponential back-off with jitter. Whether to try again is for its callers to decide.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Sleep waits for d, or returns ctx's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

// jitter is the share by which a pause may be shorter or longer, so that those who failed together don't return together.
const jitter = 0.25

// Backoff is a series of pauses, each about twice the last. One goroutine uses it at a time.
type Backoff struct {
	series backoff.ExponentialBackOff
	pauses int
}

// NewBackoff returns a series that grows from about first to about longest.
func NewBackoff(first, longest time.Duration) *Backoff {
	return &Backoff{series: backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2, RandomizationFactor: jitter}}
}

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	b.pauses++
	return b.series.NextBackOff()
}

// Wait sleeps for the next pause.
func (b *Backoff) Wait(ctx context.Context) error { return Sleep(ctx, b.Next()) }

// Pauses returns how many there have been since the start, or since Reset.
func (b *Backoff) Pauses() int { return b.pauses }

// Reset starts the series again.
func (b *Backoff) Reset() {
	b.pauses = 0
	b.series.Reset()
}

// Until calls try, with b's pauses between, until it returns nil. If ctx ends first, it returns try's last error.
func (b *Backoff) Until(ctx context.Context, try func() error) error {
	for {
		if err := try(); err == nil || b.Wait(ctx) != nil {
			return err
		}
	}
}
