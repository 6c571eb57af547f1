package rpc

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/jsonrpc"
	"github.com/ethpush/ethpush/internal/serve/quota"
)

// handler answers one message from a client.
type handler struct {
	*quota.Memory
	server *Server
	owner  string
	// mayManage is the caller's.
	mayManage bool
	// began is when the message had arrived.
	began time.Time
	// ws is nil over HTTP.
	ws *webSocket
	// afterReply starts the subscriptions that the reply names.
	afterReply []func()
}

func (s *Server) newHandler(who caller, ws *webSocket) *handler {
	return &handler{Memory: who.client.NewMemory(), server: s, owner: who.owner, mayManage: who.mayManage, ws: ws}
}

// parallelReads is how many of a batch's reads go to the upstream at once.
const parallelReads = 8

// longMessage is the size above which a message is parsed in one of its client's turns.
const longMessage = 64 << 10

// answer returns the reply to a message, which is empty if that has only notifications.
func (h *handler) answer(ctx context.Context, message []byte) reply {
	h.began = time.Now()
	var turn *fair.Turn
	if len(message) > longMessage {
		var err error
		if turn, err = h.server.Router.Cores.Acquire(ctx, h.Client.Turns()); err != nil {
			return reply{} // the client has gone
		}
	}
	requests, batch, refusal := parseMessage(message, h.Client)
	turn.Release()
	h.Arrived(batch)
	defer h.Answered()
	if refusal != nil {
		if tooFast := h.Client.TakeRequest(); tooFast != nil {
			refusal = tooFast
		}
		return reply{body: errorReply(nil, refusal)}
	}
	if !batch {
		return h.answerOne(ctx, &requests[0])
	}
	// A batch runs in order, except that neighbouring reads overlap.
	replies := make([]reply, len(requests))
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
	return batchReply(replies)
}

func (h *handler) answerOne(ctx context.Context, r *request) reply {
	r.room = h.NewRoom(jsonrpc.ReadOnly(r.method))
	result, err := h.perform(ctx, r)
	if err == nil && r.id != nil {
		if err = r.room.Keep(ctx, len(result)); err == nil {
			return resultReply(r.id, result)
		}
	}
	if r.room.Take(0); r.id == nil && r.invalid == nil {
		return reply{}
	}
	// An upstream's error can be as large as a result.
	failure := errorReply(r.id, err)
	_ = h.NewRoom(false).Keep(ctx, len(failure)) // the client has gone
	return reply{body: failure}
}

func (h *handler) perform(ctx context.Context, r *request) ([]byte, error) {
	if refusal := h.Client.TakeRequest(); refusal != nil {
		return nil, refusal
	}
	switch overdrawn := h.Reserve(0); {
	case overdrawn != nil:
		return nil, overdrawn
	case r.invalid != nil:
		return nil, r.invalid
	// The rest of the batch is refused before it runs, so that no poll is made and then lost.
	case h.Replied() >= h.Client.Max(quota.BatchReplyBytes):
		return nil, h.Client.Refuse(quota.BatchReplyBytes)
	}
	method, ok := h.server.methods[r.method]
	if !ok {
		method = (*handler).passOn
	}
	return method(h, ctx, r)
}
