package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/retry"
)

// pendingPoll is how often a node without subscriptions is asked for pending transactions.
const pendingPoll = 500 * time.Millisecond

// Pending relays the active node's pending transactions, whole or as hashes,
// through reconnects and failovers. ctx bounds only the start. deliver must not
// block, and is not called after stop has returned.
func (c *Client) Pending(ctx context.Context, whole bool, deliver func(json.RawMessage)) (stop func(), err error) {
	ask := func(askWhole bool) subscribeFunc {
		return func(ctx context.Context, n *Node, started func()) error {
			deliver := deliver
			if whole {
				deliver = n.fetchingTransactions(ctx, deliver)
			}
			switch {
			case n.endpoint.isHTTP():
				return n.pollPending(ctx, askWhole, deliver, started)
			case askWhole:
				return n.subscribe(ctx, `["newPendingTransactions",true]`, deliver, started)
			}
			return n.subscribe(ctx, `["newPendingTransactions"]`, deliver, started)
		}
	}
	if whole {
		return c.relay(ctx, ask(true).orElse(ask(false)))
	}
	return c.relay(ctx, ask(false))
}

// Syncing relays the active node's syncing subscription, as Pending does its transactions.
func (c *Client) Syncing(ctx context.Context, deliver func(json.RawMessage)) (stop func(), err error) {
	subscribe := subscribeFunc(func(ctx context.Context, n *Node, started func()) error {
		return n.subscribe(ctx, `["syncing"]`, deliver, started)
	})
	return c.relay(ctx, subscribe.orElse(func(ctx context.Context, n *Node, started func()) error {
		return n.pollSyncing(ctx, deliver, started)
	}))
}

// relay is keepSubscribed, if the first try starts.
func (c *Client) relay(ctx context.Context, run subscribeFunc) (stop func(), err error) {
	first := make(chan error, 1)
	stop = c.keepSubscribed(func(err error) {
		select {
		case first <- err:
		default:
		}
	}, run)
	select {
	case err = <-first:
	case <-ctx.Done():
		err = ctx.Err()
	case <-c.ctx.Done():
		err = net.ErrClosed
	}
	if err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

// orElse turns to fallback if the node refuses run, in whatever words.
func (run subscribeFunc) orElse(fallback subscribeFunc) subscribeFunc {
	return func(ctx context.Context, n *Node, started func()) error {
		accepted := false
		err := run(ctx, n, func() { accepted = true; started() })
		if !accepted && (errors.Is(err, ErrNoSubscriptions) || errors.As(err, new(*api.Error))) {
			return fallback(ctx, n, started)
		}
		return err
	}
}

// fetchingTransactions wraps deliver for a node that may give hashes, though it was asked for
// whole transactions. One that the node no longer has is left out.
func (n *Node) fetchingTransactions(ctx context.Context, deliver func(json.RawMessage)) func(json.RawMessage) {
	return func(item json.RawMessage) {
		if bytes.HasPrefix(item, []byte(`"`)) {
			item, _ = n.forward(ctx, "eth_getTransactionByHash", fmt.Appendf(nil, "[%s]", item))
		}
		if bytes.HasPrefix(item, []byte("{")) {
			deliver(item)
		}
	}
}

// pollPending stands in for the subscription with a filter, which the node drops once it is left idle.
func (n *Node) pollPending(ctx context.Context, whole bool, deliver func(json.RawMessage), started func()) error {
	var params json.RawMessage
	if whole {
		params = json.RawMessage("[true]")
	}
	id, err := n.forward(ctx, "eth_newPendingTransactionFilter", params)
	if err != nil {
		return err
	}
	started()
	for retry.Sleep(ctx, pendingPoll) == nil {
		result, err := n.forward(ctx, "eth_getFilterChanges", json.RawMessage("["+string(id)+"]"))
		if err != nil {
			return err
		}
		var items []json.RawMessage
		if json.Unmarshal(result, &items) != nil || items == nil {
			return ErrNoFilter
		}
		for _, item := range items {
			deliver(item)
		}
	}
	return ctx.Err()
}

// pollSyncing stands in for the subscription with eth_syncing. It delivers each change, in geth's envelope.
func (n *Node) pollSyncing(ctx context.Context, deliver func(json.RawMessage), started func()) error {
	var last json.RawMessage
	for {
		status, err := n.forward(ctx, "eth_syncing", nil)
		if err != nil {
			return err
		}
		if last == nil {
			started()
		}
		if string(status) != "false" {
			status = fmt.Appendf(nil, `{"syncing":true,"status":%s}`, status)
		}
		if !bytes.Equal(status, last) {
			deliver(status)
		}
		last = status
		if err := retry.Sleep(ctx, n.client.cfg.HealthInterval); err != nil {
			return err
		}
	}
}
