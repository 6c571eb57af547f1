package rpc

import (
	"net/netip"
	"slices"
	"time"

	"github.com/ethpush/ethpush/internal/serve/quota"
)

// A connection that is over a limit gets a moment to send a request, so that it can be told why, or show an API key.
const (
	overLimitTime = 2 * time.Second
	// OverLimitSlots is how many such connections there may be, beyond --max-connections.
	OverLimitSlots = 128
)

// overLimit is the connections that are over a limit, oldest first. Only the accepting goroutine uses it.
type overLimit struct{ waiting []waiter }

type waiter struct {
	*connection
	network netip.Prefix
	passed  quota.Limit
	timer   *time.Timer
}

// add gives c a slot. If none is free, the address that has the most loses its oldest.
func (o *overLimit) add(c *connection, passed quota.Limit) {
	if len(o.waiting) == OverLimitSlots {
		o.waiting = slices.DeleteFunc(o.waiting, func(w waiter) bool { return !w.count.OverLimit() })
	}
	if len(o.waiting) == OverLimitSlots {
		i := o.oldestOfBusiest()
		w := o.waiting[i]
		w.timer.Stop()
		_ = w.count.Refuse(w.passed) // counted, though there is nobody to tell
		w.drop()
		o.waiting = slices.Delete(o.waiting, i, i+1)
	}
	o.waiting = append(o.waiting, waiter{c, quota.Network(c.remote), passed, time.AfterFunc(overLimitTime, c.drop)})
}

func (o *overLimit) oldestOfBusiest() int {
	slots, most := map[netip.Prefix]int{}, 0
	for _, w := range o.waiting {
		slots[w.network]++
		most = max(most, slots[w.network])
	}
	return slices.IndexFunc(o.waiting, func(w waiter) bool { return slots[w.network] == most })
}

// drop closes the connection if it is still over a limit.
func (c *connection) drop() {
	if c.count.OverLimit() {
		_ = c.Close()
	}
}
