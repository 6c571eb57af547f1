package webhook

import (
	"context"
	"slices"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/store/lists"
	"github.com/ethpush/ethpush/internal/store/registry"
	"github.com/ethpush/ethpush/internal/streams"
)

// Caller is a client that manages its webhooks.
type Caller struct {
	// Owners are those whose webhooks it has, as it has their lists.
	Owners lists.Owners
	Turns  *fair.Client
	// Admit is asked before a new webhook, with what that adds, what the client holds and what all do. Its error refuses it.
	Admit func(more, own, total Usage) error
}

func (c Caller) owns(s *state) bool { return s != nil && slices.Contains(c.Owners, s.Owner) }

// begin waits for the client's other calls and for the other servers' writes. So its limits hold, and none of its lists goes while a webhook is made of it.
func (ws *Webhooks) begin(ctx context.Context, c Caller) (end func(), err error) {
	if end, err = ws.slots.acquire(ctx, 1, pool{size: 1, purpose: forCalls, owner: c.Owners[0]}); err != nil {
		return nil, err
	}
	if err := ws.Store.CatchUp(ctx); err != nil {
		end()
		return nil, err
	}
	return end, nil
}

// New is what a webhook is made of.
type New struct {
	URL string
	// Secret may be nil.
	Secret *string
	// Walker was made from Params, and stands at the start.
	Walker *walk.Walker
	Params [][]byte
}

// Create stores a new webhook, and returns it with its secret.
func (ws *Webhooks) Create(ctx context.Context, c Caller, n New) (*api.Webhook, error) {
	s, request, err := ws.newState(c, n)
	if err != nil {
		return nil, err
	}
	end, err := ws.begin(ctx, c)
	if err != nil {
		return nil, err
	}
	defer end()
	if err := n.Walker.Lists.Check(); err != nil {
		return nil, err
	}
	own, total := ws.usage(c.Owners)
	if err := c.Admit(Usage{1, int(s.Entries)}, own, total); err != nil {
		return nil, err
	}
	id := deliver.NewID().String()
	if err := ws.store(context.WithoutCancel(ctx), id, request, encode(s, nil)); err != nil {
		return nil, err
	}
	return ws.describe(id, s, s.Taken.Cursor, true)
}

func (ws *Webhooks) newState(c Caller, n New) (_ *state, request []byte, err error) {
	if err := ws.Allow.checkURL(n.URL); err != nil {
		return nil, nil, streams.Invalid(streams.Named("url"), "%v", err)
	}
	s := &state{Owner: c.Owners[0], URL: n.URL, Secrets: []secret{newSecret()}, Taken: placeOf(n.Walker)}
	if n.Secret != nil {
		if s.Secrets[0], err = parseSecret(*n.Secret); err != nil {
			return nil, nil, streams.Invalid(streams.Named("secret"), "%v", err)
		}
	}
	for _, ref := range n.Walker.Lists {
		list := ws.Lists.Find(c.Owners, ref.Name)
		if list == nil {
			return nil, nil, streams.ListNotFound(ref.Name)
		}
		s.Lists = append(s.Lists, listName{list.Owner(), list.Name()})
	}
	params, err := deliver.StoredParams(n.Walker.Stream, n.Params)
	request = encode(&storedRequest{n.Walker.Stream.ID, params}, nil)
	s.Entries = deliver.CountedEntries(n.Walker.Entries, request)
	return s, request, err
}

// store writes the request first, so that whoever has the state has both.
func (ws *Webhooks) store(ctx context.Context, id string, request, state []byte) error {
	old, err := ws.Registry.Get(id)
	if err == nil {
		err = ws.replace(ctx, id+requestSuffix, request)
	}
	if err != nil {
		return err
	}
	put := func(value []byte) error {
		return ws.Store.Put(ctx, registry.Record{Key: id, Version: old.Version + 1, Value: value})
	}
	if err = put(state); err != nil && put(nil) == nil { // with its version taken, the state can't arrive late
		_ = ws.replace(ctx, id+requestSuffix, nil)
	}
	return err
}

