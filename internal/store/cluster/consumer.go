package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// consumer reads a natsStream's messages in order. Unlike the library's ordered consumer
// it never starts again by itself, since the sequences may have begun anew.
type consumer struct {
	stream   *natsStream
	name     string
	messages jetstream.MessagesContext
	taken    uint64
	// seq is that of the last message taken.
	seq uint64
}

// consumerBuffer is how much is fetched ahead.
const consumerBuffer = 16 * maxPart

// openConsumer reads what config selects.
func (s *natsStream) openConsumer(ctx context.Context, config jetstream.ConsumerConfig) (*consumer, error) {
	config.AckPolicy, config.Replicas, config.MemoryStorage = jetstream.AckNonePolicy, 1, true
	config.InactiveThreshold = time.Minute
	return call(ctx, s.natsClient, "reading the NATS stream "+s.config.Name, func(ctx context.Context) (*consumer, error) {
		created, err := s.handle.CreateConsumer(ctx, config)
		if err != nil {
			return nil, err
		}
		messages, err := created.Messages(jetstream.PullMaxMessagesWithBytesLimit(1024, consumerBuffer))
		return &consumer{stream: s, name: created.CachedInfo().Name, messages: messages}, err
	})
}

// next returns the next message, or nil if none comes within a tick.
func (c *consumer) next(ctx context.Context) (jetstream.Msg, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	msg, err := c.messages.Next(jetstream.NextMaxWait(tick))
	if errors.Is(err, nats.ErrTimeout) {
		return nil, nil
	}
	var meta *jetstream.MsgMetadata
	if err == nil {
		meta, err = msg.Metadata()
	}
	if err == nil && meta.Sequence.Consumer != c.taken+1 {
		err = errors.New("a message was lost on the way")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the NATS stream %s: %w", c.stream.config.Name, err)
	}
	c.taken, c.seq = c.taken+1, meta.Sequence.Stream
	return msg, nil
}

// errStalled says that a consumer brings nothing though there is more, as when its NATS server has died.
var errStalled = errors.New("NATS has stopped delivering the stream")

func (c *consumer) close() {
	c.messages.Stop()
	// Nobody waits for the answer: NATS drops an idle consumer anyway.
	subject := fmt.Sprintf("%sCONSUMER.DELETE.%s.%s", jetstream.DefaultAPIPrefix, c.stream.config.Name, c.name)
	_ = c.stream.conn.PublishRequest(subject, c.stream.conn.NewInbox(), nil)
}
