package rpc

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/ethpush/ethpush/internal/jsonrpc"
	"github.com/ethpush/ethpush/internal/serve/quota"
)

// handler answers one message from a client.
type handler struct {
	quota.Memory
	server *Server
	owner  string
	// ws is nil over HTTP.
	ws *webSocket
	// afterReply starts the subscriptions that the reply names.
	afterReply []func()
	replied    quota.Counter // bytes
}

func (s *Server) newHandler(who caller, ws *webSocket) *handler {
	return &handler{Memory: quota.Memory{Client: who.client}, server: s, owner: who.owner, ws: ws}
}

// parallelReads is how many of a batch's reads go to the upstream at once.
const parallelReads = 8

// answer returns the reply to a message, or nil if it has only notifications.
func (h *handler) answer(ctx context.Context, message []byte) []byte {
	requests, batch, refusal := parseMessage(message, h.server.Guard)
	if refusal != nil {
		if tooFast := h.Client.TakeRequest(); tooFast != nil {
			refusal = tooFast
		}
		return errorReply(nil, refusal)
	}
	if !batch {
		return h.answerOne(ctx, &requests[0])
	}
	// A batch runs in order, except that neighbouring reads overlap.
	replies := make([][]byte, len(requests))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i := range requests {
		run := func() error {
			replies[i] = h.answerOne(ctx, &requests[i])
			return nil
		}
		if jsonrpc.ReadOnly(requests[i].method) {
			reads.Go(run)
		} else {
			_, _ = reads.Wait(), run()
		}
	}
	_ = reads.Wait()
	if replies = slices.DeleteFunc(replies, func(r []byte) bool { return r == nil }); len(replies) == 0 {
		return nil
	}
	return jsonArray(replies)
}

func (h *handler) answerOne(ctx context.Context, r *request) []byte {
	result, err := h.perform(ctx, r)
	if r.id == nil && r.invalid == nil {
		return nil
	}
	if err == nil {
		err = h.count(r.method, len(result))
	}
	if err != nil {
		// An upstream's error can be as large as a result.
		failure := errorReply(r.id, err)
		h.replied.Add(len(failure))
		h.Overdraw(len(failure))
		return failure
	}
	return jsonrpc.ResultReply(r.id, result)
}

// count charges a result to the batch, and to the client until it has been
// taken. Only a read's can be refused: what has been done must be reported.
func (h *handler) count(method string, size int) error {
	if !jsonrpc.ReadOnly(method) {
		h.Overdraw(size)
	} else if refusal := h.Reserve(size); refusal != nil {
		return refusal
	}
	h.replied.Add(size)
	return nil
}

func (h *handler) perform(ctx context.Context, r *request) ([]byte, error) {
	g := h.server.Guard
	if refusal := h.Client.TakeRequest(); refusal != nil {
		return nil, refusal
	}
	switch overdrawn := h.Reserve(0); {
	case overdrawn != nil:
		return nil, overdrawn
	case r.invalid != nil:
		return nil, r.invalid
	// The rest of the batch is refused before it runs, so that no poll is made and then lost.
	case h.replied.Used() >= g.Max(quota.BatchReplyBytes):
		return nil, g.Refuse(quota.BatchReplyBytes)
	}
	method, ok := h.server.methods[r.method]
	if !ok {
		method = (*handler).passOn
	}
	return method(h, ctx, r)
}
