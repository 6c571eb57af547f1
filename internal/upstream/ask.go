package upstream

import (
	"context"
	"slices"
	"time"

	"github.com/ethpush/ethpush/internal/retry"
)

// Retries says how long a good answer is worth asking for.
type Retries struct {
	// Tries counts the first one too.
	Tries int
	// FirstPause, which may be zero, doubles with each try.
	FirstPause time.Duration
}

// Ask is Batch for calls whose answers may be wrong for a moment, as those from
// behind a load balancer are. It repeats just the calls that the node refused or
// whose Check failed. If it returns nil, each request's Err is that of its last try.
func (c *Client) Ask(ctx context.Context, retries Retries, requests []Request) error {
	return ask(ctx, c.Batch, retries, requests)
}

// Ask is Client.Ask on this node alone.
func (n *Node) Ask(ctx context.Context, retries Retries, requests []Request) error {
	return ask(ctx, n.Batch, retries, requests)
}

func ask(ctx context.Context, send func(context.Context, []Request) error, retries Retries, requests []Request) error {
	open := pointersTo(requests)
	backoff := retry.NewBackoff(retries.FirstPause, retries.FirstPause<<retries.Tries)
	for try := 0; try < retries.Tries && len(open) > 0; try++ {
		if try > 0 {
			if open = slices.DeleteFunc(open, isFinal); len(open) == 0 {
				break
			}
			if err := backoff.Wait(ctx); err != nil {
				return err
			}
		}
		batch := make([]Request, len(open))
		for i, r := range open {
			batch[i] = *r
		}
		if err := send(ctx, batch); err != nil {
			return err
		}
		for i, r := range open {
			if *r = batch[i]; r.Err == nil && r.Check != nil {
				r.Err = r.Check(r.Result)
			}
		}
	}
	return nil
}

func isFinal(r *Request) bool { return r.Err == nil || Unsupported(r.Err) || TooLarge(r.Err) }
