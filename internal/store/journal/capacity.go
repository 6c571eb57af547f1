package journal

import (
	"math"
	"slices"
)

const (
	// stretches is how many parts of the journal are timed. The median counts, so that an odd timestamp or a halt changes nothing.
	stretches = 7
	// youngPace is the most seconds that a block is taken to take, while there are too few to tell.
	youngPace = 12
)

// Capacity returns about how many blocks the journal will hold once it is full, if they
// go on coming at the same pace. v must be held, and not empty.
func (j *Journal) Capacity(v *View) (uint64, error) {
	span := v.Head.Number - v.Oldest.Number
	pace := 1.0 // seconds a block
	if count := min(span, stretches); count > 0 {
		paces, from := make([]float64, count), v.Oldest
		for i := range count {
			to, err := j.Canonical(v.Oldest.Number + (i+1)*span/count)
			if err != nil {
				return 0, err
			}
			paces[i], from = (float64(to.Time)-float64(from.Time))/float64(to.Number-from.Number), to
		}
		slices.Sort(paces)
		pace = paces[(count-1)/2]
	}
	if span < minBlocks {
		pace = min(pace, youngPace)
	}
	if pace <= 0 {
		return math.MaxUint64, nil
	}
	return max(span+1, minBlocks, uint64(j.opts.Retain.Seconds()/pace)), nil
}
