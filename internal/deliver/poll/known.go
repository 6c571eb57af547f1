package poll

import (
	"math"
	"time"

	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/streams"
)

// known is what this server holds in memory about a stored filter.
type known struct {
	maker   Maker
	entries int
	request *streams.Request // nil until it is made or polled here, with room for it
	sweep   int              // it was still stored when the sweep of this number began
	// polled is the stored time of its last poll, and noticed is when this server first saw that.
	polled  uint64
	noticed time.Time

	searched searched
}

// admit counts a new filter against the limits. No sweep misses it before it is stored and remembered.
func (f *Filters) admit(c Client, id deliver.ID, state *storedState) error {
	k := newKnown(id, state)
	if err := c.TakeFilter(k.maker, k.entries); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	k.sweep, f.known[id] = math.MaxInt, k
	return nil
}

func newKnown(id deliver.ID, state *storedState) *known {
	return &known{maker: makerOf(id, state.Owner), entries: int(state.Entries)}
}

// maxParsedEntries keeps the requests in memory to about 100 MB. The others are read and parsed for each poll.
const maxParsedEntries = 3_000_000

// remember counts a filter that is stored already. request may be nil.
func (f *Filters) remember(id deliver.ID, state *storedState, request *streams.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	k := f.known[id]
	if k == nil {
		k = newKnown(id, state)
		f.known[id] = k
		f.Quota.AddFilter(k.maker, k.entries)
	}
	k.sweep = f.sweeps
	if request != nil && k.request == nil && f.parsedEntries+k.entries <= maxParsedEntries {
		k.request = request
		f.parsedEntries += k.entries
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
		if delete(f.known, id); k.request != nil {
			f.parsedEntries -= k.entries
		}
		f.Quota.ReleaseFilter(k.maker, k.entries)
	}
}
