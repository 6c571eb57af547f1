package journal

import "time"

const (
	// minBlocks are kept whatever Retain says, so that a deep re-org can be undone.
	minBlocks = 256
	// deleteEvery spaces out range deletions, each of which slows reads a little.
	deleteEvery = 64
)

func (e *edit) prune() (err error) {
	retain := uint64(max(e.j.opts.Retain, 0) / time.Second)
	for e.Head.Number-e.Oldest.Number >= minBlocks && e.Oldest.Time+retain < e.Head.Time {
		if e.Oldest, err = e.canonical(e.Oldest.Number + 1); err != nil {
			return err
		}
	}
	if e.Oldest.Number >= e.deletedBelow+deleteEvery {
		removeBelow(e.batch, blockSpace, e.Oldest.Number)
		removeBelow(e.batch, pendingSpace, e.Oldest.Number)
		if era := e.Oldest.Number >> eraBits; era > e.deletedBelow>>eraBits {
			removeBelow(e.batch, txSpace, era)
		}
		e.deletedBelow = e.Oldest.Number
	}
	return nil
}
