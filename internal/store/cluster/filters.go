package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ethpush/ethpush/internal/retry"
	"github.com/ethpush/ethpush/internal/store/registry"
)

// Filters stores HTTP filters for all servers, and does for package poll what
// registry.Filters does on one. A filter's state is the last message on
// filter.ID.state, and its revision is that message's sequence. Its request is
// cut over filter.ID.0, filter.ID.1 and so on.
type Filters struct{ stream *natsStream }

const (
	// stateHistory is how many of a filter's states are kept, for swap to look back on.
	stateHistory = 8
	// inDoubtTimeout is how long swap tries to learn what became of a write. It outlasts an election in NATS.
	inDoubtTimeout = 20 * time.Second
	// The filters get one part in filterShare of NATS.MaxBytes.
	filterShare = 8
	// stateBytes is more than NATS takes to store one state.
	stateBytes = 1 << 10
)

func openFilters(ctx context.Context, c *natsClient) (*Filters, error) {
	s, err := openNATSStream(ctx, c, "filter", jetstream.StreamConfig{
		Description: "ethpush: HTTP filters", MaxMsgsPerSubject: stateHistory,
		MaxBytes: c.maxBytes / filterShare, Discard: jetstream.DiscardNew, // the oldest messages are requests still in use
	}, "--nats-max-bytes")
	return &Filters{s}, err
}

// A state's message is the format, these fields, and the state.
// One without a state says that the filter is deleted.
type stateHeader struct {
	// Write is random, and tells the writer whether a message is its own.
	Write uint64
	// Replaces is the revision before.
	Replaces uint64
}

// A piece of a request is the format, the number of pieces, and the piece.
type pieceHeader struct{ Count uint32 }

func (f *Filters) subject(id, what string) string { return f.stream.subject("filter", id, what) }

// Create stores a new filter. The state goes first, so that a filter whose
// creation is cut short expires like any other.
func (f *Filters) Create(ctx context.Context, id string, request, state []byte) error {
	first := &nats.Msg{Subject: f.subject(id, "state"), Data: wrap(stateHeader{}, state)}
	_, err := f.stream.publish(ctx, first)
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		if err = f.stream.ensure(ctx); err == nil {
			_, err = f.stream.publish(ctx, first)
		}
	}
	size := f.stream.partSize()
	count := len(request)/size + 1
	for i := 0; i < count && err == nil; i++ {
		piece := wrap(pieceHeader{uint32(count)}, request[i*size:min((i+1)*size, len(request))])
		_, err = f.stream.publish(ctx, &nats.Msg{Subject: f.subject(id, strconv.Itoa(i)), Data: piece})
	}
	if errors.Is(err, errStreamFull) || errors.Is(err, errAccountFull) {
		f.erase(ctx, id)
	}
	return err
}

func (f *Filters) last(ctx context.Context, id, what string) (*jetstream.RawStreamMsg, error) {
	msg, err := f.stream.last(ctx, f.subject(id, what))
	if err == nil && msg == nil || errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, registry.ErrNotFound
	}
	return msg, err
}

// Request returns what a filter was created with.
func (f *Filters) Request(ctx context.Context, id string) (request []byte, err error) {
	for i, count := 0, 1; i < count; i++ {
		msg, err := f.last(ctx, id, strconv.Itoa(i))
		if err != nil {
			return nil, err
		}
		h, piece, err := parse[pieceHeader](msg.Data)
		if err != nil {
			return nil, err
		}
		request, count = append(request, piece...), int(h.Count)
	}
	return request, nil
}

// State returns a filter's state and its revision.
func (f *Filters) State(ctx context.Context, id string) (state []byte, revision uint64, err error) {
	msg, err := f.last(ctx, id, "state")
	if err != nil {
		return nil, 0, err
	}
	if _, state, err = parse[stateHeader](msg.Data); err == nil && len(state) == 0 {
		err = registry.ErrNotFound
	}
	return state, msg.Sequence, err
}

// Move replaces a filter's state if it still has that revision. If NATS goes
// away with the answer and stays away, Move takes it for done: the poll's items
// may then come again, but can't be skipped.
func (f *Filters) Move(ctx context.Context, id string, state []byte, revision uint64, _ bool) error {
	err := f.swap(ctx, id, state, revision)
	if !errors.Is(err, errInDoubt) {
		return err
	}
	if ctx.Err() == nil {
		f.stream.log.Warn("answering a poll without knowing that its filter has moved: the next may repeat its items", "cause", err)
	}
	return nil
}

