// Package webhook delivers to webhooks, whose positions are kept in a Store. A message is stored, together with
// the position after it, before it is first sent, and nothing follows it until its 2xx is stored. So whoever
// takes over, after a crash or in a cluster, can only send the same message again. Any server takes the calls, and one delivers.
package webhook

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"strings"
	"sync"

	"github.com/ethpush/ethpush/internal/deliver/fanout"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/store/lists"
	"github.com/ethpush/ethpush/internal/store/registry"
	"github.com/ethpush/ethpush/internal/streams"
)

// Store writes records, as registry.Webhooks documents: it is that, or a cluster's that keeps it up to date.
type Store interface {
	Put(context.Context, registry.Record) error
	// CatchUp returns once the registry has all that was written, at any server, before the call.
	CatchUp(context.Context) error
}

// Config is what Webhooks is made of.
type Config struct {
	Options
	Registry registry.Webhooks
	Store    Store
	// Leader is nil on a server that is in no cluster.
	Leader Leader
	Router *walk.Router
	Hub    *fanout.Hub
	Lists  *lists.Lists
	// Client returns an owner's name in logs and metrics, and whether it may still use the server.
	Client func(owner string) (label string, known bool)
	// HostConnections bounds the connections to one receiving host.
	HostConnections int
	Version         string
	Log             *slog.Logger
	Metrics         *metrics.Metrics
}

// Webhooks is a server's webhooks. It is safe for concurrent use.
type Webhooks struct {
	Config
	slots slots

	mu sync.Mutex
	// states has the registry's, by ID, and usages what each owner's come to.
	states map[string]versioned
	usages map[string]Usage
	// dispatcher is nil unless this server delivers.
	dispatcher *dispatcher
}

// versioned is a state that is shared, and never modified.
type versioned struct {
	*state
	version uint64
}

// Usage is what some webhooks hold.
type Usage struct{ Webhooks, Entries int }

// Plus adds two.
func (u Usage) Plus(other Usage) Usage {
	return Usage{u.Webhooks + other.Webhooks, u.Entries + other.Entries}
}

// Open reads the registry's webhooks, to which nothing may be writing yet. It refuses one of a later release's.
func Open(cfg Config) (*Webhooks, error) {
	ws := &Webhooks{Config: cfg, slots: slots{pools: map[pool]*poolUse{}}, states: map[string]versioned{}, usages: map[string]Usage{}}
	cfg.Registry.OnChange(func(r registry.Record) {
		if err := ws.note(r); err != nil {
			cfg.Log.Error("leaving a webhook to other servers", "webhook", r.Key, "err", err)
		}
	})
	cfg.Metrics.WatchWebhooks(ws.report)
	err := cfg.Registry.Each(func(r registry.Record) error {
		// A state comes before its request. A crash may have left a request alone, but in a cluster its state may be on the way.
		if id, isRequest := strings.CutSuffix(r.Key, requestSuffix); isRequest && ws.state(id) == nil && cfg.Leader == nil {
			return cfg.Registry.Forget(r.Key)
		}
		return ws.note(r)
	})
	if len(ws.states) > 0 && !cfg.Allow.Any() {
		cfg.Log.Warn("webhooks are stored, but none is delivered without --webhook-allow", "webhooks", len(ws.states))
	}
	return ws, err
}

// note takes a record that the registry has.
func (ws *Webhooks) note(r registry.Record) error {
	if strings.HasSuffix(r.Key, requestSuffix) {
		return nil
	}
	s, _, err := decode[state](r.Value)
	ws.mu.Lock()
	defer ws.mu.Unlock()
	old := ws.states[r.Key].state
	ws.count(old, -1)
	if ws.count(s, 1); s == nil {
		delete(ws.states, r.Key)
	} else {
		ws.states[r.Key] = versioned{s, r.Version}
	}
	if ws.dispatcher != nil {
		ws.dispatcher.changed(r.Key, old, s)
	}
	if errors.Is(err, errNotFound) {
		return nil
	}
	return err
}

func (ws *Webhooks) count(s *state, sign int) {
	if s == nil {
		return
	}
	if ws.usages[s.Owner] = ws.usages[s.Owner].Plus(Usage{sign, sign * int(s.Entries)}); ws.usages[s.Owner].Webhooks == 0 {
		delete(ws.usages, s.Owner)
	}
}

// state returns a webhook's, or nil.
func (ws *Webhooks) state(id string) *state { return ws.versioned(id).state }

func (ws *Webhooks) versioned(id string) versioned {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.states[id]
}

// edit is a state that is being changed, with its message's body.
type edit struct {
	*state
	body    []byte
	deleted bool
}

// modify stores what change makes of a webhook, unless change fails. It calls change again for as long as others get there first.
func (ws *Webhooks) modify(ctx context.Context, id string, writer uint64, change func(*edit) error) (*state, error) {
	for {
		r, err := ws.Registry.Get(id)
		var e edit
		if err == nil {
			e.state, e.body, err = decode[state](r.Value)
		}
		if err == nil {
			err = change(&e)
		}
		if err != nil {
			return nil, err
		}
		if e.Writer, r.Value = writer, nil; !e.deleted {
			r.Value = encode(e.state, e.body[:e.Message.Size])
		}
		r.Version++
		if err := ws.Store.Put(ctx, r); !errors.Is(err, registry.ErrConflict) {
			return e.state, err
		}
		if err := ws.Store.CatchUp(ctx); err != nil {
			return nil, err
		}
	}
}

// replace writes a record that nobody else is writing.
func (ws *Webhooks) replace(ctx context.Context, key string, value []byte) error {
	r, err := ws.Registry.Get(key)
	if err != nil {
		return err
	}
	return ws.Store.Put(ctx, registry.Record{Key: key, Version: r.Version + 1, Value: value})
}

func (ws *Webhooks) storedRequest(id string) (*streams.Stream, [][]byte, error) {
	r, err := ws.Registry.Get(id + requestSuffix)
	if err != nil {
		return nil, nil, err
	}
	stored, _, err := decode[storedRequest](r.Value)
	if err != nil {
		return nil, nil, err
	}
	stream := ws.Router.Streams.ByID(stored.Stream)
	if stream == nil {
		return nil, nil, errors.New("the webhook is of a stream that this server doesn't have; upgrade ethpush")
	}
	return stream, stored.Params, nil
}

// request parses what a webhook asks for, and finds its lists.
func (ws *Webhooks) request(ctx context.Context, id string, s *state, turns *fair.Client) (request streams.Request, _ error) {
	stream, params, err := ws.storedRequest(id)
	if err == nil {
		request, _, err = ws.Router.Parse(ctx, turns, stream, streams.Polled, params, math.MaxInt32) // it passed the limits of its day
	}
	if err == nil && len(s.Lists) > 0 {
		err = ws.Router.AwaitEdits(ctx)
	}
	if err != nil {
		return request, err
	}
	for i, name := range s.Lists {
		list := ws.Lists.Find(lists.Owners{name.Owner}, name.Name)
		if list == nil {
			return request, streams.ListNotFound(name.Name)
		}
		request.Lists[i].List = list
	}
	return request, nil
}
