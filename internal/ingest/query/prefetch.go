package query

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"sync"
)

// Prefetched is calls that were sent before anything was ready to take their results. It holds those
// of one Start. The zero value is ready, and it is safe for concurrent use.
type Prefetched struct {
	mu    sync.Mutex
	calls []*prefetchedCall
}

type prefetchedCall struct {
	Call
	result json.RawMessage
	done   chan struct{}
}

// Start sends each call by itself, so that a node can work on all at once. It uses only their methods
// and parameters, and returns when all have ended.
func (p *Prefetched) Start(ctx context.Context, node Node, calls ...*Call) {
	var running sync.WaitGroup
	defer running.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = nil
	for _, c := range calls {
		early := &prefetchedCall{done: make(chan struct{})}
		early.Call = Call{Method: c.Method, Params: c.Params, Take: func(raw json.RawMessage) error { early.result = raw; return nil }}
		p.calls = append(p.calls, early)
		running.Go(func() {
			defer close(early.done)
			early.Err = node.Ask(ctx, &early.Call)
		})
	}
}

// Ask is the node's, but sends no call for which Start has got a good result. Those calls take theirs at the same time.
func (p *Prefetched) Ask(ctx context.Context, node Node, calls ...*Call) error {
	var taking sync.WaitGroup
	rest := slices.Clone(calls)
	for i, c := range calls {
		if early := p.take(c); early != nil {
			taking.Go(func() {
				if early.answers(ctx, c) {
					rest[i] = nil
				}
			})
		}
	}
	taking.Wait()
	return node.Ask(ctx, slices.DeleteFunc(rest, func(c *Call) bool { return c == nil })...)
}

func (early *prefetchedCall) answers(ctx context.Context, c *Call) bool {
	select {
	case <-early.done:
		return early.Err == nil && c.Take(early.result) == nil
	case <-ctx.Done():
		return false
	}
}

func (p *Prefetched) take(c *Call) (early *prefetchedCall) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.calls, func(e *prefetchedCall) bool { return e.Method == c.Method && reflect.DeepEqual(e.Params, c.Params) }); i >= 0 {
		early, p.calls = p.calls[i], slices.Concat(p.calls[:i], p.calls[i+1:])
	}
	return early
}
