package proxy

import (
	"container/list"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/deliver/fanout"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/serve/quota"
)

const (
	// recentBytes is how far behind a listener may fall before it misses notifications.
	recentBytes = 4 << 20
	// A client's turn is so many writes, of about so many bytes.
	turnWrites = 16
	writeBytes = 32 << 10
)

// listeners are the subscriptions to one relay. One goroutine writes to them, a client at a time, so a client
// with very many falls behind alone, and the upstream is read meanwhile. It is safe for concurrent use.
type listeners struct {
	// keepsStatus says that a new listener starts with the last notification.
	keepsStatus bool

	mu     sync.Mutex
	bySink map[fanout.Sink]map[deliver.ID]*listener
	// byClient has those that have begun, the furthest behind first.
	byClient map[*quota.Client]*list.List
	// recent has the notifications up to the number end that some have yet to be sent.
	recent    []json.RawMessage
	size, end int
	status    json.RawMessage
}

type listener struct {
	client *quota.Client
	sink   fanout.Sink
	id     deliver.ID
	next   int           // the number of the notification to send
	place  *list.Element // nil until it has begun
}

func newListeners(keepsStatus bool) *listeners {
	return &listeners{keepsStatus: keepsStatus, bySink: map[fanout.Sink]map[deliver.ID]*listener{}, byClient: map[*quota.Client]*list.List{}}
}

// add adds a listener, which is silent until begin is called.
func (ls *listeners) add(client *quota.Client, sink fanout.Sink) (id deliver.ID, begin func()) {
	l := &listener{client: client, sink: sink, id: deliver.NewID()}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.bySink[sink] == nil {
		ls.bySink[sink] = map[deliver.ID]*listener{}
	}
	ls.bySink[sink][l.id] = l
	return l.id, func() { ls.begin(l) }
}

func (ls *listeners) begin(l *listener) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.bySink[l.sink][l.id] == nil {
		return
	}
	if ls.byClient[l.client] == nil {
		ls.byClient[l.client] = list.New()
	}
	if l.next, l.place = ls.end, ls.byClient[l.client].PushBack(l); ls.status != nil {
		l.send([]json.RawMessage{ls.status})
	}
}

// remove removes those of a socket's listeners that match, and reports whether there were any.
func (ls *listeners) remove(sink fanout.Sink, match func(deliver.ID) bool) (found bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for id, l := range ls.bySink[sink] {
		if !match(id) {
			continue
		}
		found = true
		if delete(ls.bySink[sink], id); l.place != nil {
			if ls.byClient[l.client].Remove(l.place); ls.byClient[l.client].Len() == 0 {
				delete(ls.byClient, l.client)
			}
		}
	}
	if len(ls.bySink[sink]) == 0 {
		delete(ls.bySink, sink)
	}
	return found
}

func (ls *listeners) empty() bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return len(ls.bySink) == 0
}

// run sends what arrives, until ctx ends.
func (ls *listeners) run(ctx context.Context, arrivals <-chan json.RawMessage) {
	for behind := false; ctx.Err() == nil; {
		if !behind {
			ls.forgetRecent()
			select {
			case result := <-arrivals:
				ls.append(result)
			case <-ctx.Done():
			}
		}
		for n := len(arrivals); n > 0; n-- {
			ls.append(<-arrivals)
		}
		behind = ls.round()
	}
}

func (ls *listeners) append(result json.RawMessage) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for ls.size > recentBytes {
		ls.size, ls.recent = ls.size-len(ls.recent[0]), ls.recent[1:]
	}
	if ls.recent, ls.size, ls.end = append(ls.recent, result), ls.size+len(result), ls.end+1; ls.keepsStatus {
		ls.status = result
	}
}

func (ls *listeners) forgetRecent() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.recent, ls.size = nil, 0
}

// round gives each client a turn, and reports whether any may still be behind.
func (ls *listeners) round() (behind bool) {
	ls.mu.Lock()
	queues := slices.Collect(maps.Values(ls.byClient))
	ls.mu.Unlock()
	for _, queue := range queues {
		behind = ls.turn(queue) || behind
	}
	return behind
}

func (ls *listeners) turn(queue *list.List) (behind bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for range turnWrites {
		if queue.Len() == 0 {
			return false
		}
		l := queue.Front().Value.(*listener)
		due := ls.recent[max(0, len(ls.recent)-(ls.end-l.next)):]
		if len(due) == 0 {
			return false
		}
		if l.sink.Ready() {
			due = due[l.send(due):]
		} else {
			due = nil
		}
		if l.next = ls.end - len(due); len(due) == 0 {
			queue.MoveToBack(l.place)
		}
	}
	return true
}

// send makes one write, and returns how many of the results it took.
func (l *listener) send(results []json.RawMessage) int {
	var taken []walk.Result
	for size := 0; len(taken) < len(results) && size < writeBytes; {
		result := results[len(taken)]
		taken, size = append(taken, walk.Result{Body: result}), size+len(result)
	}
	l.sink.Send(slices.Repeat([]fanout.Recipient{{ID: l.id}}, len(taken)), taken)
	return len(taken)
}
