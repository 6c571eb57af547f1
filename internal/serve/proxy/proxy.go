// Package proxy passes clients' calls on to the upstream: those that the allow
// rule permits, the node's own filters, and the subscriptions that are relayed. It reads no request and writes no reply.
package proxy

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver/poll"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/serve/access"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams"
	"github.com/ethpush/ethpush/internal/upstream"
)

// Proxy is safe for concurrent use.
type Proxy struct {
	upstream *upstream.Client
	journal  *journal.Journal
	cores    *fair.Semaphore
	allow    access.Methods
	secret   filterSecret
	relays   map[Relayed]*relay
	// late is when the upstream last took too long over a receipt that the journal had.
	late atomic.Pointer[time.Time]
}

// Call is a client's request.
type Call struct {
	Client *quota.Client
	// Room is the memory for its reply.
	Room *quota.Room
	// Owner names the API key; it is empty on a server without keys.
	Owner  string
	Method string
	Params []byte
}

// New returns a proxy that keeps its one record among the HTTP filters in store.
func New(up *upstream.Client, j *journal.Journal, cores *fair.Semaphore, allow access.Methods, store poll.Store) *Proxy {
	return &Proxy{
		upstream: up, journal: j, cores: cores, allow: allow, secret: filterSecret{store: store},
		relays: newRelays(),
	}
}

// Pass passes a call on, if the allow rule permits it.
func (p *Proxy) Pass(ctx context.Context, c Call) ([]byte, error) {
	switch {
	case !access.Forwardable(c.Method), strings.HasPrefix(c.Method, "ethpush_"):
		return nil, api.Errorf(api.CodeMethodNotFound, "the method %s does not exist", streams.Quote(c.Method))
	case !p.allow.Permit(c.Method):
		return nil, api.Errorf(api.CodeMethodNotFound, "the method %s is not available here; the operator can pass it on with --allow", c.Method)
	case upstream.MakesFilter(c.Method):
		return p.newFilter(ctx, c)
	}
	return p.forward(ctx, c)
}

// forward is the only way to the upstream. It sends the method that was checked, in an envelope of our own.
func (p *Proxy) forward(ctx context.Context, c Call) ([]byte, error) {
	c.Client.Forwarded()
	result, err := p.upstream.Forward(upstream.WithCaller(ctx, upstream.Caller{Client: c.Client, Room: c.Room}), c.Method, c.Params)
	if errors.Is(err, upstream.ErrReplyTooLarge) {
		return nil, c.Client.Refuse(quota.ForwardBytes)
	}
	return result, err
}

// Accounts is eth_accounts. It hides the node's accounts from those who can't use them.
func (p *Proxy) Accounts(ctx context.Context, c Call) ([]byte, error) {
	if p.allow.Permit(c.Method) || p.allow.Permit("eth_sendTransaction") {
		return p.forward(ctx, c)
	}
	return []byte("[]"), nil
}
