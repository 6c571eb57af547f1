// Package quota lists the bounds on what clients can make a server do: each
// one's flag, default and refusal. The packages that do the work enforce them.
package quota

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/metrics"
)

// Limits holds a value for each bound. Zero stands for the default.
type Limits struct {
	RequestBytes, BatchLength, JSONDepth, BatchReplyBytes int
	ForwardBytes                                          int
	FilterEntries, TotalEntries                           int
	Subscriptions, Filters, PollItems, PollBytes          int
	Connections, InFlight, Fragments                      int

	ClientConnections, ClientRate, ClientCatchUps, ClientBytes int

	FilterTimeout, ReadTimeout, WriteTimeout time.Duration
}

// Bound describes one field of Limits.
type Bound[T int | time.Duration] struct {
	Value   *T
	Flag    string
	Default T
	What    string
}

// Sizes describes the limits that are numbers.
func (l *Limits) Sizes() []Bound[int] {
	return []Bound[int]{
		{&l.RequestBytes, "max-request-bytes", 8 << 20, "bytes in one request"},
		{&l.BatchLength, "max-batch-length", 1000, "requests in one batch"},
		{&l.JSONDepth, "max-json-depth", 64, "levels of JSON nesting"},
		{&l.BatchReplyBytes, "max-batch-reply-bytes", 32 << 20, "bytes of replies to one batch"},
		{&l.ForwardBytes, "max-forward-bytes", 32 << 20, "bytes in the upstream's reply to a client's call"},
		{&l.FilterEntries, "max-filter-entries", 100_000, "list entries in one filter"},
		{&l.TotalEntries, "max-total-entries", 10_000_000, "list entries in all filters together"},
		{&l.Subscriptions, "max-subscriptions", 1000, "subscriptions on one connection"},
		{&l.Filters, "max-filters", 100_000, "HTTP filters"},
		{&l.PollItems, "max-poll-items", 10_000, "items in one poll's reply"},
		{&l.PollBytes, "max-poll-bytes", 16 << 20, "bytes in one poll's reply"},
		{&l.Connections, "max-connections", 100_000, "connections"},
		{&l.InFlight, "max-in-flight", 32, "requests in flight on one socket"},
		{&l.Fragments, "max-fragments", 65_536, "fragments in one WebSocket message"},
		{&l.ClientConnections, "max-client-connections", 1000, "connections of one client"},
		{&l.ClientRate, "max-client-rate", 1000, "requests a second from one client"},
		{&l.ClientCatchUps, "max-client-catchups", 4, "catch-ups and polls of one client at once"},
		{&l.ClientBytes, "max-client-bytes", 64 << 20, "bytes of one client's requests and unread replies"},
	}
}

// Times describes the limits that are durations.
func (l *Limits) Times() []Bound[time.Duration] {
	return []Bound[time.Duration]{
		{&l.FilterTimeout, "filter-timeout", 15 * time.Minute, "for an HTTP filter to go unpolled"},
		{&l.ReadTimeout, "read-timeout", 30 * time.Second, "for a request to arrive, once begun"},
		{&l.WriteTimeout, "write-timeout", time.Minute, "for a socket to take no bytes"},
	}
}

// Guard is a server's limits, with the defaults filled in.
type Guard struct {
	Limits
	// Entries counts the list entries of subscriptions and HTTP filters alike.
	Entries Counter
	metrics *metrics.Metrics
}

// NewGuard returns a guard that counts its refusals in m.
func NewGuard(limits Limits, m *metrics.Metrics) *Guard {
	g := &Guard{Limits: limits, metrics: m}
	fill(g.Sizes(), m)
	fill(g.Times(), m)
	return g
}

func fill[T int | time.Duration](bounds []Bound[T], m *metrics.Metrics) {
	for _, b := range bounds {
		*b.Value = cmp.Or(*b.Value, b.Default)
		m.Refusals.WithLabelValues(b.Flag) // a series that starts at zero shows its first refusal as an increase
	}
}

// Refuse counts a refusal by one of g's own fields, and returns the error that names it.
func (g *Guard) Refuse(field *int) *api.Error { return refuse(g, g.Sizes(), field) }

// Expire is Refuse for a duration.
func (g *Guard) Expire(field *time.Duration) *api.Error { return refuse(g, g.Times(), field) }

func refuse[T int | time.Duration](g *Guard, bounds []Bound[T], field *T) *api.Error {
	b := bounds[slices.IndexFunc(bounds, func(b Bound[T]) bool { return b.Value == field })]
	g.metrics.Refusals.WithLabelValues(b.Flag).Inc()
	return api.Errorf(api.CodeLimit, "over the limit of %v %s (--%s)", *field, b.What, b.Flag)
}

// Counter is an amount in use. It is safe for concurrent use.
type Counter struct{ n atomic.Int64 }

// Take adds n, unless that would pass most.
func (c *Counter) Take(n, most int) bool {
	for {
		old := c.n.Load()
		if old+int64(n) > int64(most) {
			return false
		}
		if c.n.CompareAndSwap(old, old+int64(n)) {
			return true
		}
	}
}

// Add adds n, which may be negative, whatever the limit.
func (c *Counter) Add(n int) { c.n.Add(int64(n)) }

// Used returns the amount.
func (c *Counter) Used() int { return int(c.n.Load()) }
