package rpc

import (
	"context"
	"errors"
	"slices"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/streams"
)

// pulledStream splits the parameters of eth_subscribe, where they are given for another way of delivery, which errors call way.
func (h *handler) pulledStream(r *request, way string) (_ *streams.Stream, params [][]byte, _ error) {
	catalog := h.server.Router.Streams
	name, params, err := r.streamArgs(catalog, "stream")
	if err != nil {
		return nil, nil, err
	}
	if s := catalog.ByName(name); s != nil && !s.PushedOnly {
		return s, params, nil
	}
	pulled := slices.DeleteFunc(slices.Clone(catalog), func(s *streams.Stream) bool { return s.PushedOnly })
	return nil, nil, api.Errorf(api.CodeMethodNotFound, "no %s %s; there are %s", streams.Quote(name), way, listStreams(pulled, ", ", streamName))
}

// startWalker reads a stream's parameters and finds its start.
func (h *handler) startWalker(ctx context.Context, s *streams.Stream, via streams.Transport, params [][]byte) (*walk.Walker, streams.Start, error) {
	request, start, err := h.server.Router.Parse(ctx, h.Client.Turns(), s, via, params, h.Client.Max(quota.FilterEntries))
	if errors.Is(err, streams.ErrTooManyEntries) {
		err = h.Client.Refuse(quota.FilterEntries)
	}
	if err == nil {
		err = h.findLists(ctx, request.Lists)
	}
	if err != nil {
		return nil, start, err
	}
	w, err := h.server.Router.Start(ctx, request, start, h.Client.Turns())
	return w, start, err
}

// fillInSlot is quota.Room's Fill for a reply that takes a walk, during which it holds one of the client's slots.
func (h *handler) fillInSlot(ctx context.Context, r *request, build func(grow func(int) error) ([]byte, error)) ([]byte, error) {
	return r.room.Fill(ctx, func(grow func(int) error) ([]byte, error) {
		if slots := h.Client.Polls(); slots != nil {
			if err := slots.Acquire(ctx, 1); err != nil {
				return nil, err
			}
			defer slots.Release(1)
		}
		return build(grow)
	})
}