func (ws *Webhooks) usage(owners lists.Owners) (own, total Usage) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for owner, u := range ws.usages {
		if total = total.Plus(u); slices.Contains(owners, owner) {
			own = own.Plus(u)
		}
	}
	return own, total
}

// Change is what a client asks of a webhook. Every field is optional.
type Change struct {
	URL    *string
	Paused *bool
	// Move has a cursor or a block.
	Move         streams.Start
	RotateSecret bool
}

// Update changes a webhook, and returns it. A new URL, a move and being resumed each end the wait for its next try.
func (ws *Webhooks) Update(ctx context.Context, c Caller, id string, change Change) (*api.Webhook, error) {
	if change.URL != nil {
		if err := ws.Allow.checkURL(*change.URL); err != nil {
			return nil, streams.Invalid(streams.Named("url"), "%v", err)
		}
	}
	end, err := ws.begin(ctx, c)
	if err != nil {
		return nil, err
	}
	defer end()
	to, err := ws.destination(ctx, c, id, change.Move)
	if err != nil {
		return nil, err
	}
	before := ws.versioned(id)
	cursor := ws.liveCursors(ctx, []question{{id, before.version}})[0] // it may have passed blocks that had nothing
	s, err := ws.modify(ctx, id, 0, func(e *edit) error {
		change.apply(e.state, to)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if cursor == "" || s.origin() != before.origin() {
		cursor = s.Taken.Cursor
	}
	return ws.describe(id, s, cursor, change.RotateSecret)
}

// destination returns where a move puts one of the client's webhooks, or nil if there is no move.
func (ws *Webhooks) destination(ctx context.Context, c Caller, id string, move streams.Start) (*place, error) {
	s := ws.state(id)
	switch {
	case !c.owns(s):
		return nil, errNotFound
	case move == streams.Start{}:
		return nil, nil
	}
	request, err := ws.request(ctx, id, s, c.Turns)
	if err != nil {
		return nil, err
	}
	w, err := ws.Router.Start(ctx, request, move, c.Turns)
	if err != nil {
		return nil, err
	}
	return new(placeOf(w)), nil
}

func (c Change) apply(s *state, to *place) {
	if to != nil {
		s.Taken, s.Message, s.Failed = *to, message{}, false
		s.Moves++
	}
	if c.URL != nil {
		s.URL = *c.URL
	}
	if c.Paused != nil {
		s.Paused = *c.Paused
	}
	if c.RotateSecret {
		s.Secrets = rotated(s.Secrets, time.Now())
	}
	if to != nil || c.URL != nil || c.Paused != nil && !s.Paused {
		s.clearFailures()
	}
}

// Delete removes a webhook.
func (ws *Webhooks) Delete(ctx context.Context, c Caller, id string) error {
	end, err := ws.begin(ctx, c)
	if err != nil {
		return err
	}
	defer end()
	if !c.owns(ws.state(id)) {
		return errNotFound
	}
	ctx = context.WithoutCancel(ctx) // or its request might stay behind
	if _, err := ws.modify(ctx, id, 0, func(e *edit) error { e.deleted = true; return nil }); err != nil {
		return err
	}
	_ = ws.replace(ctx, id+requestSuffix, nil) // the webhook is gone either way
	return nil
}

// UnlessNamed calls remove, unless a webhook names the client's list of that name.
func (ws *Webhooks) UnlessNamed(ctx context.Context, c Caller, name string, remove func() error) error {
	end, err := ws.begin(ctx, c)
	if err != nil {
		return err
	}
	defer end()
	if err := ws.Router.AwaitEdits(ctx); err != nil {
		return err
	}
	if list := ws.Lists.Find(c.Owners, name); list != nil {
		named := listName{list.Owner(), name}
		if ids, _ := ws.selected(func(s *state) bool { return slices.Contains(s.Lists, named) }); len(ids) > 0 {
			return streams.Invalid(streams.Named("name"), "the webhook %s names this list; delete that first", ids[0])
		}
	}
	return remove()
}
