package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/ethpush/ethpush/api"
)

// subscription is a stream that a server has accepted, on a socket, by reads or as an HTTP filter.
type subscription interface {
	// next waits for the message after cursor, which is empty before the first.
	next(ctx context.Context, cursor string) (message, error)
	close()
}

// message is an item, a progress marker or a page.
type message struct {
	raw      json.RawMessage
	cursor   string
	progress *api.Progress
	server   *server
}

// follower is one run of a stream, across its connections.
type follower struct {
	req  streamRequest
	opts Options
	// subscribe starts a subscription, and returns it with the request that did so.
	subscribe func(context.Context, *server, streamRequest, wireOptions) (subscription, []byte, error)
	// handle takes a message, and says whether it wants another.
	handle func(message) (bool, error)

	cursor   string  // of the last message that handle finished with
	accepted bool    // some server has accepted this subscription
	endedAt  *string // the cursor at which a server last ended the subscription
	pause    backoff
}

// stopped carries handle's wish to stop, and its error if it had one.
type stopped struct{ err error }

func (stopped) Error() string { return "stopped by the caller" }

// follow passes a stream's messages to handle until that wants no more.
func (c *Client) follow(ctx context.Context, filter streamFilter, opts Options, handle func(message) (bool, error)) error {
	return (&follower{opts: opts, subscribe: subscribe, handle: handle}).follow(ctx, c, filter)
}

func (f *follower) follow(ctx context.Context, c *Client, filter streamFilter) error {
	servers, err := c.servers()
	if err != nil {
		return err
	}
	if f.req, err = filter.request(); err != nil {
		return err
	}
	f.cursor = f.opts.Cursor

	// One server's refusal is not final: another may retain more, or
	// have seen the cursor's branch. Each gets one try from the same cursor.
	var refusal error
	var tried int
	for i := 0; ; i++ {
		before := f.cursor
		err := f.run(ctx, servers[i%len(servers)])
		if stop, ok := errors.AsType[stopped](err); ok {
			return stop.err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if f.cursor != before {
			refusal, tried = nil, 0
			f.pause = backoff{}
		}
		switch _, answered := errors.AsType[*api.Error](err); {
		case !f.retryable(err):
			if refusal == nil || answered {
				refusal = err
			}
		case errors.Is(err, errDropped) || answered:
			// This server works, or soon will, so the others' refusals can wait.
			refusal, tried = nil, 0
		}
		if refusal != nil {
			if tried++; tried == len(servers) {
				return refusal
			}
			continue
		}
		if f.opts.OnRetry != nil {
			f.opts.OnRetry(err)
		}
		if err := f.pause.wait(ctx); err != nil {
			return err
		}
	}
}

// run follows the stream on one server until that fails.
func (f *follower) run(ctx context.Context, server *server) error {
	sub, request, err := f.subscribe(ctx, server, f.req, f.opts.wire(f.cursor))
	if err != nil {
		return server.wrap(err)
	}
	defer sub.close()
	f.accepted = true
	if r, ok := sub.(*reader); ok && f.cursor == "" && !r.started {
		f.cursor = r.opts.Cursor // a start that is yet to come has no marker, but is fixed all the same
	}
	if f.opts.OnSubscribe != nil {
		f.opts.OnSubscribe(request)
	}
	for ctx.Err() == nil {
		m, err := sub.next(ctx, f.cursor)
		if err != nil {
			return server.wrap(f.explain(err))
		}
		if m.cursor == "" {
			return stopped{server.wrap(errNoCursor)}
		}
		m.server = server
		if more, err := f.handle(m); !more {
			return stopped{err}
		}
		f.cursor = m.cursor
	}
	return ctx.Err()
}

// errDropped marks the loss of a connection on which the subscription had been accepted.
var errDropped = errors.New("connection lost")

// explain says why an accepted subscription failed. When the server ends a
// subscription, subscribing again from the same cursor gets the error with its data;
// the shorter one in the close frame is used only if that doesn't happen.
func (f *follower) explain(err error) error {
	if ended := closeError(err); ended != nil {
		// Asking again about a deleted list could find a new one of the same name.
		if listNotFound(ended) || f.endedAt != nil && *f.endedAt == f.cursor {
			return ended
		}
		f.endedAt = new(f.cursor)
	}
	_, answered := errors.AsType[*api.Error](err)
	if _, refused := errors.AsType[*httpError](err); answered || refused {
		return err
	}
	return fmt.Errorf("%w: %w", errDropped, err)
}

// retryable reports whether the same request to the same server may work later.
func (f *follower) retryable(err error) bool {
	if rpc, ok := errors.AsType[*api.Error](err); ok {
		switch rpc.Code {
		case api.CodeInternal:
			return true
		case api.CodeNotFound:
			return !listNotFound(rpc)
		case api.CodeUnknownBlock:
			return rpc.Details().Reason == api.ReasonBehind
		case api.CodeLimit:
			// A filter that was once accepted isn't too large, so the server is busy.
			return f.accepted
		}
		return false
	}
	if refused, ok := errors.AsType[*httpError](err); ok {
		switch refused.status {
		case http.StatusTooManyRequests, http.StatusServiceUnavailable:
			return true
		case http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestEntityTooLarge:
			return false
		}
		// A gateway whose server is down answers 502 or 504.
		return f.accepted || f.opts.WaitForServer && refused.status >= http.StatusInternalServerError
	}
	return (f.accepted || f.opts.WaitForServer) && websocket.CloseStatus(err) != websocket.StatusMessageTooBig
}

func listNotFound(err *api.Error) bool {
	return err.Code == api.CodeNotFound && strings.HasPrefix(err.Message, api.ListNotFound)
}

var errNoCursor = errors.New("a message has no cursor: check that this is an ethpush server")

// parseMessage gives a malformed message no cursor.
func parseMessage(raw json.RawMessage) message {
	var head struct {
		Cursor   string    `json:"cursor"`
		Progress *struct{} `json:"progress"`
	}
	m := message{raw: raw}
	if json.Unmarshal(raw, &head) == nil && (head.Progress == nil || json.Unmarshal(raw, &m.progress) == nil) {
		m.cursor = head.Cursor
	}
	return m
}

// backoff is a pause that doubles from 100 ms to 5 s.
type backoff struct{ last time.Duration }

func (b *backoff) wait(ctx context.Context) error {
	b.last = min(max(2*b.last, 100*time.Millisecond), 5*time.Second)
	// The jitter spreads out the clients of a server that has just restarted.
	return sleep(ctx, b.last/2+rand.N(b.last/2))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
