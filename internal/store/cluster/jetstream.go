package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ethpush/ethpush/internal/retry"
)

// natsStream is a JetStream stream that is created again whenever it is found gone.
// It allows no direct reads, which a replica that lags could answer.
type natsStream struct {
	*natsClient
	config jetstream.StreamConfig
	handle jetstream.Stream
}

// newNATSStream returns a stream that has yet to be found or created.
func newNATSStream(c *natsClient, kind string, config jetstream.StreamConfig) *natsStream {
	config.Name, config.Subjects = fmt.Sprintf("ETHPUSH_%d_%s", c.chainID, strings.ToUpper(kind)), []string{c.subject(kind, ">")}
	config.Storage, config.Replicas = jetstream.FileStorage, c.replicas
	return &natsStream{natsClient: c, config: config}
}

// openNATSStream waits a while for a NATS cluster that is still electing its leaders. sizeFlag is the flag that sets its MaxBytes.
func openNATSStream(ctx context.Context, c *natsClient, kind string, config jetstream.StreamConfig, sizeFlag string) (*natsStream, error) {
	s := newNATSStream(c, kind, config)
	for began := time.Now(); ; {
		var err error
		if s.handle, err = s.findOrCreate(ctx); err == nil {
			break
		}
		if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrJetStreamNotEnabled) ||
			errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
			return nil, errors.New("NATS has no JetStream for this account; start nats-server with -js")
		}
		if refusedWith(err, maxBytesRequired) {
			return nil, fmt.Errorf("%w; set %s to the room that ethpush may take there", err, sizeFlag)
		}
		if refusedWith(err, maxBytesTooLarge, accountFull, noStorage) {
			return nil, fmt.Errorf("%w; set %s to what the account has room for", err, sizeFlag)
		}
		refusal, refused := errors.AsType[*jetstream.APIError](err)
		const unavailable, noPeers = 503, 10005
		passing := !refused || refusal.Code == unavailable || refusal.ErrorCode == noPeers || errors.Is(err, jetstream.ErrStreamNameAlreadyInUse)
		if !passing || time.Since(began) > 5*requestTimeout {
			return nil, fmt.Errorf("%w; check --nats-replicas, and what the NATS account may do", err)
		}
		if retry.Sleep(ctx, tick) != nil {
			return nil, err
		}
	}
	s.checkConfig(ctx, sizeFlag)
	return s, nil
}

// checkConfig looks at a stream that another release or an operator may have set up. It
// leaves the limits as they are, since NATS would drop messages to meet a lower one.
func (s *natsStream) checkConfig(ctx context.Context, sizeFlag string) {
	has, want := s.handle.CachedInfo().Config, s.config
	warn := func(flag string, has, asked any) {
		s.log.Warn(flag+" applies only to a new stream; change this one with `nats stream edit`", "stream", want.Name, "has", has, "asked", asked)
	}
	if has.Replicas != want.Replicas {
		warn("--nats-replicas", has.Replicas, want.Replicas)
	}
	if want.MaxBytes > 0 && has.MaxBytes != want.MaxBytes {
		warn(sizeFlag, has.MaxBytes, want.MaxBytes)
	}
	if has.Discard != want.Discard {
		has.Discard = want.Discard
		_, err := call(ctx, s.natsClient, "changing the NATS stream "+want.Name, func(ctx context.Context) (jetstream.Stream, error) {
			return s.js.UpdateStream(ctx, has)
		})
		if err != nil {
			s.log.Warn("cannot set what a full stream discards; do so with `nats stream edit --discard`", "want", want.Discard, "err", err)
		}
	}
}

func (s *natsStream) findOrCreate(ctx context.Context) (jetstream.Stream, error) {
	return call(ctx, s.natsClient, "opening the NATS stream "+s.config.Name, func(ctx context.Context) (jetstream.Stream, error) {
		handle, err := s.js.Stream(ctx, s.config.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			s.log.Info("creating a NATS stream", "stream", s.config.Name, "replicas", s.replicas)
			return s.js.CreateStream(ctx, s.config)
		}
		return handle, err
	})
}

func (s *natsStream) ensure(ctx context.Context) error {
	_, err := s.findOrCreate(ctx)
	return err
}

func (s *natsStream) state(ctx context.Context) (jetstream.StreamState, error) {
	return call(ctx, s.natsClient, "looking at the NATS stream "+s.config.Name, func(ctx context.Context) (jetstream.StreamState, error) {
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

// stateIfAny is state for a stream that need not exist, and then has the zero one.
func (s *natsStream) stateIfAny(ctx context.Context) (state jetstream.StreamState, err error) {
	if s.handle == nil {
		s.handle, err = call(ctx, s.natsClient, "looking for the NATS stream "+s.config.Name, func(ctx context.Context) (jetstream.Stream, error) {
			return s.js.Stream(ctx, s.config.Name)
		})
	}
	if err == nil {
		state, err = s.state(ctx)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return state, nil
	}
	return state, err
}

// next returns the first message from seq on that matches subject, or nil.
func (s *natsStream) next(ctx context.Context, seq uint64, subject string) (*jetstream.RawStreamMsg, error) {
	return s.get(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.handle.GetMsg(ctx, seq, jetstream.WithGetMsgSubject(subject))
	})
}

// last returns a subject's last message, or nil.
func (s *natsStream) last(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	return s.get(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.handle.GetLastMsgForSubject(ctx, subject)
	})
}

func (s *natsStream) get(ctx context.Context, request func(context.Context) (*jetstream.RawStreamMsg, error)) (*jetstream.RawStreamMsg, error) {
	msg, err := call(ctx, s.natsClient, "reading from NATS", request)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}

func (s *natsStream) purge(ctx context.Context, which ...jetstream.StreamPurgeOpt) error {
	_, err := call(ctx, s.natsClient, "deleting from NATS", func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.handle.Purge(ctx, which...)
	})
	return err
}
