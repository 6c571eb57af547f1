package upstream

import (
	"context"
	"sync"
	"time"
)

const (
	firstBackOff = 50 * time.Millisecond
	maxBackOff   = 15 * time.Second
	// patience is the longest back-off that is sat out by a client, or while another node stands by.
	patience = 3 * time.Second
)

// throttle is when a node that has asked us to slow down may be asked again.
type throttle struct {
	mu        sync.Mutex
	backOff   time.Duration
	own       time.Time
	forwarded time.Time
	logged    time.Time
}

// slowDown starts a back-off, after one of the server's own calls was throttled.
func (n *Node) slowDown(f *failure) {
	t, now := &n.throttle, time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.After(t.own) { // calls that were in flight together count once
		t.backOff = min(max(2*t.backOff, firstBackOff), maxBackOff)
	}
	wait := max(t.backOff, f.retryAfter)
	t.own = latest(t.own, now.Add(wait))
	// Clients share the allowance. They wait longer, so that following gets the first of it.
	t.forwarded = latest(t.forwarded, t.own.Add(t.backOff))
	if now.Sub(t.logged) > time.Minute {
		t.logged = now
		n.client.cfg.Log.Warn("the upstream is throttling; backing off", "wait", wait, "cause", f)
	}
}

func (t *throttle) succeeded() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.backOff = 0
}

// holdForwarded delays clients' calls alone: their excess must not stop following.
func (t *throttle) holdForwarded(wait time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.forwarded = latest(t.forwarded, time.Now().Add(wait))
}

func (t *throttle) waits() (own, forwarded time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Until(t.own), time.Until(t.forwarded)
}

// awaitTurn sits out the back-off, unless it is long and another node can be asked.
func (n *Node) awaitTurn(ctx context.Context) error {
	for {
		wait, _ := n.throttle.waits()
		if wait <= 0 {
			return nil
		}
		if wait > patience && !n.client.indispensable(n) {
			return &failure{kind: throttled, node: n.String(), text: "throttled for another " + wait.Round(time.Second).String()}
		}
		if err := sleep(ctx, min(wait, patience)); err != nil {
			return err
		}
	}
}

// awaitForwardTurn sits out a short back-off. A client is better told of a long one.
func (n *Node) awaitForwardTurn(ctx context.Context) error {
	for began := time.Now(); ; {
		_, wait := n.throttle.waits()
		if wait <= 0 {
			return nil
		}
		if time.Since(began)+wait > patience {
			return &failure{kind: throttled, node: n.String(), text: "throttled"}
		}
		if err := sleep(ctx, wait); err != nil {
			return err
		}
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
