package rpc

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/serve/proxy"
	"github.com/ethpush/ethpush/internal/streams"
)

// These subscriptions aren't streams: they are relayed from the upstream.
const (
	pendingName = "newPendingTransactions"
	syncingName = "syncing"
)

var errNoSubscription = api.Errorf(api.CodeNotFound, "subscription not found")

func (h *handler) subscribe(ctx context.Context, r *request) ([]byte, error) {
	catalog := h.server.Router.Streams
	if h.ws == nil {
		return nil, api.Errorf(api.CodeMethodNotFound, "eth_subscribe needs a WebSocket; over HTTP give the same parameters to ethpush_read or ethpush_newFilter, or use %s",
			listStreams(catalog, " or ", func(s *streams.Stream) string { return s.FilterMethod }))
	}
	name, params, err := r.streamArgs(catalog, "subscription name")
	if err != nil {
		return nil, err
	}
	s := catalog.ByName(name)
	if (s == nil || s.Params == 0) && !slices.ContainsFunc(params, asksSomething) {
		params = nil // some clients send {} where there is no filter to give
	}
	switch {
	case name == pendingName, name == syncingName:
		return h.subscribeRelayed(ctx, name, params)
	case s == nil:
		return nil, api.Errorf(api.CodeMethodNotFound, "no %s subscription; there are %s, %s and %s",
			streams.Quote(name), listStreams(catalog, ", ", streamName), pendingName, syncingName)
	}
	w, _, err := h.startWalker(ctx, s, streams.Pushed, params)
	if err != nil {
		return nil, err
	}
	if err := h.ws.count.Subscribe(int(w.Entries)); err != nil {
		return nil, err
	}
	named := w.Lists
	sub := h.ws.session.Add(w)
	h.ws.closeUnlessItHas(named) // the keys may have been read again meanwhile
	h.afterReply = append(h.afterReply, sub.Begin)
	return idResult(sub.ID), nil
}

func asksSomething(param []byte) bool {
	const longestEmpty = 1024 // splitting a long one would take many times its size
	return len(param) > longestEmpty || !slices.Contains([]string{"null", "false", "{}", "[]"}, string(bytes.Join(bytes.Fields(param), nil)))
}

// streamArgs splits a request's parameters into a stream's name, which errors call label, and the rest.
func (r *request) streamArgs(catalog streams.Catalog, label string) (name string, params [][]byte, _ error) {
	args, err := r.args(1 + catalog.MaxParams())
	if err != nil {
		return "", nil, err
	}
	if name, err = stringArg(args, 0, label); err != nil {
		return "", nil, err
	}
	return name, args[1:], nil
}

func streamName(s *streams.Stream) string { return s.Name }

func listStreams(catalog streams.Catalog, separator string, describe func(*streams.Stream) string) string {
	var texts []string
	for _, s := range catalog {
		if text := describe(s); text != "" {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, separator)
}

func (h *handler) subscribeRelayed(ctx context.Context, name string, params [][]byte) ([]byte, error) {
	var what proxy.Relayed
	switch {
	case name == syncingName && len(params) == 0:
		what = proxy.Syncing
	case name == syncingName:
		return nil, api.Errorf(api.CodeInvalidParams, "params: too many: %s takes at most 0", syncingName)
	case len(params) == 0:
		what = proxy.PendingHashes
	case len(params) == 1 && string(params[0]) == "true":
		what = proxy.PendingTransactions
	default:
		return nil, api.Errorf(api.CodeInvalidParams, "params: %s takes only true or false, for whole transactions", pendingName)
	}
	if err := h.ws.count.Subscribe(0); err != nil {
		return nil, err
	}
	id, begin, err := h.server.proxy.Subscribe(ctx, h.Client, h.ws, what)
	if err != nil {
		h.ws.count.Unsubscribe(0)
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
		h.ws.count.Unsubscribe(int(sub.Entries))
	} else if h.server.proxy.Unsubscribe(h.ws, id) {
		h.ws.count.Unsubscribe(0)
	} else {
		return nil, errNoSubscription
	}
	return []byte("true"), nil
}
