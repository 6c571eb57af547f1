package quota

import (
	"sync/atomic"
	"time"

	"github.com/ethpush/ethpush/api"
)

// Connection counts one connection and its subscriptions, for whichever client it is now of. It is safe for concurrent use.
type Connection struct {
	guard  *Guard
	client atomic.Pointer[Client]

	// These are guarded by guard.mu.
	peer   Peer
	held   amounts
	closed bool
}

// Connect counts a new connection, as Assign does. It returns one even if a limit keeps it from being counted.
func (g *Guard) Connect(p Peer) (conn *Connection, passed *Limit) {
	conn = &Connection{guard: g}
	_, passed = conn.Assign(p)
	return conn, passed
}

// Assign counts the connection, from now on as the peer's. If a limit forbids that,
// it is returned, for the caller to Refuse by, and what is counted stays as it was.
func (conn *Connection) Assign(p Peer) (c *Client, passed *Limit) {
	conn.guard.mu.Lock()
	defer conn.guard.mu.Unlock()
	c, old, one := conn.clientOf(p), conn.Client(), amounts{connections: 1}
	switch counted := conn.held[connections] > 0; {
	case conn.closed, counted && c == old:
	case counted:
		old.add(one.negated())
		passed = c.passed(one)
		if old.add(one); passed == nil {
			conn.move(p, c)
		}
	default:
		conn.move(p, c)
		if passed = c.passed(one); passed == nil {
			conn.add(one)
		}
	}
	return c, passed
}

// Reassign moves the connection to its key's present client, whatever the limits.
func (conn *Connection) Reassign() *Client {
	conn.guard.mu.Lock()
	defer conn.guard.mu.Unlock()
	conn.move(conn.peer, conn.clientOf(conn.peer))
	return conn.Client()
}

func (conn *Connection) clientOf(p Peer) *Client {
	if p == Loopback && conn.peer == Loopback {
		return conn.Client()
	}
	return conn.guard.account(conn.guard.identify(p)).client(p.Exempt)
}

func (conn *Connection) move(p Peer, c *Client) {
	if old := conn.client.Swap(c); old != nil {
		old.add(conn.held.negated())
	}
	conn.peer = p
	c.add(conn.held)
}

func (conn *Connection) add(more amounts) {
	conn.held = conn.held.plus(more)
	conn.Client().add(more)
}

// Client returns whose the connection is.
func (conn *Connection) Client() *Client { return conn.client.Load() }

// Max is that of the connection's Client, as are Refuse and Expire.
func (conn *Connection) Max(l Limit) int { return conn.Client().Max(l) }

func (conn *Connection) Refuse(l Limit) *api.Error { return conn.Client().Refuse(l) }

func (conn *Connection) Expire(t Timeout) *api.Error { return conn.Client().Expire(t) }

// Duration returns a timeout's value.
func (conn *Connection) Duration(t Timeout) time.Duration { return conn.guard.Duration(t) }

// OverLimit reports whether the connection is open, but a limit has kept it from being counted.
func (conn *Connection) OverLimit() bool {
	conn.guard.mu.Lock()
	defer conn.guard.mu.Unlock()
	return conn.held[connections] == 0 && !conn.closed
}

// Close stops counting the connection, for good, though not its subscriptions. It reports whether this is the first call.
func (conn *Connection) Close() (first bool) {
	conn.guard.mu.Lock()
	defer conn.guard.mu.Unlock()
	conn.add(amounts{connections: -conn.held[connections]})
	first, conn.closed = !conn.closed, true
	return first
}

// Subscribe counts one more subscription, with n entries, or returns the refusal.
func (conn *Connection) Subscribe(n int) error {
	if passed := conn.take(amounts{subscriptions: 1, entries: n}); passed != nil {
		return conn.Refuse(*passed)
	}
	return nil
}

func (conn *Connection) take(more amounts) (passed *Limit) {
	conn.guard.mu.Lock()
	defer conn.guard.mu.Unlock()
	if conn.held[subscriptions] >= conn.Max(Subscriptions) {
		return new(Subscriptions)
	}
	if passed = conn.Client().passed(more); passed == nil {
		conn.add(more)
	}
	return passed
}

// Unsubscribe undoes Subscribe.
func (conn *Connection) Unsubscribe(n int) {
	conn.guard.mu.Lock()
	defer conn.guard.mu.Unlock()
	conn.add(amounts{subscriptions: -1, entries: -n})
}

// UnsubscribeAll undoes every Subscribe.
func (conn *Connection) UnsubscribeAll() {
	conn.guard.mu.Lock()
	defer conn.guard.mu.Unlock()
	conn.add(amounts{subscriptions: -conn.held[subscriptions], entries: -conn.held[entries]})
}
