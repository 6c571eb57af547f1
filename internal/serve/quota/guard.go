package quota

import (
	"cmp"
	"log/slog"
	"sync"
	"time"

	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/store/lists"
)

// Guard is a server's bounds, its clients, and the pools that they share. It is safe for concurrent use.
type Guard struct {
	// Log hears of refusals. It may be set before the guard is used.
	Log *slog.Logger

	limits   Limits
	timeouts Timeouts
	metrics  *metrics.Metrics
	logged   logWindow

	requests, replies *budget

	mu        sync.Mutex
	keys      map[string]Key     // by ID
	overrides map[holder]*Limits // for each client that has a key
	accounts  map[identity]*account
	// pruneAt is the size at which accounts is next cleared of clients that have left.
	pruneAt int
	pools   pools
	// stored is what each key's HTTP filters hold. It follows the key from client to client.
	stored tally[string]
	usages map[string]*usage // by label

	listOwners map[string]lists.Owners // by name
	listUsages func() map[string]lists.Usage
}

// NewGuard returns a guard that reports to m.
func NewGuard(limits Limits, timeouts Timeouts, m *metrics.Metrics) *Guard {
	g := &Guard{
		Log: slog.New(slog.DiscardHandler), limits: limits, timeouts: timeouts, metrics: m,
		accounts: map[identity]*account{}, stored: tally[string]{}, usages: map[string]*usage{},
	}
	fillDefaults(g.limits[:], LimitFlags[:], m)
	fillDefaults(g.timeouts[:], TimeoutFlags[:], m)
	g.pools = newPools(&g.limits)
	g.requests, g.replies = newBudget(g.Max(TotalRequestBytes)), newBudget(g.Max(TotalReplyBytes))
	m.WatchClients(g.report)
	return g
}

func fillDefaults[T int | time.Duration](values []T, flags []Flag[T], m *metrics.Metrics) {
	for i, flag := range flags {
		values[i] = cmp.Or(values[i], flag.Default)
		m.Refusals.WithLabelValues(flag.Name) // a series that starts at zero shows its first refusal as an increase
	}
}

// Max returns a limit's value.
func (g *Guard) Max(l Limit) int { return g.limits[l] }

// Duration returns a timeout's value.
func (g *Guard) Duration(t Timeout) time.Duration { return g.timeouts[t] }
