package upstream

import (
	"sync"
	"time"
)

// Limits is what has been learnt of how much a node takes at once. A zero field means that no limit has shown.
type Limits struct {
	// Batch is the most calls in a batch.
	Batch int
	// Traces is the most traces that are under way together.
	Traces int
	// Connections is the most that calls use together.
	Connections int
	// TracesSingly means that traces are kept out of batches.
	TracesSingly bool
	// ReadsInTurn means that state is read by one round trip at a time, as an anvil that forks a chain needs.
	ReadsInTurn bool
}

// Limits returns what holds now. All but ReadsInTurn lapse within minutes, unless the node refuses again.
func (n *Node) Limits() Limits {
	ifBelow := func(limit, most int) int {
		if limit < most {
			return limit
		}
		return 0
	}
	return Limits{
		Batch:        ifBelow(n.BatchLimit(), maxBatch),
		Traces:       ifBelow(n.traces.limit(), maxTraces),
		Connections:  ifBelow(n.blocks.limit()+n.state.limit()+n.forwarded.limit(), maxForBlocks+maxForState+maxForwarded),
		TracesSingly: n.traces.singly(),
		ReadsInTurn:  n.fork.isFork.Load(),
	}
}

// BatchLimit returns the longest batch that the node is taken to accept.
func (n *Node) BatchLimit() int { return n.batchLimit.get() }

// batchLimit remembers for a while how long a batch the node takes. It forgets
// because a passing failure looks just like a limit.
type batchLimit struct {
	mu    sync.Mutex
	size  int
	until time.Time
}

func (b *batchLimit) get() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Now().After(b.until) {
		return maxBatch
	}
	return b.size
}

func (b *batchLimit) lower(size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.size, b.until = size, time.Now().Add(time.Minute)
}
