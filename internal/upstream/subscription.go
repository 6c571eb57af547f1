package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/ethpush/ethpush/internal/jsonrpc"
	"github.com/ethpush/ethpush/internal/retry"
)

const (
	firstReconnect = 50 * time.Millisecond
	maxReconnect   = 5 * time.Second
	// maxNotificationBytes is far more than a header or a transaction takes.
	maxNotificationBytes = 16 << 20
)

// ErrNoSubscriptions means that the node is reached over HTTP.
var ErrNoSubscriptions = errors.New("HTTP has no subscriptions")

// subscribeFunc runs a subscription on one node until it fails or ctx ends. It calls started
// once the node has accepted it.
type subscribeFunc func(ctx context.Context, n *Node, started func()) error

// Heads relays the active node's head announcements, through reconnects and
// failovers. They are hints: any may be lost. state is told, with nil, each time
// they start, and why each time they stop or can't start. Neither function may
// block, and neither is called after stop has returned.
func (c *Client) Heads(announce func(header json.RawMessage), state func(error)) (stop func()) {
	return c.keepSubscribed(state, func(ctx context.Context, n *Node, started func()) error {
		return n.subscribe(ctx, `["newHeads"]`, announce, started)
	})
}

// keepSubscribed keeps run going on whichever node is active.
func (c *Client) keepSubscribed(state func(error), run subscribeFunc) (stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(c.ctx)
	done := make(chan struct{})
	c.running.Go(func() {
		defer close(done)
		for ctx.Err() == nil {
			c.keepSubscribedOnActive(ctx, state, run)
		}
	})
	return func() { cancel(); <-done }
}

// keepSubscribedOnActive returns when another node becomes active.
func (c *Client) keepSubscribedOnActive(ctx context.Context, state func(error), run subscribeFunc) {
	n, switched := c.watchActive()
	onNode, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		backoff := retry.NewBackoff(firstReconnect, maxReconnect)
		for onNode.Err() == nil {
			began := time.Now()
			err := run(onNode, n, func() { state(nil) })
			if ctx.Err() == nil {
				state(err)
			}
			var f *failure
			pause := backoff.Next()
			switch {
			case errors.Is(err, ErrNoSubscriptions) || Unsupported(err):
				pause = time.Hour
			case errors.As(err, &f) && f.retryAfter > pause:
				pause = f.retryAfter
			case time.Since(began) > maxReconnect:
				pause = 0
				backoff.Reset()
			}
			_ = retry.Sleep(onNode, pause) // the loop's condition sees the end
		}
	}()
	select {
	case <-switched:
		cancel()
	case <-ctx.Done():
	}
	<-done
}

// subscribe listens on a socket of its own, so every notification on it is ours.
func (n *Node) subscribe(ctx context.Context, params string, deliver func(json.RawMessage), started func()) error {
	if n.endpoint.isHTTP() {
		return ErrNoSubscriptions
	}
	cfg := n.client.cfg
	dialing, cancel := context.WithTimeout(ctx, cfg.Timeout)
	defer cancel()
	s, err := dialSocket(dialing, n.endpoint, maxNotificationBytes, deliver)
	if err != nil {
		return n.disconnected(ctx, err)
	}
	defer s.close()
	id := n.lastID.Add(1)
	response, err := n.roundTrip(ctx, s, jsonrpc.AppendRequest(nil, id, "eth_subscribe", json.RawMessage(params)), cfg.Timeout)
	if err != nil {
		return err
	}
	if r, failed := response.only(id); failed != nil {
		return n.record(failed)
	} else if r.Error != nil {
		return r.Error
	}
	started()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.done:
			return n.disconnected(ctx, s.err)
		case <-time.After(3 * cfg.HealthInterval):
		}
		pinging, cancel := context.WithTimeout(ctx, cfg.Timeout)
		err := s.conn.ping(pinging)
		cancel()
		if err != nil {
			return n.disconnected(ctx, failf(timedOut, "no answer to a ping"))
		}
	}
}

// disconnected records the end of a subscription's socket, unless we ended it.
func (n *Node) disconnected(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return n.record(netFailure(broken, err))
}
