package upstream

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// maxTraces leaves some of maxForState to plain reads.
const maxTraces = 12

// traceLimits is what has been learnt of how a node takes traces.
type traceLimits struct {
	slots                    // one for each round trip with a trace
	batched     atomic.Bool  // it has answered a trace in a batch
	singlyUntil atomic.Int64 // in Unix time
}

func (t *traceLimits) singly() bool { return time.Now().Unix() < t.singlyUntil.Load() }

func (t *traceLimits) useSingly() { t.singlyUntil.Store(time.Now().Add(recoveryTime).Unix()) }

// noteRefusal lowers the limit if f may be for too many traces at once. Should it
// be for too many calls of any sort, those without a trace will find that out.
func (t *traceLimits) noteRefusal(f *failure, unanswered []*Request) {
	says := f.kind == throttled && f.status == 0 && refusalIn(f.answer) == tooMany ||
		f.kind == broken && f.status == http.StatusServiceUnavailable
	if says && f.retryAfter == 0 && countTraces(unanswered) > 0 {
		f.busy = true
		t.lower()
	}
}

// errBatchedTrace means that a batch may have failed for having traces in it.
var errBatchedTrace = errors.New("a batch with a trace was refused")

// blames reports whether a batch may have failed for the traces in it, given their number.
func (f *failure) blames(traces int) bool {
	return traces > 0 && f.kind == refused && refusalIn(f.answer) != tooLarge || traces > 1 && f.busy && !f.newConnection
}

// sendEach gets an answer to each request. Some nodes take no trace in a batch, and
// have no common words for it: so until one has, a trace that fails there is tried alone.
func (n *Node) sendEach(ctx context.Context, requests []*Request) error {
	if n.traces.singly() {
		return n.sendTracesSingly(ctx, requests)
	}
	err := n.sendInBatches(ctx, requests)
	open := slices.DeleteFunc(slices.Clone(requests), hasResult)
	unproven := err == nil && len(requests) > 1 && countTraces(open) > 0 && !n.traces.batched.Load()
	if !unproven && !errors.Is(err, errBatchedTrace) {
		return err
	}
	if err := n.sendTracesSingly(ctx, open); err != nil {
		return err
	}
	if hasTraceResult(open) {
		n.traces.useSingly()
	}
	return nil
}

// sendTracesSingly sends each trace alone, and the other calls together, all at the same time.
func (n *Node) sendTracesSingly(ctx context.Context, requests []*Request) error {
	group, ctx := errgroup.WithContext(ctx)
	var others []*Request
	for _, r := range requests {
		if isTrace(r.Method) {
			group.Go(func() error { return n.sendInBatches(ctx, []*Request{r}) })
		} else {
			others = append(others, r)
		}
	}
	group.Go(func() error { return n.sendInBatches(ctx, others) })
	return group.Wait()
}

func isTrace(method string) bool {
	return strings.HasPrefix(method, "debug_") || strings.HasPrefix(method, "trace_")
}

func hasTraceResult(requests []*Request) bool {
	return slices.ContainsFunc(requests, func(r *Request) bool { return isTrace(r.Method) && hasResult(r) })
}

func countTraces(requests []*Request) (count int) {
	for _, r := range requests {
		if isTrace(r.Method) {
			count++
		}
	}
	return count
}

func hasTrace(requests []Request) bool {
	return slices.ContainsFunc(requests, func(r Request) bool { return isTrace(r.Method) })
}
