package quota

import (
	"maps"
	"sync"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/metrics"
)

// usage is what the clients of one label have been served and refused.
type usage struct {
	notifications, bytes, forwarded Counter

	mu       sync.Mutex
	refusals map[string]int // by flag
}

// usage needs mu.
func (g *Guard) usage(label string) *usage {
	if g.usages[label] == nil {
		g.usages[label] = &usage{refusals: map[string]int{}}
	}
	return g.usages[label]
}

func (g *Guard) report() (clients []metrics.Client) {
	g.mu.Lock()
	defer g.mu.Unlock()
	inLists := g.listsByLabel()
	for label, u := range g.usages {
		held := g.pools.byLabel[label]
		u.mu.Lock()
		clients = append(clients, metrics.Client{
			Label:       label,
			Connections: held[connections], Subscriptions: held[subscriptions], Filters: held[filters], Entries: held[entries],
			Lists: inLists[label].Lists, ListAddresses: inLists[label].Addresses,
			Notifications: u.notifications.Used(), Bytes: u.bytes.Used(), Forwarded: u.forwarded.Used(), Refusals: maps.Clone(u.refusals),
		})
		u.mu.Unlock()
	}
	return clients
}

func refuse[T int | time.Duration](a *account, flag Flag[T], value T) *api.Error {
	g, u := a.guard, a.usage
	g.metrics.Refusals.WithLabelValues(flag.Name).Inc()
	u.mu.Lock()
	u.refusals[flag.Name]++
	u.mu.Unlock()
	if g.logged.admit(a.identity, flag.Name) {
		g.Log.Warn("refused a client", "client", a.String(), "limit", flag.Name, "value", value)
	}
	return api.Errorf(api.CodeLimit, "over the limit of %v %s (--%s)", value, flag.What, flag.Name)
}

// In each logPeriod, a client's refusals get one line for each limit, and the clients of one
// label get logLines in all. That is more than there are limits, so no client can take them all.
const (
	logPeriod = 10 * time.Second
	logLines  = 50
)

// logWindow is what has been logged in the present period.
type logWindow struct {
	mu      sync.Mutex
	began   time.Time
	lines   map[logLine]bool
	byLabel map[string]int
}

type logLine struct {
	client identity
	flag   string
}

func (w *logWindow) admit(client identity, flag string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.began) >= logPeriod {
		w.began, w.lines, w.byLabel = time.Now(), map[logLine]bool{}, map[string]int{}
	}
	line := logLine{client, flag}
	if w.lines[line] || w.byLabel[client.label] == logLines {
		return false
	}
	w.lines[line] = true
	w.byLabel[client.label]++
	return true
}
