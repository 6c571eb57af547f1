package cluster

import (
	"errors"

	"github.com/ethpush/ethpush/internal/store/lists"
)

// worthCompacting reports whether a snapshot of those lists would save much room, or much of a new server's time.
func (s *listStream) worthCompacting(total lists.Usage) bool {
	const slack, perMessage = 16 << 20, 2 << 10 // a request takes as long as so many bytes do
	return int64(s.seen.Bytes+perMessage*s.seen.Msgs) > 2*(s.sizeOf(total)+perMessage*messagesOf(total))+slack
}

// messagesOf returns about how many a snapshot has, but for those of long lists, which are large.
func messagesOf(u lists.Usage) int64 { return 1 + 2*int64(u.Lists) }

// sizeOf returns about the room that a snapshot takes in NATS, or an edit that adds as much.
func (s *listStream) sizeOf(u lists.Usage) int64 {
	const perStamp = 3 * 20 // a message has three versions
	return int64(u.Bytes()) + messagesOf(u)*int64(128+perStamp*len(s.end.After))
}

var errListsFull = errors.New("the NATS stream of lists has no room for more; delete a list, or raise its limit with `nats stream edit --max-bytes`")

// roomFor says whether a snapshot must come before an edit. A stream with a limit always keeps
// room for one, since nothing else makes it smaller, and keeps some more for removals and deletions.
func (s *listStream) roomFor(r *lists.Record, total lists.Usage) (compact bool, _ error) {
	if !s.whole() || s.handle.CachedInfo().Config.MaxBytes <= 0 {
		return false, nil
	}
	limit := s.handle.CachedInfo().Config.MaxBytes
	edit, snapshot := s.sizeOf(lists.Usage{Lists: 1, Addresses: len(r.Addresses)}), s.sizeOf(total)
	if r.Op == lists.Add {
		if snapshot += edit; 2*snapshot > limit-limit/8 {
			return false, errListsFull
		}
	}
	return !s.end.Snapshot && int64(s.seen.Bytes)+edit+snapshot > limit-limit/32, nil
}
