package quota

import (
	"cmp"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/metrics"
)

// Guard is a server's bounds, and the pools that all its clients share. It is safe for concurrent use.
type Guard struct {
	limits   Limits
	timeouts Timeouts
	metrics  *metrics.Metrics

	filters Counter
	// entries counts the list entries of subscriptions and HTTP filters alike.
	entries Counter
}

// NewGuard returns a guard that counts its refusals in m.
func NewGuard(limits Limits, timeouts Timeouts, m *metrics.Metrics) *Guard {
	g := &Guard{limits: limits, timeouts: timeouts, metrics: m}
	fillDefaults(g.limits[:], LimitFlags[:], m)
	fillDefaults(g.timeouts[:], TimeoutFlags[:], m)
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

// Refuse counts a refusal by a limit, and returns the error that names it.
func (g *Guard) Refuse(l Limit) *api.Error { return refuse(g.metrics, LimitFlags[l], g.Max(l)) }

// Expire is Refuse for a timeout.
func (g *Guard) Expire(t Timeout) *api.Error {
	return refuse(g.metrics, TimeoutFlags[t], g.Duration(t))
}

func refuse[T int | time.Duration](m *metrics.Metrics, flag Flag[T], value T) *api.Error {
	m.Refusals.WithLabelValues(flag.Name).Inc()
	return api.Errorf(api.CodeLimit, "over the limit of %v %s (--%s)", value, flag.What, flag.Name)
}

// TakeOne counts one more in used, which l bounds, and its list entries in the
// server's total; or counts neither, and returns the refusal.
func (g *Guard) TakeOne(used *Counter, l Limit, entries int) error {
	if !used.Take(1, g.Max(l)) {
		return g.Refuse(l)
	}
	if !g.entries.Take(entries, g.Max(TotalEntries)) {
		used.Add(-1)
		return g.Refuse(TotalEntries)
	}
	return nil
}

// ReleaseEntries gives list entries back.
func (g *Guard) ReleaseEntries(n int) { g.entries.Add(-n) }

// TakeFilter counts a new HTTP filter with that many list entries, or returns the refusal.
func (g *Guard) TakeFilter(entries int) error {
	err := g.TakeOne(&g.filters, Filters, entries)
	if err == nil {
		g.metrics.Filters.Inc()
	}
	return err
}

// AddFilter counts a filter that is stored already, whatever the limits.
func (g *Guard) AddFilter(entries int) { g.addFilters(1, entries) }

// ReleaseFilter undoes TakeFilter or AddFilter.
func (g *Guard) ReleaseFilter(entries int) { g.addFilters(-1, -entries) }

func (g *Guard) addFilters(n, entries int) {
	g.filters.Add(n)
	g.entries.Add(entries)
	g.metrics.Filters.Add(float64(n))
}

// FilterExpired counts a refusal. The client will hear only "filter not found".
func (g *Guard) FilterExpired() { _ = g.Expire(FilterTimeout) }
