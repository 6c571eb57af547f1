package nodes

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// imitation is a Profile in use.
type imitation struct {
	Profile

	mu        sync.Mutex
	hits      Hits
	tracing   int
	calls     int // in this period
	periodEnd time.Time
}

// admit refuses what is over a limit. done ends the round trip.
func (m *imitation) admit(x *Exchange) (done func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	batch := m.Batch
	if x.overSocket() && m.SocketBatch.Max > 0 {
		batch = m.SocketBatch
	}
	if batch.exceededBy(len(x.Calls)) {
		m.hits.Batch++
		x.refuse(batch.Reply, x.Calls...)
		x.Body = (&Exchange{Calls: []*Call{{ID: json.RawMessage("null"), Error: x.Calls[0].Error}}}).Encode()
		return func() {}
	}
	if now := time.Now(); now.After(m.periodEnd) {
		m.calls, m.periodEnd = 0, now.Add(m.RatePeriod)
	}
	var traces []*Call
	for _, c := range x.Calls {
		switch m.calls++; {
		case m.Rate.exceededBy(m.calls):
			m.hits.Rate++
			x.refuse(m.Rate.Reply, c)
		case c.hasPrefix(m.Disabled...):
			x.refuse(m.NoMethod, c)
		case x.Batch && m.BatchedDebug != Reply{} && c.hasPrefix("debug_"):
			m.hits.BatchedDebug++
			x.refuse(m.BatchedDebug, c)
		case c.hasPrefix("debug_trace"):
			traces = append(traces, c)
		}
	}
	if len(traces) == 0 {
		return func() {}
	}
	if m.Traces.exceededBy(m.tracing + 1) {
		m.hits.Traces++
		x.refuse(m.Traces.Reply, traces...)
		return func() {}
	}
	m.tracing++
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.tracing--
	}
}

// refuse gives a limit's reply to calls, or to all if it comes with an HTTP status.
func (x *Exchange) refuse(reply Reply, calls ...*Call) {
	if !x.Batch {
		reply.Status = cmp.Or(reply.LoneStatus, reply.Status)
	}
	whole := reply.Status != 0 && !x.overSocket()
	if whole {
		calls = x.Calls
	}
	for _, c := range calls {
		reply.give(c)
	}
	if whole {
		x.Status, x.Body = reply.Status, x.Encode()
	}
}

// backend gets the node's answers to calls.
type backend func(context.Context, []*Call) error

// answer gets the node's answers, and makes them the profile's.
func (m *imitation) answer(ctx context.Context, ask backend, calls []*Call) error {
	asked := make([]*Call, len(calls))
	for i, c := range calls {
		asked[i] = m.forGeth(c)
	}
	if err := ask(ctx, asked); err != nil {
		return err
	}
	for i, c := range calls {
		c.Result, c.Error = asked[i].Result, asked[i].Error
		if c.Method == "web3_clientVersion" && m.Version != "" {
			c.Result = mustMarshal(m.Version)
		}
		m.rewriteTrace(c)
	}
	gone, err := m.forget(ctx, ask, calls)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hits.Gone += gone
	return err
}

func (c *Call) hasPrefix(prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(c.Method, prefix) })
}

// limitedListener closes the connections that are over the profile's limit.
type limitedListener struct {
	net.Listener
	proxy *Proxy
	open  atomic.Int64
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		m := l.proxy.imitation.Load()
		if m.Connections == 0 || l.open.Load() < int64(m.Connections) {
			l.open.Add(1)
			return &countedConn{conn, sync.OnceFunc(func() { l.open.Add(-1) })}, nil
		}
		m.mu.Lock()
		m.hits.Connections++
		m.mu.Unlock()
		_ = conn.Close()
	}
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c *countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
