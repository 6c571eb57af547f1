package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// entryStream is the NATS stream that holds the entries. The leader trims it. If it has a
// limit and reaches it first, NATS does: were it to refuse writes, nobody could claim it to trim.
type entryStream struct{ *natsStream }

func openEntryStream(ctx context.Context, c *natsClient) (*entryStream, error) {
	s, err := openNATSStream(ctx, c, "journal", jetstream.StreamConfig{
		Description: "ethpush: blocks, account changes and pointers",
		MaxBytes:    c.maxBytes - c.maxBytes/filterShare, Discard: jetstream.DiscardOld,
	}, "--nats-max-bytes")
	return &entryStream{s}, err
}

func (s *entryStream) from(ctx context.Context, seq uint64) (*jetstream.RawStreamMsg, error) {
	return s.next(ctx, seq, s.config.Subjects[0])
}

// append writes e as the next entry after p, and returns the offset after it.
// Each part must follow the last directly. Within a term that message must be
// the term's own too, which a repeated sequence could not show.
func (s *entryStream) append(ctx context.Context, p offset, term uint64, e *entry) (offset, error) {
	subject := s.subject("journal", strconv.FormatUint(term, 16))
	for i, part := range e.split(term, s.partSize()) {
		conditions := []jetstream.PublishOpt{jetstream.WithExpectLastSequence(p.through)}
		if p.Term == term || i > 0 {
			conditions = append(conditions, jetstream.WithExpectLastSequencePerSubject(p.through))
		}
		seq, err := s.publish(ctx, &nats.Msg{Subject: subject, Data: part}, conditions...)
		if wrongSequence(err) {
			err = errOvertaken
		}
		if err != nil {
			return p, err
		}
		p.through = seq
	}
	_, top := e.tops()
	p.entryID = entryID{Term: term, Seq: p.through, Top: top}
	return p, nil
}

// verify returns errDiverged unless the stream holds the entry at m.
func (s *entryStream) verify(ctx context.Context, m entryID) error {
	msg, err := s.from(ctx, m.Seq)
	if err != nil {
		return err
	}
	if msg != nil && msg.Sequence == m.Seq {
		if h, _, err := parsePart(msg.Data); err == nil && h.Term == m.Term {
			return nil
		}
	}
	return fmt.Errorf("%w: message %d is gone", errDiverged, m.Seq)
}

// end returns the stream's last sequence, and whether there is a message after seq.
func (s *entryStream) end(ctx context.Context, seq uint64) (last uint64, more bool, err error) {
	state, err := s.state(ctx)
	switch {
	case err != nil || state.LastSeq == seq:
		return seq, false, err
	case state.LastSeq < seq:
		return 0, false, fmt.Errorf("%w: it now ends at message %d, before %d", errDiverged, state.LastSeq, seq)
	}
	msg, err := s.from(ctx, seq+1) // the last sequence may be that of a deleted message
	return state.LastSeq, msg != nil, err
}

// trim deletes the messages before the first that may hold block oldest or a later one.
func (s *entryStream) trim(ctx context.Context, oldest uint64) error {
	state, err := s.state(ctx)
	if err != nil {
		return err
	}
	keep := state.FirstSeq
	for high := state.LastSeq; keep < high; {
		middle := keep + (high-keep+1)/2
		msg, err := s.from(ctx, middle)
		if err != nil || msg == nil {
			return err
		}
		if h, _, err := parsePart(msg.Data); err == nil && h.Top <= oldest {
			keep = msg.Sequence
		} else {
			high = middle - 1
		}
	}
	if keep == state.FirstSeq {
		return nil
	}
	return s.purge(ctx, jetstream.WithPurgeSequence(keep))
}

// reader reads entries.
type reader struct {
	*consumer
	parts assembler
	// idle counts the ticks since the last message.
	idle int
}

// read starts after the message with that sequence.
func (s *entryStream) read(ctx context.Context, after uint64) (*reader, error) {
	t, err := s.openConsumer(ctx, jetstream.ConsumerConfig{DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1})
	if err != nil {
		return nil, err
	}
	t.seq = after
	return &reader{consumer: t}, nil
}

// step takes one message or waits one tick, and returns the entry that this
// completes, if any. What is damaged is skipped: the next entry's Prev tells
// whether it mattered.
func (r *reader) step(ctx context.Context) (*storedEntry, error) {
	msg, err := r.next(ctx)
	if r.idle++; msg == nil {
		return nil, err
	}
	r.idle = 0
	f, err := r.parts.add(r.seq, msg.Data())
	if err != nil && !errors.Is(err, errNewer) {
		r.stream.log.Warn("skipping a message that is not ethpush's, or is damaged", "stream", r.stream.config.Name, "sequence", r.seq, "cause", err)
		return nil, nil
	}
	return f, err
}

// silent reports whether no message has come for a lease.
func (r *reader) silent() bool { return r.idle >= int(lease/tick) }
