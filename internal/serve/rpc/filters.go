package rpc

import (
	"context"
	"errors"

	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/deliver/poll"
	"github.com/ethpush/ethpush/internal/deliver/walk"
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

func (h *handler) newFilter(ctx context.Context, r *request) ([]byte, error) {
	s, params, err := h.pulledStream(r, "filter")
	if err != nil {
		return nil, err
	}
	return h.createFilter(ctx, s, params)
}

func (h *handler) createFilter(ctx context.Context, s *streams.Stream, params [][]byte) ([]byte, error) {
	w, _, err := h.startWalker(ctx, s, streams.Polled, params)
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
		result, err := h.fillInSlot(ctx, r, func(grow func(int) error) ([]byte, error) { return h.poll(ctx, id, cursor, grow) })
		if !errors.Is(err, poll.ErrNotFound) {
			return result, err
		}
	}
	if cursor != nil { // only our filters take one
		return nil, upstream.ErrNoFilter
	}
	return h.server.proxy.UseFilter(ctx, h.call(r), text)
}

func (h *handler) poll(ctx context.Context, id deliver.ID, cursor *string, grow func(int) error) ([]byte, error) {
	results, err := h.server.Filters.Poll(ctx, poll.Poller{Owner: h.owner, Turns: h.Client.Turns(), FindLists: h.findLists}, id, cursor, grow)
	if err != nil {
		return nil, err
	}
	h.Client.Sent(len(results), 0) // the reply's bytes count when it is sent
	return walk.AppendResults(nil, results), nil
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
