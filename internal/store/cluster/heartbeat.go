package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/rlp"
	"github.com/nats-io/nats.go"

	"github.com/ethpush/ethpush/internal/retry"
)

// heartbeat is the leader's sign of life. It goes over plain NATS, and is not stored.
type heartbeat struct {
	// At is the leader's last entry, which it has just seen to be in the stream.
	At entryID
	// NotReady says why the leader trails the upstream, if it does.
	NotReady string
	// Resigned says that this is the term's last heartbeat.
	Resigned bool
}

func (b heartbeat) encode() []byte {
	raw, _ := rlp.EncodeToBytes(&b) // RLP takes every value of these types
	return append([]byte{format}, raw...)
}

func decodeHeartbeat(message []byte) (b heartbeat, err error) {
	if message, err = unwrap(message); err == nil {
		err = rlp.DecodeBytes(message, &b)
	}
	return b, err
}

func (m *Member) receive(msg *nats.Msg) {
	b, err := decodeHeartbeat(msg.Data)
	if errors.Is(err, errNewer) {
		b, err = heartbeat{NotReady: err.Error()}, nil
	}
	if err == nil {
		m.watch.receive(b)
	}
}

// staleAfter is how far a server may trail the leader and still be ready. It
// covers a takeover, so that a balancer doesn't drop every server during one.
const staleAfter = 2 * lease

// leaderWatch is what a server knows of the leader, and of its own progress.
type leaderWatch struct {
	mu sync.Mutex
	// notReady is set while the server neither copies nor leads.
	notReady   error
	at         offset
	heartbeats []receivedHeartbeat // those within staleAfter of the last, oldest first
	quiet      time.Duration
}

type receivedHeartbeat struct {
	heartbeat
	when time.Time
}

func (h receivedHeartbeat) stale() bool { return time.Since(h.when) > staleAfter }

func (w *leaderWatch) suspend(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.notReady = cause
}

// reach records that the journal has applied the stream up to an offset.
func (w *leaderWatch) reach(to offset) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if to != w.at {
		w.quiet = 0
	}
	w.notReady, w.at = nil, to
}

func (w *leaderWatch) receive(b heartbeat) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.heartbeats, w.quiet = append(slices.DeleteFunc(w.heartbeats, receivedHeartbeat.stale), receivedHeartbeat{b, time.Now()}), 0
}

// wait counts a tick in which the stream was silent, and returns for how long the leader has been.
func (w *leaderWatch) wait() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.quiet += tick
	return w.quiet
}

// onTime reports whether the next heartbeat is not yet overdue.
func (w *leaderWatch) onTime() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.quiet <= heartbeatEvery
}

// latest returns the last heartbeat, unless it is stale.
func (w *leaderWatch) latest() (heartbeat, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if n := len(w.heartbeats); n > 0 && !w.heartbeats[n-1].stale() {
		return w.heartbeats[n-1].heartbeat, true
	}
	return heartbeat{}, false
}

// covers reports whether a journal at m has all that the one at other does.
// Within a term the stream has one history, and later terms go on from it.
func (m entryID) covers(other entryID) bool { return m == other || m.Seq > other.Seq }

func (w *leaderWatch) ready() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.notReady != nil {
		return w.notReady
	}
	if len(w.heartbeats) == 0 || w.heartbeats[len(w.heartbeats)-1].stale() {
		return errors.New("the cluster has no leader")
	}
	last := w.heartbeats[len(w.heartbeats)-1]
	if last.NotReady != "" {
		return fmt.Errorf("the cluster's leader: %s", last.NotReady)
	}
	if !slices.ContainsFunc(w.heartbeats, func(h receivedHeartbeat) bool { return !h.stale() && h.NotReady == "" && w.at.covers(h.At) }) {
		return fmt.Errorf("catching up: at message %d of the cluster's %d", w.at.through, last.At.Seq)
	}
	return nil
}

func (w *leaderWatch) passed(seq uint64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.notReady == nil && w.at.through >= seq
}

// Ready returns nil if NATS is in reach, the leader has caught up with the
// upstream and this server with the leader; or else the reason.
func (m *Member) Ready() error {
	if !m.client.conn.IsConnected() {
		return errUnreachable
	}
	if err := m.watch.ready(); err != nil {
		return err
	}
	if m.cfg.Journal.View().Empty {
		return errors.New("the cluster's stream has no blocks")
	}
	return nil
}

// CaughtUp waits until the server is ready, and its journal holds all that any
// server's did when it was called.
func (m *Member) CaughtUp(ctx context.Context) error {
	var end uint64
	for backoff := retry.NewBackoff(time.Millisecond, tick); ; {
		err := m.Ready()
		if err != nil {
			end = 0 // the stream may be another by the time that this has passed
		} else if end == 0 {
			state, _ := m.stream.state(ctx) // a failure leaves end at zero, to be asked again
			end = state.LastSeq
		}
		if end > 0 && m.watch.passed(end) {
			return nil
		}
		if backoff.Wait(ctx) != nil {
			return errors.Join(err, ctx.Err())
		}
	}
}
