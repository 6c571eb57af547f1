package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// tap reads a shelf's messages in order. Unlike the library's ordered consumer
// it never starts again by itself, since the sequences may have begun anew.
type tap struct {
	shelf    *shelf
	name     string
	messages jetstream.MessagesContext
	taken    uint64
	// seq is that of the last message taken.
	seq uint64
}

// tapBuffer is how much is fetched ahead.
const tapBuffer = 16 * maxPart

// openTap reads what config selects.
func (s *shelf) openTap(ctx context.Context, config jetstream.ConsumerConfig) (*tap, error) {
	config.AckPolicy, config.Replicas, config.MemoryStorage = jetstream.AckNonePolicy, 1, true
	config.InactiveThreshold = time.Minute
	return ask(ctx, s.link, "reading the NATS stream "+s.config.Name, func(ctx context.Context) (*tap, error) {
		consumer, err := s.handle.CreateConsumer(ctx, config)
		if err != nil {
			return nil, err
		}
		messages, err := consumer.Messages(jetstream.PullMaxMessagesWithBytesLimit(1024, tapBuffer))
		return &tap{shelf: s, name: consumer.CachedInfo().Name, messages: messages}, err
	})
}

// next returns the next message, or nil if none comes within a tick.
func (t *tap) next(ctx context.Context) (jetstream.Msg, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	msg, err := t.messages.Next(jetstream.NextMaxWait(tick))
	if errors.Is(err, nats.ErrTimeout) {
		return nil, nil
	}
	var meta *jetstream.MsgMetadata
	if err == nil {
		meta, err = msg.Metadata()
	}
	if err == nil && meta.Sequence.Consumer != t.taken+1 {
		err = errors.New("a message was lost on the way")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the NATS stream %s: %w", t.shelf.config.Name, err)
	}
	t.taken, t.seq = t.taken+1, meta.Sequence.Stream
	return msg, nil
}

// errStalled says that a tap brings nothing though there is more, as when its NATS server has died.
var errStalled = errors.New("NATS has stopped delivering the stream")

func (t *tap) close() {
	t.messages.Stop()
	// Nobody waits for the answer: NATS drops an idle consumer anyway.
	subject := fmt.Sprintf("%sCONSUMER.DELETE.%s.%s", jetstream.DefaultAPIPrefix, t.shelf.config.Name, t.name)
	_ = t.shelf.conn.PublishRequest(subject, t.shelf.conn.NewInbox(), nil)
}
