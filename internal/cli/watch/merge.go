package watch

import (
	"cmp"
	"time"
)

const (
	// mergeWindow is how long an entry waits for the other stream, so that a
	// transaction's lines stand together. Only the order of lines depends on it.
	mergeWindow = 200 * time.Millisecond
	// mergeBuffer lets a backlog wait out the window together, not one by one.
	mergeBuffer = 2048
)

// input is one of the streams that merge reads.
type input struct {
	entries <-chan entry // nil once it is closed
	next    *entry       // read, and yet to be emitted
}

// toRead returns the channel if merge needs an entry from it, or else nil.
func (in *input) toRead() <-chan entry {
	if in.next != nil {
		return nil
	}
	return in.entries
}

func (in *input) atMarker() bool { return in.next != nil && in.next.marker }

func (in *input) received(e entry, open bool) {
	if open {
		in.next = &e
	} else {
		in.entries = nil
	}
}

// merge interleaves the streams by transaction, keeping each one's own order,
// until both are closed or nil. A marker waits for nothing.
func merge(receipts, updates <-chan entry, emit func(entry) error) error {
	r, u := &input{entries: receipts}, &input{entries: updates}
	for {
		first, other := r, u
		if r.next == nil || u.atMarker() || u.next != nil && !r.atMarker() && !receiptFirst(r.next, u.next) {
			first, other = u, r
		}
		if !first.atMarker() && (r.toRead() != nil || u.toRead() != nil) {
			// An entry that is already in the other channel is always read, however late.
			var timeout <-chan time.Time
			if first.next != nil && len(other.toRead()) == 0 {
				timeout = time.After(time.Until(first.next.arrived.Add(mergeWindow)))
			}
			select {
			case e, open := <-r.toRead():
				r.received(e, open)
				continue
			case e, open := <-u.toRead():
				u.received(e, open)
				continue
			case <-timeout:
			}
		}
		if first.next == nil {
			return nil
		}
		if err := emit(*first.next); err != nil {
			return err
		}
		first.next = nil
	}
}

// receiptFirst reports whether receipt r is printed before update u.
func receiptFirst(r, u *entry) bool {
	order := cmp.Or(cmp.Compare(r.block, u.block), cmp.Compare(r.step, u.step))
	switch {
	case r.removed && u.removed:
		return order >= 0
	case r.removed != u.removed:
		// Removals precede a new branch, but follow their own block's lines.
		return r.removed != (r.hash == u.hash)
	}
	return order <= 0
}
