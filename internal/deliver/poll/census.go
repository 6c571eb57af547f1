package poll

import (
	"context"
	"errors"
	"time"

	"github.com/ethpush/ethpush/internal/deliver/stream"
	"github.com/ethpush/ethpush/internal/store/registry"
	"github.com/ethpush/ethpush/internal/streams/match"
)

// known is what this server holds in memory about a stored filter.
type known struct {
	entries int
	request *match.Request // nil until it is polled here
	sweep   int            // the last one that it is known to have outlived the start of
}

// admit counts a new filter against the limits.
func (f *Filters) admit(id stream.ID, request *match.Request) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	g := f.Guard
	if len(f.known) >= g.Filters {
		return g.Refuse(&g.Filters)
	}
	if !g.Entries.Take(int(request.Entries), g.TotalEntries) {
		return g.Refuse(&g.TotalEntries)
	}
	f.known[id] = &known{int(request.Entries), request, f.sweeps}
	f.Metrics.Filters.Inc()
	return nil
}

// remember counts a filter that is stored already. request may be nil.
func (f *Filters) remember(id stream.ID, entries int, request *match.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	k := f.known[id]
	if k == nil {
		k = &known{entries: entries}
		f.known[id] = k
		f.Guard.Entries.Add(entries)
		f.Metrics.Filters.Inc()
	}
	if k.sweep = f.sweeps; request != nil {
		k.request = request
	}
}

func (f *Filters) parsed(id stream.ID) *match.Request {
	f.mu.Lock()
	defer f.mu.Unlock()
	if k := f.known[id]; k != nil {
		return k.request
	}
	return nil
}

func (f *Filters) forget(id stream.ID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.drop(id)
}

func (f *Filters) drop(id stream.ID) {
	if k := f.known[id]; k != nil {
		delete(f.known, id)
		f.Guard.Entries.Add(-k.entries)
		f.Metrics.Filters.Dec()
	}
}

func (f *Filters) delete(ctx context.Context, id stream.ID, revision uint64) error {
	err := f.Store.Delete(ctx, id.String(), revision)
	if err == nil || errors.Is(err, registry.ErrNotFound) {
		f.forget(id)
	}
	return err
}

func (f *Filters) expire(ctx context.Context, id stream.ID, revision uint64) error {
	err := f.delete(ctx, id, revision)
	if err == nil {
		_ = f.Guard.Expire(&f.Guard.FilterTimeout) // counted; the client will hear "filter not found"
	}
	return err
}

// grain is how stale a filter's stored time of polling may be, which spares a
// write for each poll that finds nothing new.
func (f *Filters) grain() time.Duration { return f.Guard.FilterTimeout / 16 }

// pardon starts every filter's idle time again: nobody could have polled.
func (f *Filters) pardon() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.since = time.Now()
}

func (f *Filters) expired(state *storedState) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	timeout := f.Guard.FilterTimeout
	return time.Since(f.since) > timeout && time.Since(time.Unix(0, int64(state.Polled))) > timeout+f.grain()
}

// Run sweeps now and then, until ctx ends.
func (f *Filters) Run(ctx context.Context) {
	ticker := time.NewTicker(max(f.grain(), 10*time.Millisecond))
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
	idle, longestIdle := map[stream.ID]uint64{}, time.Now()
	err := f.Store.Each(ctx, func(name string, raw []byte, revision uint64) {
		id, ok := stream.ParseID(name)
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
		f.pardon()
		return
	}
	f.firstExpiry = longestIdle.Add(f.Guard.FilterTimeout)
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
