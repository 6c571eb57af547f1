package quota

import "github.com/ethpush/ethpush/internal/deliver/poll"

func oneFilter(n int) amounts { return amounts{filters: 1, entries: n} }

// Tag implements poll.Client.
func (c *Client) Tag() poll.Tag { return c.tag }

// TakeFilter implements poll.Client.
func (c *Client) TakeFilter(m poll.Maker, entries int) error {
	if passed := c.guard.takeFilter(m, oneFilter(entries)); passed != nil {
		return c.Refuse(*passed)
	}
	return nil
}

func (g *Guard) takeFilter(m poll.Maker, filter amounts) (passed *Limit) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if passed = g.pools.passed(g.holderOf(m), filter); passed == nil {
		g.addFilters(m, filter)
	}
	return passed
}

// AddFilter implements poll.Quota.
func (g *Guard) AddFilter(m poll.Maker, entries int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.addFilters(m, oneFilter(entries))
}

// ReleaseFilter implements poll.Quota.
func (g *Guard) ReleaseFilter(m poll.Maker, entries int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.addFilters(m, oneFilter(entries).negated())
}

func (g *Guard) addFilters(m poll.Maker, more amounts) {
	h := g.holderOf(m)
	g.usage(h.label) // it is reported even if its client hasn't come since the start
	if g.pools.add(h, more); m.Owner != "" {
		g.stored.add(m.Owner, more)
	}
	g.metrics.Filters.Add(float64(more[filters]))
}

// FilterExpired implements poll.Quota, by counting a refusal. The client will hear only "filter not found".
func (g *Guard) FilterExpired(m poll.Maker) {
	g.mu.Lock()
	c := g.account(identity{holder: g.holderOf(m)}).client(false)
	g.mu.Unlock()
	_ = c.Expire(FilterTimeout)
}
