package quota

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/fair"
)

// Unlimited is what Client.Max gives for a limit that the client is exempt from. Adding to it overflows.
const Unlimited = math.MaxInt

// Client is what one name, API key or address is using. One that also comes by
// loopback has a second Client for that, which is exempt. It is safe for concurrent use.
type Client struct {
	*account
	exempt bool

	turns *fair.Client
	polls atomic.Pointer[pollSlots]
	held  amounts // by its connections; guarded by Guard.mu
}

func newClient(a *account, exempt bool) *Client {
	c := &Client{account: a, exempt: exempt}
	c.turns = fair.NewClient(func() int { return c.Max(ClientCatchUps) })
	return c
}

// Max returns a limit's value for this client. It may change when the keys are read again.
func (c *Client) Max(l Limit) int {
	if own := c.overrides.Load()[l]; own > 0 {
		return own
	}
	if c.exempt && l.OfClient() {
		return Unlimited
	}
	return c.guard.Max(l)
}

// Refuse counts and logs a refusal of this client by a limit, and returns the error that names it.
func (c *Client) Refuse(l Limit) *api.Error { return refuse(c.account, LimitFlags[l], c.Max(l)) }

// Expire is Refuse for a timeout.
func (c *Client) Expire(t Timeout) *api.Error {
	return refuse(c.account, TimeoutFlags[t], c.guard.Duration(t))
}

// Sent counts what the client has been sent.
func (c *Client) Sent(notifications, bytes int) {
	c.usage.notifications.Add(notifications)
	c.usage.bytes.Add(bytes)
}

// Forwarded counts a call of the client's that was passed on to an upstream.
func (c *Client) Forwarded() { c.usage.forwarded.Add(1) }

// TakeRequest counts a request against the client's rate, or returns the refusal.
func (c *Client) TakeRequest() *api.Error {
	if c.Max(ClientRate) == Unlimited || c.requests.Allow() {
		return nil
	}
	return c.Refuse(ClientRate)
}

// handshakeWait is the longest that a TLS handshake waits for its turn.
const handshakeWait = 10 * time.Second

// AwaitHandshake waits until the client may have another TLS handshake, which
// takes far more work than a request. It refuses one that would wait too long.
func (c *Client) AwaitHandshake(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeWait)
	defer cancel()
	if c.exempt || c.handshakes.Wait(ctx) == nil {
		return nil
	}
	return c.Refuse(AddressHandshakes)
}

// Turns is the client as the cores know it.
func (c *Client) Turns() *fair.Client { return c.turns }

// Polls has a slot for each of the client's polls that may run at once. It is nil for an exempt client.
func (c *Client) Polls() *semaphore.Weighted {
	for most := c.Max(ClientCatchUps); most != Unlimited; {
		slots := c.polls.Load()
		if slots != nil && slots.most == most {
			return slots.Weighted
		}
		c.polls.CompareAndSwap(slots, &pollSlots{semaphore.NewWeighted(int64(most)), most}) // it is new, or its key's line has changed
	}
	return nil
}

type pollSlots struct {
	*semaphore.Weighted
	most int
}

// Subscribe counts a subscription that no connection holds, with n entries, until release is called.
func (c *Client) Subscribe(n int) (release func(), _ error) {
	one := amounts{subscriptions: 1, entries: n}
	c.guard.mu.Lock()
	passed := c.passed(one)
	if passed == nil {
		c.add(one)
	}
	if c.guard.mu.Unlock(); passed != nil {
		return nil, c.Refuse(*passed)
	}
	return func() {
		c.guard.mu.Lock()
		defer c.guard.mu.Unlock()
		c.add(one.negated())
	}, nil
}

// passed returns the limit that keeps the client's connections from holding more, or nil. It needs Guard.mu.
func (c *Client) passed(more amounts) *Limit {
	if passed := c.guard.pools.passed(c.holder, more); passed != nil {
		return passed
	}
	for _, b := range clientBounds {
		held := c.held
		if c.overrides.Load()[b.limit] > 0 { // then loopback counts too
			held = c.account.held()
		}
		if r := b.resource; more[r] > 0 && held[r]+more[r] > c.Max(b.limit) {
			return new(b.limit)
		}
	}
	return nil
}

// add counts more, which may be negative, whatever the limits. It needs Guard.mu.
func (c *Client) add(more amounts) {
	c.held = c.held.plus(more)
	c.guard.pools.add(c.holder, more)
}
