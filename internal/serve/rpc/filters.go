package rpc

import (
	"context"
	"errors"
	"slices"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/deliver/poll"
	"github.com/ethpush/ethpush/internal/streams"
	"github.com/ethpush/ethpush/internal/upstream"
)

// filterMethod is a stream's own method for a new filter.
func filterMethod(s *streams.Stream) method {
	return func(h *handler, ctx context.Context, r *request) ([]byte, error) {
		params, err := r.args(h.server.Router.Streams.MaxParams())
		if err != nil {
			return nil, err
		}
		return h.createFilter(ctx, s, params)
	}
}

// newFilter takes the parameters of eth_subscribe.
func (h *handler) newFilter(ctx context.Context, r *request) ([]byte, error) {
	catalog := h.server.Router.Streams
	name, params, err := r.streamArgs(catalog, "stream")
	if err != nil {
		return nil, err
	}
	if s := catalog.ByName(name); s != nil && !s.PushedOnly {
		return h.createFilter(ctx, s, params)
	}
	polled := slices.DeleteFunc(slices.Clone(catalog), func(s *streams.Stream) bool { return s.PushedOnly })
	return nil, api.Errorf(api.CodeMethodNotFound, "no %s filter; there are %s", streams.Quote(name), listStreams(polled, ", ", streamName))
}

func (h *handler) createFilter(ctx context.Context, s *streams.Stream, params [][]byte) ([]byte, error) {
	w, err := h.startWalker(ctx, s, streams.Polled, params)
	if err != nil {
		return nil, err
	}
	id, err := h.server.Filters.Create(ctx, h.Client, h.owner, w, params)
	return idResult(id), err
}

func (h *handler) getFilterChanges(ctx context.Context, r *request) ([]byte, error) {
	args, err := r.args(2)
	if err != nil {
		return nil, err
	}
	text, err := stringArg(args, 0, "filter")
	if err != nil {
		return nil, err
	}
	var cursor *string
	if len(args) > 1 {
		cursor = new(string)
		if *cursor, err = stringArg(args, 1, "cursor"); err != nil {
			return nil, err
		}
	}
	if id, ok := deliver.ParseID(text); ok {
		result, err := r.room.Fill(ctx, func(grow func(int) error) ([]byte, error) { return h.poll(ctx, id, cursor, grow) })
		if !errors.Is(err, poll.ErrNotFound) {
			return result, err
		}
	}
	if cursor != nil { // only our filters take one
		return nil, upstream.ErrNoFilter
	}
	return h.server.proxy.UseFilter(ctx, h.call(r), text)
}

// poll holds one of the client's slots throughout.
func (h *handler) poll(ctx context.Context, id deliver.ID, cursor *string, grow func(int) error) ([]byte, error) {
	if slots := h.Client.Polls(); slots != nil {
		if err := slots.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer slots.Release(1)
	}
	results, err := h.server.Filters.Poll(ctx, poll.Poller{Owner: h.owner, Turns: h.Client.Turns(), FindLists: h.findLists}, id, cursor, grow)
	if err != nil {
		return nil, err
	}
	h.Client.Sent(len(results), 0) // the reply's bytes count when it is sent
	return jsonArray(results), nil
}

func (h *handler) uninstallFilter(ctx context.Context, r *request) ([]byte, error) {
	text, err := r.onlyString("filter")
	if err != nil {
		return nil, err
	}
	if id, ok := deliver.ParseID(text); ok {
		if err := h.server.Filters.Remove(ctx, h.owner, id); !errors.Is(err, poll.ErrNotFound) {
			return []byte("true"), err
		}
	}
	result, err := h.server.proxy.UseFilter(ctx, h.call(r), text)
	if errors.Is(err, upstream.ErrNoFilter) {
		return []byte("false"), nil
	}
	return result, err
}

func (h *handler) useUpstreamFilter(ctx context.Context, r *request) ([]byte, error) {
	id, err := r.onlyString("filter")
	if err != nil {
		return nil, err
	}
	return h.server.proxy.UseFilter(ctx, h.call(r), id)
}
