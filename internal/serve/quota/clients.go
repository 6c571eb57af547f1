package quota

import (
	"maps"
	"sync"
)

// Clients counts connections, in all and by client. It is safe for concurrent use.
type Clients struct {
	guard *Guard

	mu          sync.Mutex
	byName      map[string]*Client
	connections int
	// pruneAt is the size at which byName is next cleared of clients that have left.
	pruneAt int
}

// Connection is how one connection is counted. The zero value isn't yet.
type Connection struct {
	client          *Client
	counted, closed bool
}

// NewClients returns a count of no connections.
func NewClients(guard *Guard) *Clients { return &Clients{guard: guard, byName: map[string]*Client{}} }

// Assign counts a connection, from now on as the named client's; the empty name is
// exempt. If a limit forbids that, it is returned, for the caller to Refuse by.
func (cs *Clients) Assign(conn *Connection, name string) (c *Client, passed *Limit) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if name != "" {
		c = cs.named(name)
	} else if c = conn.client; c == nil || !c.exempt {
		c = newExemptClient(cs.guard)
	}
	switch {
	case conn.closed, conn.counted && conn.client == c:
		return c, nil
	case !conn.counted && cs.connections >= cs.guard.Max(Connections):
		return nil, new(Connections)
	case c.connections >= c.Max(ClientConnections):
		return nil, new(ClientConnections)
	}
	cs.uncount(conn)
	conn.counted, conn.client = true, c
	cs.connections++
	c.connections++
	return c, nil
}

// Counted reports whether a connection is within the limits, and still open.
func (cs *Clients) Counted(conn *Connection) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return conn.counted
}

// Close stops counting a connection, for good. It reports whether this is the first call.
func (cs *Clients) Close(conn *Connection) (first bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.uncount(conn)
	first, conn.closed = !conn.closed, true
	return first
}

func (cs *Clients) uncount(conn *Connection) {
	if !conn.counted {
		return
	}
	cs.connections--
	conn.client.connections--
	conn.counted, conn.client = false, nil
}

func (cs *Clients) named(name string) *Client {
	if c := cs.byName[name]; c != nil {
		return c
	}
	if len(cs.byName) >= cs.pruneAt {
		// One that has spent its rate is remembered, or reconnecting would refill it.
		maps.DeleteFunc(cs.byName, func(_ string, c *Client) bool {
			return c.connections == 0 && c.rate.Tokens() >= float64(c.rate.Burst())
		})
		cs.pruneAt = 2*len(cs.byName) + 64
	}
	c := newClient(cs.guard)
	cs.byName[name] = c
	return c
}
