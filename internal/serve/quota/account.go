package quota

import (
	"cmp"
	"maps"
	"sync/atomic"

	"golang.org/x/time/rate"
)

// account is what a client's two Clients share.
type account struct {
	identity
	guard     *Guard
	usage     *usage
	overrides atomic.Pointer[Limits]

	requests, handshakes *rate.Limiter
	bytes                Counter

	// Each is nil until it is needed. They are guarded by Guard.mu.
	limited, exempted *Client
}

var noOverrides Limits

// account returns a client's account. It needs mu.
func (g *Guard) account(id identity) *account {
	if a := g.accounts[id]; a != nil {
		return a
	}
	if len(g.accounts) >= g.pruneAt {
		maps.DeleteFunc(g.accounts, func(_ identity, a *account) bool { return a.idle() })
		g.pruneAt = 2*len(g.accounts) + 64
	}
	a := &account{identity: id, guard: g, usage: g.usage(id.label)}
	overrides := cmp.Or(g.overrides[id.holder], &noOverrides)
	a.overrides.Store(overrides)
	a.requests = perSecond(cmp.Or(overrides[ClientRate], g.Max(ClientRate)))
	a.handshakes = perSecond(g.Max(AddressHandshakes))
	if id.holder != loopbackHolder { // whose connections share nothing
		g.accounts[id] = a
	}
	return a
}

func perSecond(n int) *rate.Limiter { return rate.NewLimiter(rate.Limit(n), n) }

func (a *account) client(exempt bool) *Client {
	c := &a.limited
	if exempt {
		c = &a.exempted
	}
	if *c == nil {
		*c = newClient(a, exempt)
	}
	return *c
}

func (a *account) held() (sum amounts) {
	for _, c := range []*Client{a.limited, a.exempted} {
		if c != nil {
			sum = sum.plus(c.held)
		}
	}
	return sum
}

// idle reports whether the client may be forgotten. One that has spent a rate is remembered, or reconnecting would refill it.
func (a *account) idle() bool {
	full := func(l *rate.Limiter) bool { return l.Tokens() >= float64(l.Burst()) }
	return a.held() == amounts{} && full(a.requests) && full(a.handshakes)
}

// SetKeys says, by their IDs, whose the API keys are from now on. Their limits change at once, and
// their filters move with them. Their connections move with the next Assign or Reassign.
func (g *Guard) SetKeys(keys map[string]Key) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for id, held := range g.stored {
		g.pools.add(g.holderOfKey(id), held.negated())
	}
	g.keys, g.listOwners = keys, ownersByName(keys)
	for id, held := range g.stored {
		h := g.holderOfKey(id)
		g.usage(h.label)
		g.pools.add(h, held)
	}

	before := g.overrides
	g.overrides = make(map[holder]*Limits, len(keys))
	for id, key := range keys {
		g.overrides[g.holderOfKey(id)] = new(key.Limits)
	}
	for h := range before {
		if g.overrides[h] == nil {
			delete(g.accounts, identity{holder: h})
			if h.label != keyLabel {
				delete(g.usages, h.label)
			}
		}
	}
	for h, overrides := range g.overrides {
		if a := g.accounts[identity{holder: h}]; a != nil {
			n := cmp.Or(overrides[ClientRate], g.Max(ClientRate))
			a.overrides.Store(overrides)
			a.requests.SetLimit(rate.Limit(n))
			a.requests.SetBurst(n)
		}
	}
}
