package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// confirmed is what a server knows of how up to date its lists are. Finding that
// out has a goroutine of its own, so that it doesn't wait while a large edit is applied.
type confirmed struct {
	wanted chan struct{}

	mu sync.Mutex
	// upTo is a time before which the store has every acknowledged edit. advanced is closed when that moves.
	upTo     time.Time
	advanced chan struct{}
	// failure is why the last try didn't move it, and syncFailure why the store last failed to catch up.
	failure, syncFailure error
	// listening is when this server will have heard from all the others. It is zero until that wait begins.
	listening time.Time
}

// listenFor is how long it takes to hear from every server, also from one that is still reconnecting.
const listenFor = 3 * heartbeatEvery

var (
	errListening   = errors.New("this server has yet to hear which lists the others have")
	errEditsLost   = errors.New("NATS has lost edits of lists, which have yet to be put back")
	errListsBehind = errors.New("this server has yet to read them all")
)

func (c *confirmed) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

// listenAgain is for when NATS may have lost edits, which another server may have and this one not.
func (c *confirmed) listenAgain() { c.update(func() { c.listening = time.Time{} }) }

// cause needs mu.
func (c *confirmed) cause() error {
	if c.failure == nil {
		return nil
	}
	return cmp.Or(c.syncFailure, c.failure)
}

func (l *Lists) keepConfirming(ctx context.Context) {
	c, stream := &l.confirmed, newListStream(l.stream.natsClient, 0)
	for reconnects := uint64(0); ; {
		if n := stream.conn.Stats().Reconnects; n != reconnects {
			reconnects = n
			c.listenAgain()
		}
		began, pause := time.Now(), heartbeatEvery
		err := l.confirm(ctx, stream)
		c.update(func() {
			if err == nil && c.listening.IsZero() {
				c.listening = time.Now().Add(listenFor)
			}
			if err == nil && began.Before(c.listening) {
				err = errListening
			}
			if c.failure = err; err != nil {
				pause = tick
				return
			}
			close(c.advanced)
			c.upTo, c.advanced = began, make(chan struct{})
		})
		select {
		case <-ctx.Done():
			return
		case <-c.wanted:
		case <-time.After(pause):
		}
	}
}

// confirm returns nil if the store has all that had been acknowledged when it was called, as far as any server in reach knows.
func (l *Lists) confirm(ctx context.Context, stream *listStream) error {
	ours, reports := l.store.Version(), l.peers.recent()
	if err := stream.look(ctx); err != nil {
		return err
	}
	lost := func(r receivedReport) bool { return !r.CannotRead && !stream.end.version().Covers(r.Version) }
	switch {
	case !stream.end.version().Covers(ours), slices.ContainsFunc(reports, lost):
		l.confirmed.listenAgain()
		signal(l.behind)
		return errEditsLost
	case !l.store.Version().Covers(stream.end.Acknowledged):
		signal(l.behind)
		return errListsBehind
	}
	return nil
}

// Ready returns nil if this server had all the lists a moment ago, or else why not.
func (l *Lists) Ready() (err error) {
	c := &l.confirmed
	c.update(func() {
		if c.failure != nil && time.Since(c.upTo) > staleAfter {
			err = fmt.Errorf("the lists: %w", c.cause())
		}
	})
	return err
}

// Await implements lists.Order.
func (l *Lists) Await(ctx context.Context, before time.Time) (err error) {
	for c := &l.confirmed; ; {
		c.mu.Lock()
		upTo, advanced := c.upTo, c.advanced
		c.mu.Unlock()
		if upTo.After(before) {
			return nil
		}
		signal(c.wanted)
		select {
		case <-advanced:
		case <-ctx.Done():
			c.update(func() { err = cmp.Or(c.cause(), ctx.Err()) })
			return fmt.Errorf("this server may lack the latest edits of lists (%w); try again", err)
		}
	}
}
