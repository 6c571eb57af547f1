package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ethpush/ethpush/internal/jsonrpc"
	"github.com/ethpush/ethpush/internal/retry"
)

const (
	// maxBatch is geth's default limit. Nodes with a lower one teach it to us.
	maxBatch = 1000
	// maxTries is how many round trips in a row may bring nothing.
	maxTries = 6
	// firstRetry doubles with each try: about 0.3 s in all.
	firstRetry = 10 * time.Millisecond
)

// send gets an answer to each request, in batches as small as the node needs.
func (n *Node) send(ctx context.Context, requests []Request) error {
	waiting := make([]*Request, len(requests))
	for i := range requests {
		requests[i].Result, requests[i].Err = nil, nil
		waiting[i] = &requests[i]
	}
	size, timeout := n.batchLimit.get(), n.timeout(hasTrace(requests))
	atLimit := false // the last batch was refused, perhaps for its length
	backoff := retry.NewBackoff(firstRetry, time.Second)
	for len(waiting) > 0 {
		if err := n.awaitOwnBackOff(ctx); err != nil {
			return err
		}
		batch, sent := waiting[:min(size, len(waiting))], time.Now()
		left, err := n.sendOnce(ctx, batch, timeout)
		waiting = waiting[len(batch)-len(left):]
		copy(waiting, left)
		if len(left) < len(batch) {
			backoff.Reset()
		}
		if err == nil {
			if n.throttle.succeeded(); atLimit {
				n.batchLimit.lower(size)
			}
			atLimit = false
			continue
		}
		var f *failure
		if !errors.As(err, &f) {
			return err
		}
		if len(batch) > 1 && (f.kind == oversized || f.kind == refused) {
			size, atLimit = (len(batch)+1)/2, f.kind == refused && !f.lacksMethod()
			continue
		}
		if f.kind == refused && f.lacksMethod() { // a gateway's way to say so
			waiting[0].Err, waiting = f.answer, waiting[1:]
			continue
		}
		tries := backoff.Pauses() + 1
		switch f.kind {
		case throttled:
			n.slowDown(f)
			if tries > 1 { // a batch that costs more than the whole allowance never gets through
				size = (len(batch) + 1) / 2
			}
		case timedOut:
			// The node may be slow rather than gone, and would then fail the same batch for ever.
			if len(batch) > 1 {
				n.batchLimit.lower((len(batch) + 1) / 2)
			}
			return f
		case refused, oversized:
			return f
		}
		if tries == maxTries || f.kind == unreachable && time.Since(sent) >= dialTime {
			return f
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

// sendOnce makes one round trip, and returns the requests that it left
// unanswered, with the reason.
func (n *Node) sendOnce(ctx context.Context, batch []*Request, timeout time.Duration) (left []*Request, err error) {
	count := uint64(len(batch))
	firstID := n.lastID.Add(count) - count + 1
	message, err := encodeBatch(firstID, batch)
	if err != nil {
		return batch, err
	}
	response, err := n.roundTrip(ctx, n.own, message, timeout)
	if err != nil {
		return batch, err
	}
	var failed *failure
	for _, r := range response.replies {
		if r.ID == 0 && count == 1 && r.Error != nil {
			r.ID = firstID
		}
		index := r.ID - firstID // wraps if the ID is lower
		switch {
		case r.Error != nil && saysThrottled(r.Error):
			failed = &failure{kind: throttled, text: "throttled", answer: r.Error, retryAfter: response.retryAfter}
		case r.Error != nil && count > 1 && len(response.replies) == 1:
			// One error for many calls is about the batch, whatever ID it has.
			failed = &failure{kind: refused, text: "batch refused", answer: r.Error}
		case r.Error != nil && count > 1 && saysTooLarge(r.Error):
			if failed == nil {
				failed = &failure{kind: oversized, text: "batch cut short", answer: r.Error}
			}
		case index >= count:
		case r.Error != nil:
			batch[index].Result, batch[index].Err = nil, r.Error
		default:
			batch[index].Result, batch[index].Err = r.Result, nil
		}
	}
	for _, request := range batch {
		if request.Result == nil && request.Err == nil {
			left = append(left, request)
		}
	}
	if len(left) == 0 {
		return nil, nil
	}
	if failed == nil {
		failed = failf(badReply, "the reply has no answer to %s", left[0].Method)
	}
	return left, n.record(failed)
}

// encodeBatch sends a lone request bare, which suits nodes that take no batches.
func encodeBatch(firstID uint64, batch []*Request) ([]byte, error) {
	message := make([]byte, 0, 160*len(batch))
	for i, r := range batch {
		params, err := json.Marshal(r.Params)
		if err != nil {
			return nil, fmt.Errorf("encoding the parameters of %s: %w", r.Method, err)
		}
		message = jsonrpc.AppendRequest(append(message, ','), firstID+uint64(i), r.Method, params)
	}
	if len(batch) == 1 {
		return message[1:], nil
	}
	message[0] = '['
	return append(message, ']'), nil
}

// BatchLimit returns the longest batch that the node is taken to accept.
func (n *Node) BatchLimit() int { return n.batchLimit.get() }

// batchLimit remembers for a while how long a batch the node takes. It forgets
// because a passing failure looks just like a limit.
type batchLimit struct {
	mu    sync.Mutex
	size  int
	until time.Time
}

func (b *batchLimit) get() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Now().After(b.until) {
		return maxBatch
	}
	return b.size
}

func (b *batchLimit) lower(size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.size, b.until = size, time.Now().Add(time.Minute)
}
