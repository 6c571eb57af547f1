package rpc

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/deliver/fanout"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/jsonrpc"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/socket"
)

// webSocket is a client's WebSocket, and the fanout.Sink of its subscriptions.
type webSocket struct {
	*socket.Conn
	// caller changes when the keys are read again.
	caller  atomic.Pointer[caller]
	count   *quota.Connection
	server  *Server
	session *fanout.Session

	// inFlight has a slot for each request being answered. While it is full the socket isn't read.
	inFlight  chan struct{}
	answering sync.WaitGroup
}

// serveSocket returns at once, so that net/http lets go of its buffers and its deep stack.
func (s *Server) serveSocket(w http.ResponseWriter, r *http.Request, who caller) {
	count := connectionOf(r.Context()).count
	conn, err := socket.Upgrade(w, r, count, s.idle, s.backlogs)
	if err != nil {
		return // the client has been told
	}
	ws := &webSocket{Conn: conn, count: count, server: s, inFlight: make(chan struct{}, s.Guard.Max(quota.InFlight))}
	ws.caller.Store(&who)
	ws.session = s.Hub.NewSession(conn.Context(), ws, who.client.Turns())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.webSockets[ws] = struct{}{}
	// Either may have happened during the handshake.
	if s.applyKey(ws); s.closing {
		ws.Abort()
	}
	s.running.Add(1) // until finish
	if !ws.Park(ws.run) {
		go ws.run()
	}
}

// run reads until the socket is parked or has ended.
func (ws *webSocket) run() {
	for ws.read() {
		if ws.Park(ws.run) {
			return
		}
	}
	ws.finish()
}

func (ws *webSocket) read() (ok bool) {
	h := ws.server.newHandler(*ws.caller.Load(), ws)
	message, err := ws.Read(h.Reserve)
	if err != nil {
		h.Release()
		ws.fail(err)
		return false
	}
	if message != nil {
		ws.inFlight <- struct{}{}
		ws.answering.Go(func() {
			ws.respond(h, message)
			h.Release()
			<-ws.inFlight
		})
	}
	return true
}

func (ws *webSocket) respond(h *handler, message []byte) {
	ctx := ws.Context()
	if ctx.Err() != nil { // the socket is closing, so no reply could be sent
		return
	}
	if reply := h.answer(ctx, message); reply.size() > 0 {
		ws.sendText(reply)
	}
	for _, begin := range h.afterReply {
		begin()
	}
	// The request stays in flight until its reply has been taken.
	_ = ws.Wait(ctx)
}

func (ws *webSocket) sendText(r reply) {
	ws.count.Client().Sent(0, r.size())
	f := socket.NewFrames()
	f.Add(r.head, r.body, r.tail)
	ws.Conn.Send(f)
}

// fail tells the client what it did wrong, if that is why reading ended.
func (ws *webSocket) fail(err error) {
	failure, ok := errors.AsType[*socket.Failure](err)
	if !ok {
		return
	}
	reason := failure.Error()
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		ws.sendText(reply{body: errorReply(nil, refusal)})
		reason = refusal.Message
	}
	ws.Close(failure.Code, reason)
}

func (ws *webSocket) finish() {
	s := ws.server
	defer s.running.Done()
	ws.Release()
	ws.answering.Wait()
	ws.session.Close()
	s.proxy.Forget(ws)
	ws.count.UnsubscribeAll()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.webSockets, ws)
}

// Send implements fanout.Sink.
func (ws *webSocket) Send(to []fanout.Recipient, results []walk.Result) {
	f, head, tail, size := socket.NewFrames(), make([]byte, 0, 128), make([]byte, 0, 160), 0
	for i, r := range to {
		if i == 0 || r != to[i-1] {
			if head = append(r.ID.Append(append(head[:0], jsonrpc.BeforeSubscription...)), jsonrpc.BeforeResult...); r.Array {
				head = append(head, '[')
			}
		}
		if tail = append(tail[:0], results[i].Tail...); r.Array {
			tail = append(tail, ']')
		}
		tail = append(tail, jsonrpc.AfterResult...)
		f.Add(head, results[i].Body, tail)
		size += len(head) + len(results[i].Body) + len(tail)
	}
	ws.count.Client().Sent(len(to), size)
	ws.Notify(f)
}

// End implements fanout.Sink.
func (ws *webSocket) End(id deliver.ID, cause error) {
	err := wireError(cause)
	ws.server.Log.Debug("a subscription has ended", "id", id, "err", cause)
	ws.Close(api.CloseSubscriptionEnded, fmt.Sprintf("%d %s: %s", err.Code, id, err.Message))
}
