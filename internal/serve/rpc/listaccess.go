package rpc

import (
	"context"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/serve/socket"
	"github.com/ethpush/ethpush/internal/streams"
)

// checkManages returns the refusal of a caller who has no lists and webhooks, or nil.
func (h *handler) checkManages() error {
	switch {
	case h.mayManage:
		return nil
	case h.server.Keys != nil:
		return api.Errorf(api.CodeMethodNotFound, "lists and webhooks need an API key that has the word manage on its line")
	}
	return api.Errorf(api.CodeMethodNotFound, "without --api-keys, lists and webhooks are only for a client on loopback that comes through no proxy")
}

// managing keeps a method to the callers who may manage.
func managing(m method) method {
	return func(h *handler, ctx context.Context, r *request) ([]byte, error) {
		if err := h.checkManages(); err != nil {
			return nil, err
		}
		return m(h, ctx, r)
	}
}

// findLists is poll.Poller's FindLists.
func (h *handler) findLists(ctx context.Context, refs streams.Lists) error {
	if len(refs) == 0 {
		return nil
	}
	if err := h.checkManages(); err != nil {
		return err
	}
	if err := h.server.Router.AwaitEdits(ctx); err != nil {
		return err
	}
	owners := h.Client.ListOwners()
	for _, ref := range refs {
		switch list := h.server.Lists.Find(owners, ref.Name); {
		case list == nil, ref.List != nil && ref.List != streams.List(list):
			return streams.ListNotFound(ref.Name)
		case ref.List == nil:
			ref.List = list
		}
	}
	return nil
}

// closeUnlessItHas closes the socket if its key may no longer name one of those lists.
func (ws *webSocket) closeUnlessItHas(refs streams.Lists) {
	who := ws.caller.Load()
	for _, ref := range refs {
		if has := who.mayManage && ref.List == streams.List(ws.server.Lists.Find(who.client.ListOwners(), ref.Name)); !has && !ref.Deleted() {
			ws.Close(socket.PolicyViolation, "the API key may no longer name the list "+ref.Name)
			return
		}
	}
}
