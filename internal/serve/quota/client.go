package quota

import (
	"math"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/ethpush/ethpush/api"
)

// Unlimited is what Client.Max gives for a limit that the client is exempt from. Adding to it overflows.
const Unlimited = math.MaxInt

// Client is what one API key or address is using. A connection that is exempt
// from the limits on clients is a Client of its own. It is safe for concurrent use.
type Client struct {
	guard  *Guard
	exempt bool
	usage  *usage

	rate        *rate.Limiter
	walks       *semaphore.Weighted
	bytes       Counter
	connections int // guarded by Clients.mu
}

// usage is what clients have been served.
type usage struct{ notifications, bytes, forwarded Counter }

func newClient(g *Guard) *Client {
	return &Client{
		guard: g,
		usage: new(usage),
		rate:  rate.NewLimiter(rate.Limit(g.Max(ClientRate)), g.Max(ClientRate)),
		walks: semaphore.NewWeighted(int64(g.Max(ClientCatchUps))),
	}
}

func newExemptClient(g *Guard) *Client { return &Client{guard: g, exempt: true, usage: new(usage)} }

// Max returns a limit's value for this client. It may change when the keys are read again.
func (c *Client) Max(l Limit) int {
	if c.exempt && l.OfClient() {
		return Unlimited
	}
	return c.guard.Max(l)
}

// Refuse counts a refusal of this client by a limit, and returns the error that names it.
func (c *Client) Refuse(l Limit) *api.Error { return refuse(c.guard.metrics, LimitFlags[l], c.Max(l)) }

// Sent counts what the client has been sent.
func (c *Client) Sent(notifications, bytes int) {
	c.usage.notifications.Add(notifications)
	c.usage.bytes.Add(bytes)
}

// Forwarded counts a call of the client's that was passed on to an upstream.
func (c *Client) Forwarded() { c.usage.forwarded.Add(1) }

// TakeRequest counts a request against the client's rate, or returns the refusal.
func (c *Client) TakeRequest() *api.Error {
	if c.exempt || c.rate.Allow() {
		return nil
	}
	return c.Refuse(ClientRate)
}

// Walks has a slot for each of the client's catch-ups and polls that may run at once. It is nil for an exempt client.
func (c *Client) Walks() *semaphore.Weighted { return c.walks }
