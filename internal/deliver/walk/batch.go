package walk

// Batch collects the results of notifications, up to a size. It always takes
// one, however large. The bytes are shared, and may not be modified.
type Batch struct {
	MaxItems, MaxBytes int

	Results [][]byte
	// full says that something was turned away.
	full  bool
	bytes int
}

func (b *Batch) add(result []byte) bool {
	// One byte more for each is the comma between them in a poll's reply.
	if len(b.Results) > 0 && (len(b.Results) >= b.MaxItems || b.bytes+len(result)+1 > b.MaxBytes) {
		b.full = true
		return false
	}
	b.Results = append(b.Results, result)
	b.bytes += len(result) + 1
	return true
}

// Reset empties the batch for use again.
func (b *Batch) Reset() {
	clear(b.Results)
	b.Results, b.full, b.bytes = b.Results[:0], false, 0
}
