package upstream

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/jsonrpc"
	"github.com/ethpush/ethpush/internal/retry"
)

// queueTimeouts is how many times longer than a round trip a client's call may wait for its turn.
const queueTimeouts = 10

// Forward passes a client's call to a node, and returns the node's own result or
// *api.Error. A call that may change something is sent again only if it can't
// have arrived. Nothing that happens here counts against the node's health.
// WithCaller says whose call it is.
func (c *Client) Forward(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()

	if usesFilter(method) {
		return c.useFilter(ctx, method, params)
	}
	return c.forwardTo(ctx, c.byPreference(), method, params)
}

func (c *Client) forwardTo(ctx context.Context, candidates []*Node, method string, params json.RawMessage) (json.RawMessage, error) {
	var f *failure
	for try := range max(len(candidates), 3) {
		n := candidates[try%len(candidates)]
		result, err := n.forward(ctx, method, params)
		if err == nil && MakesFilter(method) {
			result = c.tagFilter(n, result)
		}
		if !errors.As(err, &f) {
			return result, err
		}
		unsent := f.kind == unreachable || f.kind == wrongChain
		if !unsent && (!jsonrpc.ReadOnly(method) || f.kind != broken && f.kind != badReply) {
			break
		}
	}
	switch {
	case f.answer != nil:
		return nil, f.answer
	case f.kind == throttled:
		return nil, api.Errorf(api.CodeLimit, "the upstream is limiting requests; try again later")
	case f.status == http.StatusRequestEntityTooLarge:
		return nil, api.Errorf(api.CodeLimit, "the request is too large for the upstream")
	case f.kind == oversized:
		return nil, ErrReplyTooLarge
	}
	return nil, f
}

// ErrReplyTooLarge says that the reply to a forwarded call is over Config.MaxForwardBytes.
var ErrReplyTooLarge = api.Errorf(api.CodeLimit, "the upstream's reply is too large")

// byPreference lists the active node, then the other healthy ones.
func (c *Client) byPreference() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	nodes := []*Node{c.active}
	for _, n := range c.nodes {
		if n != c.active && !n.health.failed {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// forward asks this node alone. If that takes no more connections, the call waits for one of those that it has.
// If its reply was dropped, it waits for room.
func (n *Node) forward(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	for backoff := retry.NewBackoff(firstRetry, time.Second); ; {
		result, err := n.forwardOnce(ctx, method, params)
		f, failed := errors.AsType[*failure](err)
		switch {
		case failed && f.kind == noRoom && repeatable(method):
			room := callerOf(ctx).Room
			room.Take(0)
			err = room.Wait(ctx)
		case !failed || !f.busy || f.kind == broken && !jsonrpc.ReadOnly(method) || backoff.Pauses()+1 == maxBusyTries:
			return result, err
		default:
			err = backoff.Wait(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (n *Node) forwardOnce(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	caller := callerOf(ctx)
	needed, d := []*slots{&n.forwarded.slots}, demand{caller.Client, method}
	if n.fork.isFork.Load() && readsState(method) {
		needed = []*slots{&n.fork.turn, &n.forwarded.slots}
	}
	if n.paces.wait(ctx, d, n.client.cfg.Timeout) != nil {
		return nil, cmp.Or[error](ctx.Err(), &failure{kind: throttled, node: n.String(), text: "throttled"})
	}
	waiting, cancel := context.WithTimeout(ctx, queueTimeouts*n.client.cfg.Timeout)
	defer cancel()
	for _, s := range needed {
		if s.takeFor(waiting, d) != nil {
			return nil, cmp.Or[error](ctx.Err(), api.Errorf(api.CodeLimit, "the upstream is busy with other calls; try again later"))
		}
		defer s.releaseFor(d)
	}
	if err := n.awaitForwardBackOff(ctx); err != nil {
		return nil, err
	}
	if !n.verified.Load() {
		if err := n.Verify(ctx); err != nil {
			return nil, err
		}
	}
	id := n.lastID.Add(1)
	ctx = context.WithValue(ctx, meterKey{}, &meter{node: n, room: caller.Room, repeatable: repeatable(method)})
	response, err := n.roundTrip(ctx, n.forwarded, jsonrpc.AppendRequest(nil, id, method, params), n.timeout(isTrace(method)))
	if err != nil {
		var f *failure
		if errors.As(err, &f) && f.kind == throttled && !f.busy {
			n.paces.lower(d)
			n.throttle.holdForwarded(max(f.retryAfter, firstBackOff))
		} else if f != nil && (f.status == http.StatusUnauthorized || f.kind == broken) {
			f.answer = nil // a gateway's complaint about us is no answer to the client's call
		}
		return nil, err
	}
	r, failed := response.only(id)
	switch {
	case failed != nil:
		return nil, n.record(failed)
	case r.Error != nil:
		// A client can make a node echo any words, so those alone hold no other client back.
		if refusalIn(r.Error).throttles() {
			n.paces.lower(d)
			if response.retryAfter > 0 {
				n.throttle.holdForwarded(response.retryAfter)
			}
		}
		return nil, r.Error
	case !utf8.Valid(r.Result): // a WebSocket client would have to close its socket
		r.Result = bytes.ToValidUTF8(r.Result, []byte("\uFFFD"))
	}
	return n.client.secrets.hideInResult(r.Result), nil
}
