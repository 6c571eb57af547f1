package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ethpush/ethpush/internal/retry"
)

const (
	// A failed node returns after passing some checks in a row. It may pass them
	// and still fail at real work, so each further failure doubles the number.
	minRequiredChecks = 2
	maxRequiredChecks = 32
	// stableChecks is how many checks in a row put the number back to its least.
	stableChecks = 2 * maxRequiredChecks
)

// health is what the client knows of one of several nodes.
type health struct {
	failed     bool
	wrongChain bool // found on another chain since it failed, which the operator must hear of
	passed     int  // checks in a row
	required   int  // checks that it must pass
	lagging    bool
	heads      [3]uint64 // at the last checks, newest first
	peak       uint64    // the highest head that it has had

	// inUse ends when the client turns from the node for a failure, so that
	// calls that hang on it needn't wait for their time-outs.
	inUse       context.Context
	cancelCalls context.CancelFunc
}

func (n *Node) inUse() context.Context {
	n.client.mu.Lock()
	defer n.client.mu.Unlock()
	return n.health.inUse
}

// Fail reports that the node is of no use for now. If there is another, it
// takes over until this one passes its health checks again.
func (n *Node) Fail(cause error) {
	c := n.client
	if len(c.nodes) == 1 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var f *failure
	otherChain := errors.As(cause, &f) && f.kind == wrongChain
	if !n.health.failed || otherChain && !n.health.wrongChain {
		c.cfg.Log.Warn("an upstream has failed", "upstream", n.String(), "cause", cause)
	}
	if !n.health.failed {
		n.health.required = min(max(2*n.health.required, minRequiredChecks), maxRequiredChecks)
	}
	n.health.failed, n.health.wrongChain, n.health.passed = true, n.health.wrongChain || otherChain, 0
	if c.active != n {
		return
	}
	if c.choose(); c.active != n {
		n.health.cancelCalls()
		n.health.inUse, n.health.cancelCalls = context.WithCancel(c.ctx)
	} else if c.nodes[c.best()].health.failed {
		// All have failed, and are tried in turn: one may be back before a check shows it.
		c.activate(c.nodes[(slices.Index(c.nodes, n)+1)%len(c.nodes)])
	}
}

// hasNoStandby reports whether n is in use with no healthy node to take over.
func (c *Client) hasNoStandby(n *Node) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.active == n && !slices.ContainsFunc(c.nodes, func(other *Node) bool { return other != n && !other.health.failed })
}

// best returns the index of the first node that is healthy, or else that merely lags.
func (c *Client) best() int {
	if i := slices.IndexFunc(c.nodes, func(n *Node) bool { return !n.health.failed && !n.health.lagging }); i >= 0 {
		return i
	}
	return max(0, slices.IndexFunc(c.nodes, func(n *Node) bool { return !n.health.failed }))
}

// choose makes the best node the active one, unless all have failed.
func (c *Client) choose() {
	if n := c.nodes[c.best()]; n != c.active && !n.health.failed {
		c.cfg.Log.Info("switched upstream", "from", c.active.String(), "to", n.String())
		c.activate(n)
	}
}

func (c *Client) activate(n *Node) {
	c.active = n
	close(c.switched)
	c.switched = make(chan struct{})
}

// watchHealth checks each node on a schedule of its own, so that one that hangs delays no other.
func (c *Client) watchHealth() {
	var checking sync.WaitGroup
	for _, n := range c.nodes {
		checking.Go(func() {
			for c.ctx.Err() == nil {
				n.check()
				_ = retry.Sleep(c.ctx, c.cfg.HealthInterval) // the loop's condition sees the end
			}
		})
	}
	checking.Wait()
}

func (n *Node) check() {
	c := n.client
	limit := min(c.cfg.Timeout, max(c.cfg.HealthInterval, 5*time.Second))
	ctx, cancel := context.WithTimeout(c.ctx, limit)
	defer cancel()
	var (
		head uint64
		err  error
	)
	if !n.verified.Load() {
		err = n.Verify(ctx)
	}
	if err == nil {
		head, err = n.quantity(ctx, "eth_blockNumber")
	}
	switch {
	case c.ctx.Err() != nil:
	case err == nil:
		n.pass(head)
	case ctx.Err() != nil:
		n.Fail(fmt.Errorf("no answer to a health check in %v", limit))
	default:
		n.Fail(err)
	}
}

func (n *Node) pass(head uint64) {
	c, h := n.client, &n.health
	c.mu.Lock()
	defer c.mu.Unlock()
	h.heads, h.peak = [3]uint64{head, h.heads[0], h.heads[1]}, max(h.peak, head)
	if h.passed++; h.passed == stableChecks {
		h.required = 0
	}
	if h.failed && h.passed >= h.required {
		h.failed, h.wrongChain = false, false
		c.cfg.Log.Info("an upstream is back", "upstream", n.String(), "head", head)
	}
	// A node lags if it has never reached the head that another had two checks
	// ago. Going by its peak keeps a node that is stuck on a longer, abandoned
	// branch from looking the better one. To return it must come within one check.
	checks := len(h.heads)
	if h.lagging {
		checks--
	}
	lagging := slices.ContainsFunc(c.nodes, func(other *Node) bool {
		return !other.health.failed && slices.Min(other.health.heads[:checks]) > h.peak
	})
	if lagging && !h.lagging {
		c.cfg.Log.Warn("an upstream is behind the others", "upstream", n.String(), "head", head)
	}
	h.lagging = lagging
	c.choose()
}
