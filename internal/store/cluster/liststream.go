package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/ethereum/go-ethereum/rlp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ethpush/ethpush/internal/store/lists"
)

// listStream is the NATS stream that holds the lists: a snapshot, and the edits since. It is
// created with the first list. One goroutine uses it.
type listStream struct {
	*natsStream
	// seen and end are what look last found. end is never nil, but is zero if there is no message.
	seen jetstream.StreamState
	end  *listMessage
	// since is when this server first saw that end.
	since time.Time
}

func newListStream(c *natsClient, maxBytes int64) *listStream {
	return &listStream{end: new(listMessage), natsStream: newNATSStream(c, "list", jetstream.StreamConfig{
		Description: "ethpush: address lists", MaxBytes: maxBytes, Discard: jetstream.DiscardNew,
	})}
}

// listMessage is a piece of a write, which is an edit, a snapshot or only an acknowledgement. It is stored as the format, RLP, and a CRC-32
// of both. Each says all that a server needs to know of the stream up to it.
type listMessage struct {
	// Start is the sequence of the write's first message. The others follow it directly.
	Start    uint64
	Snapshot bool
	// EndsRecord says that the pieces since the last such are a lists.Record. EndsWrite says that the write counts.
	EndsRecord, EndsWrite bool
	// Before is the stream's version before the write, and After once it counts.
	Before, After lists.Version
	// Acknowledged covers every edit that may have been acknowledged so far.
	Acknowledged lists.Version
	// Base is the Start of the last snapshot that counts, or zero.
	Base  uint64
	Piece []byte

	seq uint64
}

// version returns the stream's, up to and with this message.
func (m *listMessage) version() lists.Version {
	if m.EndsWrite {
		return m.After
	}
	return m.Before
}

// resume returns the sequence after which one who has that version reads on.
func (m *listMessage) resume() uint64 {
	if m.seq == 0 || m.EndsWrite || m.Snapshot {
		return m.seq
	}
	return m.Start - 1
}

func (m *listMessage) encode() []byte {
	raw, _ := rlp.EncodeToBytes(m) // RLP takes every value of these types
	raw = append([]byte{format}, raw...)
	return binary.BigEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw))
}

// errUnreadable says that the messages that were read don't lead from one version to another.
var errUnreadable = errors.New("the stream of lists is damaged; unless a server that has them all mends it, purge it to go on with what the servers have")

// decodeListMessage returns nil for nil.
func decodeListMessage(msg *jetstream.RawStreamMsg, err error) (*listMessage, error) {
	if msg == nil {
		return nil, err
	}
	raw, err := unwrap(msg.Data)
	if errors.Is(err, errNewer) {
		return nil, err
	}
	m, end := &listMessage{seq: msg.Sequence}, len(raw)-crc32.Size
	if end < 0 || crc32.ChecksumIEEE(msg.Data[:1+end]) != binary.BigEndian.Uint32(raw[end:]) || rlp.DecodeBytes(raw[:end], m) != nil {
		return nil, fmt.Errorf("%w: message %d is not ethpush's", errUnreadable, msg.Sequence)
	}
	return m, nil
}

// from returns the first message from seq on.
func (s *listStream) from(ctx context.Context, seq uint64) (*listMessage, error) {
	m, err := decodeListMessage(s.next(ctx, seq, s.config.Subjects[0]))
	if m == nil && err == nil {
		err = fmt.Errorf("%w: message %d is gone", errUnreadable, seq)
	}
	return m, err
}

// look finds the stream's end. That takes one request, unless it has moved.
func (s *listStream) look(ctx context.Context) error {
	state, err := s.stateIfAny(ctx)
	if err != nil || state.LastSeq == s.seen.LastSeq && state.Msgs == s.seen.Msgs && state.LastTime.Equal(s.seen.LastTime) {
		return err
	}
	var last *listMessage
	if state.Msgs > 0 {
		if last, err = decodeListMessage(s.last(ctx, s.config.Subjects[0])); err != nil {
			return err
		}
	}
	if last == nil {
		last = new(listMessage)
	}
	state.LastSeq = max(state.LastSeq, last.seq) // it may have moved again
	s.seen, s.end, s.since = state, last, time.Now()
	return nil
}

// whole reports whether the stream still has the snapshot that its edits follow.
func (s *listStream) whole() bool { return s.end.Base > 0 && s.end.Base >= s.seen.FirstSeq }

