package upstream

import (
	"context"
	"slices"
	"sync"
	"time"
)

// recoveryTime is how long a limit that was lowered takes to grow back in full.
// It does, because a passing failure looks just like a limit.
const recoveryTime = 5 * time.Minute

// slots bounds how many round trips of one sort are under way, and gives them
// their turns in order. It is safe for concurrent use.
type slots struct {
	most int

	mu        sync.Mutex
	lowered   int // the limit at loweredAt
	loweredAt time.Time
	taken     int
	waiting   []chan struct{}
}

// take waits for a slot. Unless it fails, release must follow.
func (s *slots) take(ctx context.Context) error {
	turn := make(chan struct{})
	s.update(func() { s.waiting = append(s.waiting, turn) })
	select {
	case <-turn:
		return nil
	case <-ctx.Done():
	}
	s.update(func() {
		if i := slices.Index(s.waiting, turn); i >= 0 {
			s.waiting = slices.Delete(s.waiting, i, i+1)
		} else {
			s.taken--
		}
	})
	return ctx.Err()
}

func (s *slots) release() { s.update(func() { s.taken-- }) }

// lower follows a refusal of one of the round trips under way. The others may
// be as many as the node takes; but it may be chance, so the limit is at most halved.
func (s *slots) lower() {
	s.update(func() {
		limit := s.limitLocked()
		s.lowered, s.loweredAt = max(1, limit/2, min(limit, s.taken-1)), time.Now()
	})
}

func (s *slots) reset() { s.update(func() { s.lowered = 0 }) }

func (s *slots) limit() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limitLocked()
}

func (s *slots) limitLocked() int {
	since := time.Since(s.loweredAt)
	if s.lowered == 0 || since >= recoveryTime {
		return s.most
	}
	return min(s.most, s.lowered+int(time.Duration(s.most)*since/recoveryTime))
}

// update makes a change, and then hands out the slots that are free.
func (s *slots) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	for len(s.waiting) > 0 && s.taken < s.limitLocked() {
		close(s.waiting[0])
		s.waiting, s.taken = s.waiting[1:], s.taken+1
	}
}
