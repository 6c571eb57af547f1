package rpc

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/ethpush/ethpush/internal/jsonrpc"
	"github.com/ethpush/ethpush/internal/serve/quota"
)

// exchange is one message from a client, and its reply.
type exchange struct {
	allowance
	server *Server
	owner  string
	// peer is nil over HTTP.
	peer *peer
	// afterReply starts the subscriptions that the reply names.
	afterReply []func()
	replied    quota.Counter // bytes
}

func (s *Server) newExchange(who caller, p *peer) *exchange {
	return &exchange{allowance: allowance{client: who.client}, server: s, owner: who.owner, peer: p}
}

// parallelReads is how many of a batch's reads go to the upstream at once.
const parallelReads = 8

// answer returns the reply to a message, or nil if it has only notifications.
func (x *exchange) answer(ctx context.Context, message []byte) []byte {
	requests, batch, refusal := parseMessage(message, x.server.Guard)
	if refusal != nil {
		if tooFast := x.client.request(); tooFast != nil {
			refusal = tooFast
		}
		return errorReply(nil, refusal)
	}
	if !batch {
		return x.answerOne(ctx, &requests[0])
	}
	// A batch runs in order, except that neighbouring reads overlap.
	replies := make([][]byte, len(requests))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i := range requests {
		run := func() error {
			replies[i] = x.answerOne(ctx, &requests[i])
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

func (x *exchange) answerOne(ctx context.Context, r *request) []byte {
	result, err := x.perform(ctx, r)
	if r.id == nil && r.invalid == nil {
		return nil
	}
	if err == nil {
		err = x.count(r.method, len(result))
	}
	if err != nil {
		// An upstream's error can be as large as a result.
		failure := errorReply(r.id, err)
		x.replied.Add(len(failure))
		x.overdraw(len(failure))
		return failure
	}
	return reply(r.id, "result", result)
}

// count charges a result to the batch, and to the client until it has been
// taken. Only a read's can be refused: what has been done must be reported.
func (x *exchange) count(method string, size int) error {
	if !jsonrpc.ReadOnly(method) {
		x.overdraw(size)
	} else if refusal := x.reserve(size); refusal != nil {
		return refusal
	}
	x.replied.Add(size)
	return nil
}

func (x *exchange) perform(ctx context.Context, r *request) ([]byte, error) {
	g := x.server.Guard
	if refusal := x.client.request(); refusal != nil {
		return nil, refusal
	}
	switch overdrawn := x.reserve(0); {
	case overdrawn != nil:
		return nil, overdrawn
	case r.invalid != nil:
		return nil, r.invalid
	// The rest of the batch is refused before it runs, so that no poll is made and then lost.
	case x.replied.Used() >= g.BatchReplyBytes:
		return nil, g.Refuse(&g.BatchReplyBytes)
	}
	method, ok := methods[r.method]
	if !ok {
		method = (*exchange).passThrough
	}
	return method(x, ctx, r)
}
