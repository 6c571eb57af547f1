package rpc

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/streams"
)

// pendingName is the one subscription that isn't a stream: it is relayed from the upstream.
const pendingName = "newPendingTransactions"

var errNoSubscription = api.Errorf(api.CodeNotFound, "subscription not found")

func (h *handler) subscribe(ctx context.Context, r *request) ([]byte, error) {
	catalog := h.server.Router.Streams
	if h.ws == nil {
		return nil, api.Errorf(api.CodeMethodNotFound, "eth_subscribe needs a WebSocket; over HTTP use %s",
			listStreams(catalog, " or ", func(s *streams.Stream) string { return s.FilterMethod }))
	}
	args, err := r.args(1 + catalog.MaxParams())
	if err != nil {
		return nil, err
	}
	name, err := stringArg(args, 0, "subscription name")
	if err != nil {
		return nil, err
	}
	if name == pendingName {
		return h.subscribePending(ctx, args[1:])
	}
	s := catalog.ByName(name)
	if s == nil {
		return nil, api.Errorf(api.CodeMethodNotFound, "no %s subscription; there are %s and %s",
			streams.Quote(name), listStreams(catalog, ", ", func(s *streams.Stream) string { return s.Name }), pendingName)
	}
	w, err := h.startWalker(ctx, s, streams.Pushed, args[1:])
	if err != nil {
		return nil, err
	}
	if err := h.ws.count(int(w.Entries)); err != nil {
		return nil, err
	}
	sub := h.ws.session.Add(w)
	h.afterReply = append(h.afterReply, sub.Begin)
	return idResult(sub.ID), nil
}

func listStreams(catalog streams.Catalog, separator string, describe func(*streams.Stream) string) string {
	var texts []string
	for _, s := range catalog {
		if text := describe(s); text != "" {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, separator)
}

func (h *handler) subscribePending(ctx context.Context, args [][]byte) ([]byte, error) {
	var whole bool
	if len(args) > 1 || len(args) == 1 && json.Unmarshal(args[0], &whole) != nil {
		return nil, api.Errorf(api.CodeInvalidParams, "params: %s takes only true or false, for whole transactions", pendingName)
	}
	if err := h.ws.count(0); err != nil {
		return nil, err
	}
	id, begin, err := h.server.proxy.SubscribePending(ctx, h.ws, whole)
	if err != nil {
		h.ws.uncount(1, 0)
		return nil, err
	}
	h.afterReply = append(h.afterReply, begin)
	return idResult(id), nil
}

func (h *handler) unsubscribe(_ context.Context, r *request) ([]byte, error) {
	text, err := r.onlyString("subscription")
	if err != nil {
		return nil, err
	}
	id, ok := deliver.ParseID(text)
	if !ok || h.ws == nil {
		return nil, errNoSubscription
	}
	if sub := h.ws.session.Remove(id); sub != nil {
		h.ws.uncount(1, int(sub.Entries))
	} else if h.server.proxy.UnsubscribePending(h.ws, id) {
		h.ws.uncount(1, 0)
	} else {
		return nil, errNoSubscription
	}
	return []byte("true"), nil
}
