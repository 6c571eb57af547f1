package quota

import "sync/atomic"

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
