package cluster

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ethpush/ethpush/internal/store/registry"
)

// webhookStream is the NATS stream that holds the records of webhooks. A record's head is the last message on
// webhook.KEY. A small value is in that, and a large one is first cut over webhook.KEY.WRITE.0, webhook.KEY.WRITE.1 and so on.
type webhookStream struct{ *natsStream }

const (
	// headHistory is how many of a record's heads are kept, so that a server that is a little behind misses none.
	headHistory = 4
	// smallValue is the most that goes in a head.
	smallValue = 16 << 10
)

func openWebhookStream(ctx context.Context, c *natsClient, maxBytes int64) (*webhookStream, error) {
	s, err := openNATSStream(ctx, c, "webhook", jetstream.StreamConfig{
		Description: "ethpush: webhooks", MaxMsgsPerSubject: headHistory, MaxBytes: maxBytes, Discard: jetstream.DiscardNew,
	}, "--nats-webhook-bytes")
	return &webhookStream{s}, err
}

// A head is the format, these fields, and a small value. A piece is as a filter's.
type recordHeader struct {
	Version uint64
	// Write is random, and names the pieces.
	Write  uint64
	Pieces uint32
	// PutBack says that the stream had lost this version.
	PutBack bool
}

// recordHead is a head in the stream. Its sequence is zero if there is none.
type recordHead struct {
	recordHeader
	seq     uint64
	deleted bool
	// size is its value's.
	size int
}

// subjects returns how many of the stream's it takes.
func (h recordHead) subjects() int {
	if h.seq == 0 {
		return 0
	}
	return 1 + int(h.Pieces)
}

func (s *webhookStream) headSubject(key string) string { return s.subject("webhook", key) }

func (s *webhookStream) pieceSubject(key string, write uint64, index string) string {
	return s.subject("webhook", key, strconv.FormatUint(write, 16), index)
}

// swap stores a record if old is still its head, and else gives registry.ErrConflict.
func (s *webhookStream) swap(ctx context.Context, r registry.Record, old recordHead, putBack bool) (head recordHead, err error) {
	head = recordHead{recordHeader: recordHeader{Version: r.Version, Write: rand.Uint64(), PutBack: putBack}, deleted: len(r.Value) == 0, size: len(r.Value)}
	inHead := r.Value
	if len(inHead) > min(smallValue, s.partSize()) {
		pieces := slices.Collect(slices.Chunk(r.Value, s.partSize()))
		head.Pieces, inHead = uint32(len(pieces)), nil
		for i := 0; i < len(pieces) && err == nil; i++ {
			_, err = s.publish(ctx, &nats.Msg{Subject: s.pieceSubject(r.Key, head.Write, strconv.Itoa(i)), Data: wrap(pieceHeader{head.Pieces}, pieces[i])})
		}
	}
	inDoubt := false
	if err == nil {
		msg := &nats.Msg{Subject: s.headSubject(r.Key), Data: wrap(head.recordHeader, inHead)}
		head.seq, err = s.publish(ctx, msg, jetstream.WithExpectLastSequencePerSubject(old.seq))
		inDoubt = err != nil && !errors.As(err, new(*jetstream.APIError))
	}
	// What these fail to free, or a killed writer leaves, goes with a later write. No piece from before old can be a later head's.
	pieces := jetstream.WithPurgeSubject(s.subject("webhook", r.Key, ">"))
	switch {
	case err == nil && head.deleted:
		s.freeHistory(ctx, r.Key)
		_ = s.purge(ctx, pieces, jetstream.WithPurgeSequence(head.seq))
	case err == nil && old.Pieces > 0:
		_ = s.purge(ctx, pieces, jetstream.WithPurgeSequence(old.seq))
	case err != nil && !inDoubt && head.Pieces > 0:
		_ = s.purge(ctx, jetstream.WithPurgeSubject(s.pieceSubject(r.Key, head.Write, "*")))
	}
	if wrongSequence(err) {
		err = registry.ErrConflict
	}
	return head, err
}

// freeHistory tries to leave a record only its last head.
func (s *webhookStream) freeHistory(ctx context.Context, key string) {
	_ = s.purge(ctx, jetstream.WithPurgeSubject(s.headSubject(key)), jetstream.WithPurgeKeep(1))
}

// read returns the record that a head stands for, or a later one if that has freed its pieces. If they are
// lost, the record has version zero, so that any server that has one puts it back.
func (s *webhookStream) read(ctx context.Context, key string, seq uint64, message []byte) (registry.Record, recordHead, error) {
	header, value, err := parse[recordHeader](message)
	head := recordHead{recordHeader: header, seq: seq, deleted: header.Pieces == 0 && len(value) == 0}
	for i := 0; i < int(header.Pieces) && err == nil; i++ {
		var msg *jetstream.RawStreamMsg
		if msg, err = s.last(ctx, s.pieceSubject(key, header.Write, strconv.Itoa(i))); msg != nil {
			var piece []byte
			_, piece, err = parse[pieceHeader](msg.Data)
			value = append(value, piece...)
		} else if err == nil {
			if msg, err = s.last(ctx, s.headSubject(key)); msg != nil && msg.Sequence > seq {
				return s.read(ctx, key, msg.Sequence, msg.Data)
			}
			head.Version, head.Pieces = 0, 0
			return registry.Record{Key: key}, head, err
		}
	}
	head.size = len(value)
	return registry.Record{Key: key, Version: header.Version, Value: value}, head, err
}