var errBusy = errors.New("another server is writing to the stream of lists")

// listWrite is what is to be appended.
type listWrite struct {
	snapshot bool
	records  iter.Seq[*lists.Record]
	after    lists.Version
	// acknowledges says that a client may be told of all that after covers.
	acknowledges bool
}

// write appends to the end that look found. It gives errOvertaken, having written nothing that counts, if the stream has moved.
func (s *listStream) write(ctx context.Context, w listWrite) error {
	if s.end.seq > 0 && !s.end.EndsWrite && time.Since(s.since) < lease {
		return errBusy
	}
	m := listMessage{
		Start: s.seen.LastSeq + 1, Snapshot: w.snapshot, Before: s.end.version(), After: w.after,
		Acknowledged: s.end.Acknowledged, Base: s.end.Base, seq: s.seen.LastSeq,
	}
	// Each piece waits for the next, which shows that it is not the last.
	for r := range w.records {
		for piece := range slices.Chunk(r.Encode(), s.partSize()) {
			if m.Piece != nil {
				if err := s.append(ctx, &m); err != nil {
					return err
				}
			}
			m.Piece, m.EndsRecord = piece, false
		}
		m.EndsRecord = true
	}
	if m.EndsWrite = true; w.acknowledges {
		m.Acknowledged = w.after
	}
	if w.snapshot {
		m.Base = m.Start
	}
	if err := s.append(ctx, &m); err != nil || !w.snapshot {
		return err
	}
	return s.purge(ctx, jetstream.WithPurgeSequence(m.Start))
}

// append stores m just after its seq, and gives it its own.
func (s *listStream) append(ctx context.Context, m *listMessage) (err error) {
	subject := s.subject("list", strconv.FormatUint(m.Start, 10))
	m.seq, err = s.publish(ctx, &nats.Msg{Subject: subject, Data: m.encode()}, jetstream.WithExpectLastSequence(m.seq))
	if errors.Is(err, errStreamFull) || errors.Is(err, errAccountFull) {
		_ = s.purge(ctx, jetstream.WithPurgeSubject(subject)) // or else the next snapshot frees that room
	}
	if wrongSequence(err) {
		return errOvertaken
	}
	return err
}

// read applies the edits from seq up to the end that look found, to lists of a version; or with wantSnapshot, the snapshot
// that starts at seq and then the edits. It gives errUnreadable unless that leads to the stream's version.
func (s *listStream) read(ctx context.Context, seq uint64, wantSnapshot bool, version lists.Version, apply func(*lists.Record) error) error {
	var raw []byte
	for first := seq; seq <= s.end.seq; {
		m, err := s.from(ctx, seq)
		if err != nil {
			return err
		}
		switch {
		case wantSnapshot && (m.seq != seq || m.Start != first || !m.Snapshot),
			!wantSnapshot && m.Snapshot && !m.version().Equal(version),
			!m.Snapshot && !m.Before.Equal(version):
			return fmt.Errorf("%w: message %d doesn't follow", errUnreadable, m.seq)
		case m.seq == m.Start:
			raw = nil // a write that was left unfinished
		}
		if seq = m.seq + 1; m.Snapshot && !wantSnapshot {
			continue
		}
		if raw = append(raw, m.Piece...); m.EndsRecord {
			if err := applyRaw(raw, apply); err != nil {
				return err
			}
			raw = nil
		}
		if m.EndsWrite {
			version, wantSnapshot = m.After, false
		}
	}
	if wantSnapshot || !version.Equal(s.end.version()) {
		return fmt.Errorf("%w: it ends too soon", errUnreadable)
	}
	return nil
}

func applyRaw(raw []byte, apply func(*lists.Record) error) error {
	r, err := lists.Decode(raw)
	switch {
	case err == nil:
		return apply(r)
	case errors.Is(err, lists.ErrNewer):
		return err
	}
	return fmt.Errorf("%w: %w", errUnreadable, err)
}

// search returns the sequence after which lists of that version read on, if the stream ever had it.
func (s *listStream) search(ctx context.Context, version lists.Version) (after uint64, _ error) {
	for low, high := max(s.seen.FirstSeq, 1), s.end.seq; low <= high; {
		middle := low + (high-low)/2
		m, err := s.from(ctx, middle)
		if err != nil {
			return 0, err
		}
		if version.Covers(m.version()) {
			after, low = m.resume(), m.seq+1
		} else {
			high = middle - 1
		}
	}
	return after, nil
}
