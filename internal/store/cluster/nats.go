package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// NATS says how to reach NATS. Only URLs is required.
type NATS struct {
	// URLs are servers of one NATS cluster. They may hold a token, or a user and a password.
	URLs []string
	// Replicas is how many copies a stream is created with. The default is one.
	Replicas int
	// MaxBytes, if set, is the room that new streams for the journal and the filters get between them.
	MaxBytes int64
	// ListBytes and WebhookBytes, if set, are the room that new streams of those get, besides.
	ListBytes, WebhookBytes int64
	// These name files: a user's JWT and seed, the authorities to trust, and a client certificate with its key.
	Credentials, CA, Cert, Key string
}

// natsClient is a connection to NATS, and the names that one chain has there.
type natsClient struct {
	conn     *nats.Conn
	js       jetstream.JetStream
	chainID  uint64
	replicas int
	maxBytes int64
	log      *slog.Logger
}

var errUnreachable = errors.New("NATS is out of reach")

// dial connects. The client reconnects by itself, and calls lost each time that it has to.
func dial(cfg NATS, chainID uint64, log *slog.Logger, lost func(error)) (*natsClient, error) {
	hosts, err := hostsOf(cfg.URLs)
	if err != nil {
		return nil, err
	}
	options := []nats.Option{
		nats.Name("ethpush"), nats.NoEcho(), nats.NoCallbacksAfterClientClose(),
		nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(2 * tick), nats.ReconnectJitter(tick, tick),
		nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3), nats.FlusherTimeout(requestTimeout),
		// A write that was given up on must not be sent later.
		nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			log.Warn("lost the connection to NATS; will keep trying", "cause", err)
			lost(errUnreachable)
		}),
		nats.ReconnectHandler(func(conn *nats.Conn) { log.Info("connected to NATS again", "server", conn.ConnectedAddr()) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn("NATS reports an error", "err", err) }),
	}
	if cfg.Credentials != "" {
		options = append(options, nats.UserCredentials(cfg.Credentials))
	}
	if cfg.CA != "" {
		options = append(options, nats.RootCAs(cfg.CA))
	}
	if cfg.Cert != "" {
		options = append(options, nats.ClientCert(cfg.Cert, cfg.Key))
	}
	c := &natsClient{chainID: chainID, replicas: max(cfg.Replicas, 1), maxBytes: cfg.MaxBytes, log: log}
	if c.conn, err = nats.Connect(strings.Join(cfg.URLs, ","), options...); err != nil {
		return nil, fmt.Errorf("cannot connect to NATS at %s (%w); check --nats, and the credentials and certificates that go with it", hosts, err)
	}
	c.js, _ = jetstream.New(c.conn) // only an option can fail
	return c, nil
}

// hostsOf returns what may be shown of urls. It refuses any URL in which a piece
// of a secret could be taken for a host or a path, and so be quoted in an error.
func hostsOf(urls []string) (string, error) {
	var hosts []string
	for _, text := range urls {
		u, err := url.Parse(text)
		if err != nil || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) || u.Hostname() == "" ||
			strings.ContainsAny(text, ",?#") || strings.Contains(u.Path, "@") {
			return "", errors.New("--nats wants URLs like nats://host:4222 or tls://user:password@host:4222, with a password's punctuation percent-encoded")
		}
		hosts = append(hosts, u.Host)
	}
	return strings.Join(hosts, ", "), nil
}

func (c *natsClient) close() {
	_ = c.conn.FlushTimeout(heartbeatEvery) // a last heartbeat spares the others the lease, but they can do without
	c.conn.Close()
}

func (c *natsClient) subject(tokens ...string) string {
	return fmt.Sprintf("ethpush.%d.%s", c.chainID, strings.Join(tokens, "."))
}

// partSize is the most that goes in one message. Half of NATS's limit leaves
// room for headers, and for the base64 in which a single message is read back.
func (c *natsClient) partSize() int { return int(min(c.conn.MaxPayload()/2, maxPart)) }

const maxPart = 512 << 10

// call makes one request to NATS, and says what it was for if it fails.
func call[T any](ctx context.Context, c *natsClient, what string, request func(context.Context) (T, error)) (result T, err error) {
	if !c.conn.IsConnected() {
		return result, errUnreachable
	}
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, err = request(bounded)
	switch {
	case err == nil:
		return result, nil
	case ctx.Err() != nil:
		return result, ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		err = nats.ErrTimeout
	}
	return result, fmt.Errorf("%s: %w", what, err)
}

// publish returns the sequence at which a stream has stored msg.
func (c *natsClient) publish(ctx context.Context, msg *nats.Msg, conditions ...jetstream.PublishOpt) (uint64, error) {
	ack, err := call(ctx, c, "writing to NATS", func(ctx context.Context) (*jetstream.PubAck, error) {
		return c.js.PublishMsg(ctx, msg, append(conditions, jetstream.WithRetryAttempts(0))...)
	})
	switch {
	case refusedWith(err, storeFailed) && strings.Contains(err.Error(), "maximum"): // of bytes, or of messages
		return 0, fmt.Errorf("%w: %w", err, errStreamFull)
	case refusedWith(err, accountFull, serverFull):
		return 0, fmt.Errorf("%w: %w", err, errAccountFull)
	case err != nil:
		return 0, err
	}
	return ack.Sequence, nil
}

// refusedWith reports whether NATS has answered with one of those error codes.
func refusedWith(err error, codes ...jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode)
}

// The codes that the client library has no names for.
const (
	accountFull      = 10002
	serverFull       = 10023
	noStorage        = 10047
	storeFailed      = 10077
	maxBytesRequired = 10113
	maxBytesTooLarge = 10122
)

// A write that gives one of these was not stored.
var (
	errStreamFull  = errors.New("the stream is full; raise its limit with `nats stream edit --max-bytes`")
	errAccountFull = errors.New("the NATS account or server is out of storage; give it more")
)

// wrongSequence reports whether a publish was refused for naming the wrong sequence.
func wrongSequence(err error) bool {
	return refusedWith(err, jetstream.JSErrCodeStreamWrongLastSequence, jetstream.JSErrCodeStreamWrongLastSequenceConstant)
}
