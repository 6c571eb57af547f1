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
)

// beat is the leader's sign of life. It goes over plain NATS, and is not stored.
type beat struct {
	// At is the leader's last entry, which it has just seen to be in the stream.
	At mark
	// Trouble says why the leader trails the upstream, if it does.
	Trouble string
	// Resigned says that this is the term's last beat.
	Resigned bool
}

func (b beat) encode() []byte {
	raw, _ := rlp.EncodeToBytes(&b) // RLP takes every value of these types
	return append([]byte{format}, raw...)
}

func decodeBeat(message []byte) (b beat, err error) {
	if message, err = unwrap(message); err == nil {
		err = rlp.DecodeBytes(message, &b)
	}
	return b, err
}

func (m *Member) hear(msg *nats.Msg) {
	b, err := decodeBeat(msg.Data)
	if errors.Is(err, errNewer) {
		b, err = beat{Trouble: err.Error()}, nil
	}
	if err == nil {
		m.pulse.hear(b)
	}
}

// staleAfter is how far a server may trail the leader and still be ready. It
// covers a takeover, so that a balancer doesn't drop every server during one.
const staleAfter = 2 * lease

// pulse is what a server knows of the leader, and of its own progress.
type pulse struct {
	mu sync.Mutex
	// trouble is set while the server neither copies nor leads.
	trouble error
	place   place
	beats   []heard // those within staleAfter of the last, oldest first
	quiet   time.Duration
}

type heard struct {
	beat
	when time.Time
}

func (h heard) stale() bool { return time.Since(h.when) > staleAfter }

func (p *pulse) suspend(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trouble = cause
}

// reach records that the journal has applied the stream up to a place.
func (p *pulse) reach(to place) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if to != p.place {
		p.quiet = 0
	}
	p.trouble, p.place = nil, to
}

func (p *pulse) hear(b beat) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.beats, p.quiet = append(slices.DeleteFunc(p.beats, heard.stale), heard{b, time.Now()}), 0
}

// wait counts a tick in which the stream was silent, and returns for how long the leader has been.
func (p *pulse) wait() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.quiet += tick
	return p.quiet
}

// beating reports whether the next beat is not yet overdue.
func (p *pulse) beating() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.quiet <= beatEvery
}

// latest returns the last beat, unless it is stale.
func (p *pulse) latest() (beat, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.beats); n > 0 && !p.beats[n-1].stale() {
		return p.beats[n-1].beat, true
	}
	return beat{}, false
}

// covers reports whether a journal at m has all that the one at other does.
// Within a term the stream has one history, and later terms go on from it.
func (m mark) covers(other mark) bool { return m == other || m.Seq > other.Seq }

func (p *pulse) ready() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.trouble != nil {
		return p.trouble
	}
	if len(p.beats) == 0 || p.beats[len(p.beats)-1].stale() {
		return errors.New("the cluster has no leader")
	}
	last := p.beats[len(p.beats)-1]
	if last.Trouble != "" {
		return fmt.Errorf("the cluster's leader: %s", last.Trouble)
	}
	if !slices.ContainsFunc(p.beats, func(h heard) bool { return !h.stale() && h.Trouble == "" && p.place.covers(h.At) }) {
		return fmt.Errorf("catching up: at message %d of the cluster's %d", p.place.through, last.At.Seq)
	}
	return nil
}

func (p *pulse) passed(seq uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.trouble == nil && p.place.through >= seq
}

// Ready returns nil if NATS is in reach, the leader has caught up with the
// upstream and this server with the leader; or else the reason.
func (m *Member) Ready() error {
	if !m.link.conn.IsConnected() {
		return errUnreachable
	}
	if err := m.pulse.ready(); err != nil {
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
	for wait := time.Millisecond; ; wait = min(2*wait, tick) {
		err := m.Ready()
		if err != nil {
			end = 0 // the stream may be another by the time that this has passed
		} else if end == 0 {
			state, _ := m.stream.state(ctx) // a failure leaves end at zero, to be asked again
			end = state.LastSeq
		}
		if end > 0 && m.pulse.passed(end) {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.Join(err, ctx.Err())
		case <-time.After(wait):
		}
	}
}
