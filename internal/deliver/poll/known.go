package poll

import (
	"time"

	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/streams"
)

// known is what this server holds in memory about a stored filter.
type known struct {
	entries int
	request *streams.Request // nil until it is polled here
	sweep   int              // it was still stored when the sweep of this number began
	// polled is the stored time of its last poll, and noticed is when this server first saw that.
	polled  uint64
	noticed time.Time
}

// admit counts a new filter against the limits.
func (f *Filters) admit(id deliver.ID, request *streams.Request) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.Quota.TakeFilter(int(request.Entries)); err != nil {
		return err
	}
	f.known[id] = &known{entries: int(request.Entries), request: request, sweep: f.sweeps}
	return nil
}

// remember counts a filter that is stored already. request may be nil.
func (f *Filters) remember(id deliver.ID, entries int, request *streams.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	k := f.known[id]
	if k == nil {
		k = &known{entries: entries}
		f.known[id] = k
		f.Quota.AddFilter(entries)
	}
	if k.sweep = f.sweeps; request != nil {
		k.request = request
	}
}

func (f *Filters) parsed(id deliver.ID) *streams.Request {
	f.mu.Lock()
	defer f.mu.Unlock()
	if k := f.known[id]; k != nil {
		return k.request
	}
	return nil
}

func (f *Filters) forget(id deliver.ID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.drop(id)
}

func (f *Filters) drop(id deliver.ID) {
	if k := f.known[id]; k != nil {
		delete(f.known, id)
		f.Quota.ReleaseFilter(k.entries)
	}
}
