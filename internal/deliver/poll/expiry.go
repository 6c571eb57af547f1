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

func (f *Filters) expire(ctx context.Context, id deliver.ID, revision uint64) error {
	err := f.delete(ctx, id, revision)
	if err == nil {
		f.Quota.FilterExpired()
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

func (f *Filters) expired(state *storedState) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.since) > f.Timeout && time.Since(time.Unix(0, int64(state.Polled))) > f.Timeout+f.slack()
}

// Run sweeps now and then, until ctx ends.
func (f *Filters) Run(ctx context.Context) {
	ticker := time.NewTicker(max(f.slack(), 10*time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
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
	idle, longestIdle := map[deliver.ID]uint64{}, time.Now()
	err := f.Store.Each(ctx, func(name string, raw []byte, revision uint64) {
		id, ok := deliver.ParseID(name)
		state, err := decode[storedState](raw)
		if !ok || err != nil { // a later release's; a poll of it says so
			return
		}
		if f.remember(id, int(state.Entries), nil); f.expired(&state) {
			idle[id] = revision
		} else if polled := time.Unix(0, int64(state.Polled)); polled.Before(longestIdle) {
			longestIdle = polled
		}
	})
	if err != nil {
		f.restartIdleTime()
		return
	}
	f.firstExpiry = longestIdle.Add(f.Timeout)
	for id, revision := range idle {
		if f.expire(ctx, id, revision) != nil {
			f.firstExpiry = time.Time{}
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
