package rpc

import (
	"sync"

	"golang.org/x/time/rate"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver/stream"
	"github.com/ethpush/ethpush/internal/serve/quota"
)

// client is what one API key or address is using. The nil client is exempt from the limits.
type client struct {
	guard *quota.Guard
	rate  *rate.Limiter
	turns stream.Turns
	bytes quota.Counter
	links int // guarded by clients.mu
}

func (c *client) request() *api.Error {
	if c == nil || c.rate.Allow() {
		return nil
	}
	return c.guard.Refuse(&c.guard.ClientRate)
}

func (c *client) walks() stream.Turns {
	if c == nil {
		return nil
	}
	return c.turns
}

// clients counts connections, in all and by client.
type clients struct {
	guard *quota.Guard

	mu     sync.Mutex
	byName map[string]*client
	links  int
	// tidyAt is the size at which byName is next cleared of clients that have left.
	tidyAt int
}

func newClients(guard *quota.Guard) *clients {
	return &clients{guard: guard, byName: map[string]*client{}}
}

// assign counts a connection, from now on as the named client's; the empty name
// is exempt. It returns the limit that forbids that, if one does.
func (cs *clients) assign(l *link, name string) (c *client, passed *int) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	g := cs.guard
	if name != "" {
		c = cs.named(name)
	}
	switch {
	case l.closed, l.counted && l.client == c:
		return c, nil
	case !l.counted && cs.links >= g.Connections:
		return nil, &g.Connections
	case c != nil && c.links >= g.ClientConnections:
		return nil, &g.ClientConnections
	}
	cs.uncount(l)
	l.counted, l.client = true, c
	if cs.links++; c != nil {
		c.links++
	}
	return c, nil
}

func (cs *clients) uncount(l *link) {
	if !l.counted {
		return
	}
	if cs.links--; l.client != nil {
		l.client.links--
	}
	l.counted, l.client = false, nil
}

func (cs *clients) named(name string) *client {
	if c := cs.byName[name]; c != nil {
		return c
	}
	if len(cs.byName) >= cs.tidyAt {
		// One that has spent its rate is remembered, or reconnecting would refill it.
		for name, c := range cs.byName {
			if c.links == 0 && c.rate.Tokens() >= float64(c.rate.Burst()) {
				delete(cs.byName, name)
			}
		}
		cs.tidyAt = 2*len(cs.byName) + 64
	}
	g := cs.guard
	c := &client{guard: g, rate: rate.NewLimiter(rate.Limit(g.ClientRate), g.ClientRate), turns: stream.NewTurns(g.ClientCatchUps)}
	cs.byName[name] = c
	return c
}

// allowance is the memory that one request and its reply hold of their client's.
type allowance struct {
	client *client
	held   quota.Counter
}

// reserve takes n more bytes, if the client has them left. With zero it only checks for an overdraft.
func (a *allowance) reserve(n int) *api.Error {
	if c := a.client; c != nil && !c.bytes.Take(n, c.guard.ClientBytes) {
		return c.guard.Refuse(&c.guard.ClientBytes)
	}
	a.held.Add(n)
	return nil
}

// overdraw takes n more bytes regardless, for a reply that must not be lost.
func (a *allowance) overdraw(n int) {
	if a.client != nil {
		a.client.bytes.Add(n)
	}
	a.held.Add(n)
}

func (a *allowance) release() { a.overdraw(-a.held.Used()) }
