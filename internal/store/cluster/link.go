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
	// These name files: a user's JWT and seed, the authorities to trust, and a client certificate with its key.
	Credentials, CA, Cert, Key string
}

// link is a connection to NATS, and the names that one chain has there.
type link struct {
	conn     *nats.Conn
	js       jetstream.JetStream
	chainID  uint64
	replicas int
	log      *slog.Logger
}

var errUnreachable = errors.New("NATS is out of reach")

// dial connects. The link reconnects by itself, and calls lost each time that it has to.
func dial(cfg NATS, chainID uint64, log *slog.Logger, lost func(error)) (*link, error) {
	hosts, err := hostsOf(cfg.URLs)
	if err != nil {
		return nil, err
	}
	options := []nats.Option{
		nats.Name("ethpush"), nats.NoEcho(), nats.NoCallbacksAfterClientClose(),
		nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(2 * tick), nats.ReconnectJitter(tick, tick),
		nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3), nats.FlusherTimeout(patience),
		// A write that was given up on must not be sent later.
		nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			log.Warn("lost the connection to NATS; will keep trying", "cause", err)
			lost(errUnreachable)
		}),
		nats.ReconnectHandler(func(c *nats.Conn) { log.Info("connected to NATS again", "server", c.ConnectedAddr()) }),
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
	l := &link{chainID: chainID, replicas: max(cfg.Replicas, 1), log: log}
	if l.conn, err = nats.Connect(strings.Join(cfg.URLs, ","), options...); err != nil {
		return nil, fmt.Errorf("cannot connect to NATS at %s (%w); check --nats, and the credentials and certificates that go with it", hosts, err)
	}
	l.js, _ = jetstream.New(l.conn) // only an option can fail
	return l, nil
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

func (l *link) close() {
	_ = l.conn.FlushTimeout(beatEvery) // a last beat spares the others the lease, but they can do without
	l.conn.Close()
}

func (l *link) subject(tokens ...string) string {
	return fmt.Sprintf("ethpush.%d.%s", l.chainID, strings.Join(tokens, "."))
}

// partSize is the most that goes in one message. Half of NATS's limit leaves
// room for headers, and for the base64 in which a single message is read back.
func (l *link) partSize() int { return int(min(l.conn.MaxPayload()/2, maxPart)) }

const maxPart = 512 << 10

// ask makes one request to NATS, and says what it was for if it fails.
func ask[T any](ctx context.Context, l *link, what string, request func(context.Context) (T, error)) (result T, err error) {
	if !l.conn.IsConnected() {
		return result, errUnreachable
	}
	bounded, cancel := context.WithTimeout(ctx, patience)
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
func (l *link) publish(ctx context.Context, msg *nats.Msg, conditions ...jetstream.PublishOpt) (uint64, error) {
	ack, err := ask(ctx, l, "writing to NATS", func(ctx context.Context) (*jetstream.PubAck, error) {
		return l.js.PublishMsg(ctx, msg, append(conditions, jetstream.WithRetryAttempts(0))...)
	})
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// unmet reports whether a publish was refused for naming the wrong sequence.
func unmet(err error) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && (refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence ||
		refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequenceConstant)
}

// shelf is a JetStream stream that is created again whenever it is found gone.
// It allows no direct reads, which a replica that lags could answer.
type shelf struct {
	*link
	config jetstream.StreamConfig
	handle jetstream.Stream
}

// openShelf waits a while for a NATS cluster that is still electing its leaders.
func openShelf(ctx context.Context, l *link, kind string, config jetstream.StreamConfig) (*shelf, error) {
	config.Name, config.Subjects = fmt.Sprintf("ETHPUSH_%d_%s", l.chainID, strings.ToUpper(kind)), []string{l.subject(kind, ">")}
	config.Storage, config.Replicas = jetstream.FileStorage, l.replicas
	s := &shelf{link: l, config: config}
	for began := time.Now(); ; {
		var err error
		if s.handle, err = s.findOrCreate(ctx); err == nil {
			break
		}
		if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrJetStreamNotEnabled) ||
			errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
			return nil, errors.New("NATS has no JetStream for this account; start nats-server with -js")
		}
		refusal, refused := errors.AsType[*jetstream.APIError](err)
		const unavailable, noPeers = 503, 10005
		passing := !refused || refusal.Code == unavailable || refusal.ErrorCode == noPeers || errors.Is(err, jetstream.ErrStreamNameAlreadyInUse)
		if !passing || time.Since(began) > 5*patience {
			return nil, fmt.Errorf("%w; check --nats-replicas, and what the NATS account may do", err)
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(tick):
		}
	}
	if has := s.handle.CachedInfo().Config.Replicas; has != l.replicas {
		l.log.Warn("--nats-replicas applies only to a new stream; change this one with `nats stream edit`",
			"stream", config.Name, "has", has, "asked", l.replicas)
	}
	return s, nil
}

func (s *shelf) findOrCreate(ctx context.Context) (jetstream.Stream, error) {
	return ask(ctx, s.link, "opening the NATS stream "+s.config.Name, func(ctx context.Context) (jetstream.Stream, error) {
		handle, err := s.js.Stream(ctx, s.config.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			s.log.Info("creating a NATS stream", "stream", s.config.Name, "replicas", s.replicas)
			return s.js.CreateStream(ctx, s.config)
		}
		return handle, err
	})
}

func (s *shelf) ensure(ctx context.Context) error {
	_, err := s.findOrCreate(ctx)
	return err
}

func (s *shelf) state(ctx context.Context) (jetstream.StreamState, error) {
	return ask(ctx, s.link, "looking at the NATS stream "+s.config.Name, func(ctx context.Context) (jetstream.StreamState, error) {
		info, err := s.handle.Info(ctx)
		if err != nil {
			return jetstream.StreamState{}, err
		}
		if info.Cluster != nil && info.Config.Replicas > 1 && info.Cluster.Leader == "" {
			return jetstream.StreamState{}, errors.New("its replicas have no leader")
		}
		return info.State, nil
	})
}

// next returns the first message from seq on that matches subject, or nil.
func (s *shelf) next(ctx context.Context, seq uint64, subject string) (*jetstream.RawStreamMsg, error) {
	return s.get(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.handle.GetMsg(ctx, seq, jetstream.WithGetMsgSubject(subject))
	})
}

// last returns a subject's last message, or nil.
func (s *shelf) last(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	return s.get(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.handle.GetLastMsgForSubject(ctx, subject)
	})
}

func (s *shelf) get(ctx context.Context, request func(context.Context) (*jetstream.RawStreamMsg, error)) (*jetstream.RawStreamMsg, error) {
	msg, err := ask(ctx, s.link, "reading from NATS", request)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}

func (s *shelf) purge(ctx context.Context, which jetstream.StreamPurgeOpt) error {
	_, err := ask(ctx, s.link, "deleting from NATS", func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.handle.Purge(ctx, which)
	})
	return err
}
