package quota

import (
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/ethpush/ethpush/api"
)

// Client is what one API key or address is using. The nil client is exempt from the limits.
type Client struct {
	guard       *Guard
	rate        *rate.Limiter
	walks       *semaphore.Weighted
	bytes       Counter
	connections int // guarded by Clients.mu
}

func newClient(g *Guard) *Client {
	return &Client{
		guard: g,
		rate:  rate.NewLimiter(rate.Limit(g.Max(ClientRate)), g.Max(ClientRate)),
		walks: semaphore.NewWeighted(int64(g.Max(ClientCatchUps))),
	}
}

// TakeRequest counts a request against the client's rate, or returns the refusal.
func (c *Client) TakeRequest() *api.Error {
	if c == nil || c.rate.Allow() {
		return nil
	}
	return c.guard.Refuse(ClientRate)
}

// Walks has a slot for each of the client's catch-ups and polls that may run at once. It is nil for the nil client.
func (c *Client) Walks() *semaphore.Weighted {
	if c == nil {
		return nil
	}
	return c.walks
}

// Memory is what one request and its reply hold of their client's bytes.
type Memory struct {
	Client *Client
	held   Counter
}

// Reserve takes n more bytes, if the client has them left. With zero it only checks for an overdraft.
func (m *Memory) Reserve(n int) *api.Error {
	if c := m.Client; c != nil && !c.bytes.Take(n, c.guard.Max(ClientBytes)) {
		return c.guard.Refuse(ClientBytes)
	}
	m.held.Add(n)
	return nil
}

// Overdraw takes n more bytes regardless, for a reply that must not be lost.
func (m *Memory) Overdraw(n int) {
	if m.Client != nil {
		m.Client.bytes.Add(n)
	}
	m.held.Add(n)
}

// Release gives it all back.
func (m *Memory) Release() { m.Overdraw(-m.held.Used()) }