// Delete removes a filter if it still has that revision.
func (f *Filters) Delete(ctx context.Context, id string, revision uint64) error {
	err := f.swap(ctx, id, nil, revision)
	if errors.Is(err, errStreamFull) { // the revision has passed the check, and freeing space must take none
		return f.purge(ctx, id)
	}
	if err == nil {
		f.erase(ctx, id)
	}
	return err
}

// erase frees what a deleted filter holds. If that fails, Each comes across it again.
func (f *Filters) erase(ctx context.Context, id string) { _ = f.purge(ctx, id) }

func (f *Filters) purge(ctx context.Context, id string) error {
	return f.stream.purge(ctx, jetstream.WithPurgeSubject(f.subject(id, "*")))
}

var errInDoubt = errors.New("NATS has not said whether it stored a filter's state")

// swap is compare-and-set. Once a write has gone unanswered, a refusal of the
// next may be that write's doing, so the state that follows revision decides.
func (f *Filters) swap(ctx context.Context, id string, state []byte, revision uint64) error {
	ours := stateHeader{Write: rand.Uint64(), Replaces: revision}
	write := func() error {
		_, err := f.stream.publish(ctx, &nats.Msg{Subject: f.subject(id, "state"), Data: wrap(ours, state)},
			jetstream.WithExpectLastSequencePerSubject(revision))
		return err
	}
	err := write()
	switch {
	case wrongSequence(err):
		return registry.ErrConflict
	case err == nil, errors.Is(err, errStreamFull), errors.Is(err, errAccountFull),
		errors.Is(err, errUnreachable), errors.Is(err, jetstream.ErrNoStreamResponse): // or never sent
		return err
	}
	for began := time.Now(); ctx.Err() == nil && time.Since(began) < inDoubtTimeout; _ = retry.Sleep(ctx, tick) {
		if err = write(); err == nil {
			return nil
		}
		if wrongSequence(err) || errors.Is(err, jetstream.ErrNoStreamResponse) {
			if known, outcome := f.outcome(ctx, id, ours); known {
				return outcome
			}
		}
	}
	return fmt.Errorf("%w: %w", errInDoubt, err)
}

// outcome returns what swap should, if NATS can tell yet.
func (f *Filters) outcome(ctx context.Context, id string, ours stateHeader) (known bool, _ error) {
	msg, err := f.stream.next(ctx, ours.Replaces+1, f.subject(id, "state"))
	if msg == nil {
		var current uint64
		if err == nil || errors.Is(err, jetstream.ErrStreamNotFound) {
			_, current, err = f.State(ctx, id)
		}
		if err == nil && current < ours.Replaces { // NATS has lost that revision
			return true, registry.ErrConflict
		}
		return errors.Is(err, registry.ErrNotFound), err
	}
	switch next, _, err := parse[stateHeader](msg.Data); {
	case err != nil, next == ours:
		return true, err
	case next.Replaces == ours.Replaces:
		return true, registry.ErrConflict
	default:
		return true, fmt.Errorf("%w: the filter has moved too often since", errInDoubt)
	}
}

// Each visits every filter, and some perhaps more than once. It then gives an error if the
// stream is too full to record a poll, so that no server takes those filters for idle.
func (f *Filters) Each(ctx context.Context, visit func(id string, state []byte, revision uint64)) error {
	handle, err := f.stream.findOrCreate(ctx)
	if err != nil {
		return err
	}
	if err := f.visitAll(ctx, visit); err != nil {
		return err
	}
	if info := handle.CachedInfo(); info.Config.MaxBytes > 0 && int64(info.State.Bytes)+stateBytes > info.Config.MaxBytes {
		return errStreamFull
	}
	return nil
}

func (f *Filters) visitAll(ctx context.Context, visit func(id string, state []byte, revision uint64)) error {
	all := f.subject("*", "state")
	last, err := f.stream.last(ctx, all)
	if last == nil {
		return err
	}
	c, err := f.stream.openConsumer(ctx, jetstream.ConsumerConfig{FilterSubject: all, DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy})
	if err != nil {
		return err
	}
	defer c.close()
	for idle := time.Duration(0); c.seq < last.Sequence; {
		msg, err := c.next(ctx)
		if err != nil {
			return err
		}
		if msg == nil { // the last may have been erased meanwhile
			if more, err := f.stream.next(ctx, c.seq+1, all); more == nil {
				return err
			}
			if idle += tick; idle > requestTimeout {
				return errStalled
			}
			continue
		}
		idle = 0
		id := strings.Split(msg.Subject(), ".")[3]
		switch _, state, err := parse[stateHeader](msg.Data()); {
		case err != nil: // State reports it to whoever asks for this one
		case len(state) == 0:
			f.erase(ctx, id)
		default:
			visit(id, state, c.seq)
		}
	}
	return nil
}
