package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/retry"
)

const (
	// maxOwnBytes bounds the replies that the server asks for itself. Traces of
	// large blocks reach hundreds of megabytes.
	maxOwnBytes = 1 << 30
	// traceTimeouts is how many times longer than other calls a trace may take.
	traceTimeouts = 10
)

// Node is one upstream. Its calls are retried, but never go to another node.
type Node struct {
	client   *Client
	endpoint *endpoint
	// state is for our traces and reads of state, blocks for our other calls, and forwarded for clients'.
	blocks, state, forwarded *pool

	lastID     atomic.Uint64
	verified   atomic.Bool               // its chain ID was right, and it hasn't been away since
	answered   atomic.Pointer[time.Time] // when it last did
	paused     atomic.Int32              // replies that wait for room
	throttle   throttle
	paces      paces
	batchLimit batchLimit
	traces     traceLimits
	fork       anvilFork
	health     health // guarded by client.mu
}

func newNode(c *Client, e *endpoint) *Node {
	n := &Node{client: c, endpoint: e}
	n.blocks, n.state = newPool(n, maxForBlocks, maxOwnBytes), newPool(n, maxForState, maxOwnBytes)
	n.forwarded = newPool(n, maxForwarded, c.cfg.MaxForwardBytes)
	n.throttle.backoff = retry.NewBackoff(firstBackOff, maxBackOff)
	n.paces.byDemand = map[demand]*pace{}
	n.traces.most, n.fork.turn.most = maxTraces, 1
	n.health.inUse, n.health.cancelCalls = context.WithCancel(c.ctx)
	return n
}

// String names the node without the parts of its URL that may be keys.
func (n *Node) String() string { return n.endpoint.name }

// Batch is Client.Batch on this node alone. If the node doesn't answer, the
// client moves on to another for later calls.
func (n *Node) Batch(ctx context.Context, requests []Request) error {
	inUse := n.inUse()
	work, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(inUse, cancel)()

	var err error
	if !n.verified.Load() {
		err = n.Verify(work)
	}
	if err == nil && n.fork.isFork.Load() {
		err = n.sendToFork(work, requests)
	} else if err == nil {
		err = n.send(work, requests)
	}
	var f *failure
	switch {
	case err == nil || ctx.Err() != nil:
	case inUse.Err() != nil:
		return fmt.Errorf("upstream %s is no longer in use", n)
	case errors.As(err, &f) && !f.busy && f.kind != oversized && (f.kind != timedOut || !hasTrace(requests)):
		n.Fail(err)
	}
	return err
}

// Call is Client.Call on this node alone.
func (n *Node) Call(ctx context.Context, method string, params ...any) (json.RawMessage, error) {
	return call(ctx, n.Batch, method, params)
}

// Verify checks that the node is still on the client's chain: another may have
// been started at its address.
func (n *Node) Verify(ctx context.Context) error {
	id, err := n.quantity(ctx, "eth_chainId")
	if err != nil {
		return err
	}
	// anvil_reset can make a fork of an anvil that has not been away.
	if id == n.client.chainID && (!n.verified.Load() || n.fork.isAnvil.Load()) {
		n.detectFork(ctx)
	}
	n.verified.Store(id == n.client.chainID)
	if id != n.client.chainID {
		return n.record(failf(wrongChain, "it is on chain %d, but this server follows chain %d", id, n.client.chainID))
	}
	return nil
}

// quantity asks for a number that every node has, so any error is the node's failure.
func (n *Node) quantity(ctx context.Context, method string) (uint64, error) {
	var number hexutil.Uint64
	one := []Request{{Method: method, Check: func(result json.RawMessage) error { return json.Unmarshal(result, &number) }}}
	switch err := ask(ctx, n.send, Retries{Tries: maxTries}, one); {
	case err != nil:
		return 0, err
	case one[0].Err == nil:
		return uint64(number), nil
	case one[0].Result == nil:
		return 0, n.record(failf(refused, "%s: %v", method, one[0].Err))
	}
	return 0, n.record(failf(badReply, "the answer to %s is not a hex number", method))
}

// roundTrip sends one message. Unless ctx has ended, an error is a *failure.
// Neither that nor the node's own errors hold a secret.
func (n *Node) roundTrip(ctx context.Context, over roundTripper, message []byte, timeout time.Duration) (response, error) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	n.client.cfg.Metrics.UpstreamRequests.Inc()
	got, err := over.roundTrip(limited, message)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return response{}, ctx.Err()
	case meterOf(ctx).hasStopped(): // through no fault of the node's
		return response{}, &failure{kind: noRoom, node: n.String(), text: "its reply was dropped, since other large replies have yet to be read"}
	case limited.Err() != nil:
		return response{}, n.record(failf(timedOut, "no answer in %v", timeout))
	default:
		return response{}, n.record(netFailure(broken, err))
	}
	for i, r := range got.replies {
		if r.Error != nil {
			got.replies[i].Error = n.client.secrets.hideInError(r.Error)
		}
	}
	return got, nil
}

// record counts a failure, and makes it fit to show.
func (n *Node) record(f *failure) *failure {
	if f.answer != nil {
		f.answer = n.client.secrets.hideInError(f.answer)
		f.text += ": " + f.answer.Message
	}
	f.node, f.text = n.String(), strings.Join(strings.Fields(n.client.secrets.hide(f.text)), " ")
	label := string(f.kind)
	if f.busy {
		label = "busy"
	} else if f.kind == unreachable {
		n.verified.Store(false)
	}
	n.client.cfg.Metrics.UpstreamErrors.WithLabelValues(f.node, label).Inc()
	return f
}

func (n *Node) timeout(trace bool) time.Duration {
	if trace {
		return traceTimeouts * n.client.cfg.Timeout
	}
	return n.client.cfg.Timeout
}
