package upstream

import (
	"context"
	"sync"
	"time"

	"github.com/ethpush/ethpush/internal/retry"
)

const (
	firstBackOff = 50 * time.Millisecond
	maxBackOff   = 15 * time.Second
	// maxThrottleWait is the longest back-off that a client waits for, or that we do while another node could be asked.
	maxThrottleWait = 3 * time.Second
)

// throttle is when a node that has asked us to slow down may be asked again.
type throttle struct {
	mu      sync.Mutex
	backoff *retry.Backoff
	pause   time.Duration // the last of backoff's
	// own and forwarded are for the server's calls and for its clients'.
	own, forwarded time.Time
	logged         time.Time
}

// slowDown starts a back-off, after one of the server's own calls was throttled.
func (n *Node) slowDown(f *failure) {
	t, now := &n.throttle, time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.After(t.own) { // calls that were in flight together count once
		t.pause = t.backoff.Next()
	}
	wait := max(t.pause, firstBackOff, f.retryAfter)
	t.own = latest(t.own, now.Add(wait))
	// Clients share the allowance. They wait longer, so that following gets the first of it.
	t.forwarded = latest(t.forwarded, t.own.Add(t.pause))
	if now.Sub(t.logged) > time.Minute {
		t.logged = now
		n.client.cfg.Log.Warn("the upstream is throttling; backing off", "wait", wait, "cause", f)
	}
}

func (t *throttle) succeeded() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pause = 0
	t.backoff.Reset()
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

// awaitOwnBackOff waits out the back-off, unless it is long and another node can be asked.
func (n *Node) awaitOwnBackOff(ctx context.Context) error {
	for {
		wait, _ := n.throttle.waits()
		if wait <= 0 {
			return nil
		}
		if wait > maxThrottleWait && !n.client.hasNoStandby(n) {
			return &failure{kind: throttled, node: n.String(), text: "throttled for another " + wait.Round(time.Second).String()}
		}
		if err := retry.Sleep(ctx, min(wait, maxThrottleWait)); err != nil {
			return err
		}
	}
}

// awaitForwardBackOff waits out a short back-off. A client is better told of a long one.
func (n *Node) awaitForwardBackOff(ctx context.Context) error {
	for began := time.Now(); ; {
		_, wait := n.throttle.waits()
		if wait <= 0 {
			return nil
		}
		if time.Since(began)+wait > maxThrottleWait {
			return &failure{kind: throttled, node: n.String(), text: "throttled"}
		}
		if err := retry.Sleep(ctx, wait); err != nil {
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
