package walk

import "slices"

// Result is the result of a notification, in two parts, so that a large item is never
// copied to give it a cursor. Its bytes are shared, and may not be modified.
type Result struct{ Body, Tail []byte }

// Len returns its size.
func (r Result) Len() int { return len(r.Body) + len(r.Tail) }

// Bytes returns it in one piece.
func (r Result) Bytes() []byte {
	if len(r.Tail) == 0 {
		return r.Body
	}
	return slices.Concat(r.Body, r.Tail)
}

// AppendResults appends a JSON array of results. It leaves room for a few more fields.
func AppendResults(dst []byte, results []Result) []byte {
	size := 256
	for _, r := range results {
		size += r.Len() + 1
	}
	dst = append(slices.Grow(dst, size), '[')
	for i, r := range results {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(append(dst, r.Body...), r.Tail...)
	}
	return append(dst, ']')
}

// Receiver is where a batch is going, if what that can take changes from one moment to the next.
type Receiver interface {
	// Ready reports whether it is worth preparing anything.
	Ready() bool
	// Takes reports whether it can be given a result with that body, after so many bytes
	// in the same batch. If it refuses a batch's first, it is not Ready until that may change.
	Takes(before int, body []byte) bool
}

// Batch collects results, up to a size. It takes the first however large, unless its Receiver refuses that.
type Batch struct {
	MaxItems, MaxBytes int
	// Receiver may be nil.
	Receiver Receiver

	Results []Result
	// full says that something was turned away.
	full  bool
	bytes int
	// largest is the largest of the bodies.
	largest []byte
}

func (b *Batch) add(r Result) bool {
	size := r.Len() + 1 // with the comma between them in a poll's reply
	over := len(b.Results) > 0 && (len(b.Results) >= b.MaxItems || b.bytes+size > b.MaxBytes)
	if over || b.Receiver != nil && !b.Receiver.Takes(b.bytes, r.Body) {
		b.full = true
		return false
	}
	b.Results = append(b.Results, r)
	b.count(size, r.Body)
	return true
}

// addAll adds all of another batch, or none of it. Then a part may still fit.
func (b *Batch) addAll(other *Batch) bool {
	total := b.bytes + other.bytes
	over := len(b.Results)+len(other.Results) > b.MaxItems || total > b.MaxBytes
	if over || b.Receiver != nil && !b.Receiver.Takes(total-len(other.largest), other.largest) {
		return false
	}
	b.Results = append(b.Results, other.Results...)
	b.count(other.bytes, other.largest)
	return true
}

func (b *Batch) count(size int, body []byte) {
	if b.bytes += size; len(body) > len(b.largest) {
		b.largest = body
	}
}

// Reset empties the batch for use again.
func (b *Batch) Reset() {
	clear(b.Results)
	b.Results, b.full, b.bytes, b.largest = b.Results[:0], false, 0, nil
}
