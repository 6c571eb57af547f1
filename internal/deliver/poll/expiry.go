package poll

import (
	"context"
	"errors"
	"time"

	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/store/registry"
)

func (f *Filters) delete(ctx context.Context, id deliver.ID, revision uint64) error {
	err := f.Store.Delete(ctx, id.String(), revision)
	if err == nil || errors.Is(err, registry.ErrNotFound) {
		f.forget(id)
	}
	return err
}

func (f *Filters) expire(ctx context.Context, id deliver.ID, owner string, revision uint64) error {
	err := f.delete(ctx, id, revision)
	if err == nil {
		f.Quota.FilterExpired(makerOf(id, owner))
	}
	return err
}

// slack is how stale a filter's stored time of polling may be, which spares a
// write for each poll that finds nothing new.
func (f *Filters) slack() time.Duration { return f.Timeout / 16 }

// restartIdleTime starts every filter's idle time again: nobody could have polled.
func (f *Filters) restartIdleTime() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.since = time.Now()
}

// tick is how often Run shows that the server is there.
func (f *Filters) tick() time.Duration { return max(f.slack(), 10*time.Millisecond) }

// now returns the time. If that has leapt since the last call, then the server was
// stopped or suspended, or its clock was set, and no client has been idle. It needs mu.
func (f *Filters) now() time.Time {
	now := time.Now()
	if now.Round(0).Sub(f.lastNow) > 2*f.tick()+lateTick { // the monotonic clock stands still on a suspended machine
		f.since = now
	}
	f.lastNow = now
	return now
}

// lateTick is how late a busy machine may be.
const lateTick = 100 * time.Millisecond

func (f *Filters) expired(id deliver.ID, state *storedState) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	now, polled := f.now(), time.Unix(0, int64(state.Polled))
	if f.Shared { // the clock that wrote the time may differ from ours
		k := f.known[id]
		if k == nil {
			return false
		}
		if k.polled != state.Polled {
			k.polled, k.noticed = state.Polled, now
		}
		polled = k.noticed
	}
	return now.Sub(f.since) > f.Timeout && now.Sub(polled) > f.Timeout+f.slack()
}

// Run sweeps now and then, until ctx ends.
func (f *Filters) Run(ctx context.Context) {
	ticker := time.NewTicker(f.tick())
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			f.mu.Lock()
			now := f.now()
			f.mu.Unlock()
			// Only other servers can change the count behind our back.
			if f.Shared || now.After(f.firstExpiry) {
				f.Sweep(ctx)
			}
		}
	}
}

// Sweep removes the idle filters and counts the rest, whoever made them. What
// fails is left to the next sweep. It may not be called while Run runs.
func (f *Filters) Sweep(ctx context.Context) {
	f.mu.Lock()
	f.sweeps++
	f.mu.Unlock()
	type idleFilter struct {
		owner    string
		revision uint64
	}
	idle, longestIdle := map[deliver.ID]idleFilter{}, time.Now()
	err := f.Store.Each(ctx, func(name string, raw []byte, revision uint64) {
		id, ok := deliver.ParseID(name)
		state, err := decode[storedState](raw)
		if !ok || err != nil { // a later release's; a poll of it says so
			return
		}
		if f.remember(id, &state, nil); f.expired(id, &state) {
			idle[id] = idleFilter{state.Owner, revision}
		} else if polled := time.Unix(0, int64(state.Polled)); polled.Before(longestIdle) {
			longestIdle = polled
		}
	})
	if err != nil {
		f.restartIdleTime()
		return
	}
	f.firstExpiry = longestIdle.Add(f.Timeout)
	for id, filter := range idle {
		if err := f.expire(ctx, id, filter.owner, filter.revision); err != nil {
			f.firstExpiry = time.Time{}
			if !errors.Is(err, registry.ErrConflict) && !errors.Is(err, registry.ErrNotFound) {
				f.restartIdleTime() // what refuses this may have refused the polls at another server
				break
			}
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for id, k := range f.known {
		if k.sweep < f.sweeps { // another server has removed it
			f.drop(id)
		}
	}
}
