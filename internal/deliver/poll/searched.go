package poll

import "github.com/ethpush/ethpush/internal/deliver"

// searched says that a filter has nothing between two cursors. A careful client names its
// last cursor in every poll, and gets no newer one while nothing matches. Without this, each
// poll would search the same blocks again, and one that ran out of time would get no further.
type searched struct{ from, to string }

// noteSearched records that a poll from one cursor got to another, and passed nothing.
func (f *Filters) noteSearched(id deliver.ID, from, to string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if k := f.known[id]; k != nil {
		k.searched = searched{from, to}
	}
}

// skipSearched returns the cursor at which a poll from the given one may as well start.
func (f *Filters) skipSearched(id deliver.ID, cursor string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if k := f.known[id]; k != nil && k.searched.from == cursor {
		return k.searched.to
	}
	return cursor
}
