package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ethpush/ethpush/internal/jsonrpc"
	"github.com/ethpush/ethpush/internal/retry"
)

const (
	// maxBatch is geth's default limit. Nodes with a lower one teach it to us.
	maxBatch = 1000
	// maxTries is how many round trips in a row may bring nothing.
	maxTries = 6
	// maxBusyTries is the same for a node that is busy, and takes about 3 s.
	maxBusyTries = 10
	// firstRetry doubles with each try: about 0.3 s in all.
	firstRetry = 10 * time.Millisecond
)

// send gets an answer to each request.
func (n *Node) send(ctx context.Context, requests []Request) error {
	return n.sendEach(ctx, pointersTo(requests))
}

func pointersTo(requests []Request) []*Request {
	pointers := make([]*Request, len(requests))
	for i := range requests {
		pointers[i] = &requests[i]
	}
	return pointers
}

func hasResult(r *Request) bool { return r.Result != nil }

// sendInBatches gets an answer to each request, in batches as small as the node needs.
func (n *Node) sendInBatches(ctx context.Context, requests []*Request) error {
	waiting := slices.Clone(requests)
	for _, r := range waiting {
		r.Result, r.Err = nil, nil
	}
	size := n.batchLimit.get()
	atLimit := false // the last batch was refused, perhaps for its length
	backoff := retry.NewBackoff(firstRetry, time.Second)
	for len(waiting) > 0 {
		if err := n.awaitOwnBackOff(ctx); err != nil {
			return err
		}
		batch, sent := waiting[:min(size, len(waiting))], time.Now()
		length, traces := len(batch), countTraces(batch)
		left, err := n.sendOnce(ctx, batch)
		waiting = waiting[length-len(left):]
		copy(waiting, left)
		if len(left) < length {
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
		tries, half := backoff.Pauses()+1, (length+1)/2
		switch {
		case length > 1 && f.blames(traces):
			return errBatchedTrace
		case f.busy:
		case length > 1 && (f.kind == oversized || f.kind == refused):
			size, atLimit = half, f.kind == refused && !f.lacksMethod()
			continue
		case f.kind == refused && f.lacksMethod(): // a gateway's way to say so
			waiting[0].Err, waiting = f.answer, waiting[1:]
			continue
		case f.kind == throttled:
			n.slowDown(f)
			// A batch that costs more than a second's whole allowance never gets through.
			if tries > 1 && refusalIn(f.answer) != usedUp {
				size = half
			}
		case f.kind == timedOut:
			// The node may be slow rather than gone, and would then fail the same batch for ever.
			if length > 1 && traces > 0 {
				n.traces.useSingly()
			} else if length > 1 {
				n.batchLimit.lower(half)
			}
			return f
		case f.kind == refused || f.kind == oversized || f.kind == unreachable && time.Since(sent) >= dialTime:
			return f
		}
		if tries >= maxTries && !f.busy || tries == maxBusyTries {
			return f
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

// sendOnce makes one round trip, once there is room for it, and returns the
// requests that it left unanswered, with the reason.
func (n *Node) sendOnce(ctx context.Context, batch []*Request) (left []*Request, err error) {
	count, traces := uint64(len(batch)), countTraces(batch)
	firstID := n.lastID.Add(count) - count + 1
	message, err := encodeBatch(firstID, batch)
	if err != nil {
		return batch, err
	}
	if traces > 0 {
		if err := n.traces.take(ctx); err != nil {
			return batch, err
		}
		defer n.traces.release()
	}
	over := n.blocks
	if slices.ContainsFunc(batch, func(r *Request) bool { return readsState(r.Method) }) {
		over = n.state
	}
	if err := over.take(ctx); err != nil {
		return batch, err
	}
	defer over.release()

	response, err := n.roundTrip(ctx, over, message, n.timeout(traces > 0))
	if err != nil {
		if f, ok := errors.AsType[*failure](err); ok {
			n.traces.noteRefusal(f, batch)
		}
		return batch, err
	}
	failed := response.answer(firstID, batch)
	if count > 1 && hasTraceResult(batch) {
		n.traces.batched.Store(true)
	}
	left = slices.DeleteFunc(slices.Clone(batch), func(r *Request) bool { return r.Result != nil || r.Err != nil })
	if len(left) == 0 {
		return nil, nil
	}
	if failed == nil {
		failed = failf(badReply, "the reply has no answer to %s", left[0].Method)
	}
	n.traces.noteRefusal(failed, left)
	return left, n.record(failed)
}

// answer gives the requests of a batch their answers. If the node refused any for one of its limits, it says so.
func (r response) answer(firstID uint64, batch []*Request) (failed *failure) {
	count := uint64(len(batch))
	for _, reply := range r.replies {
		if reply.ID == 0 && count == 1 && reply.Error != nil {
			reply.ID = firstID
		}
		index := reply.ID - firstID // wraps if the ID is lower
		switch says := refusalIn(reply.Error); {
		case says.throttles():
			failed = &failure{kind: throttled, text: "throttled", answer: reply.Error, retryAfter: r.retryAfter}
		case reply.Error != nil && count > 1 && len(r.replies) == 1:
			// One error for many calls is about the batch, whatever ID it has.
			failed = &failure{kind: refused, text: "batch refused", answer: reply.Error}
		case says == tooLarge && count > 1:
			if failed == nil {
				failed = &failure{kind: oversized, text: "batch cut short", answer: reply.Error}
			}
		case index >= count:
		case reply.Error != nil:
			batch[index].Result, batch[index].Err = nil, reply.Error
		default:
			batch[index].Result, batch[index].Err = reply.Result, nil
		}
	}
	return failed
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
