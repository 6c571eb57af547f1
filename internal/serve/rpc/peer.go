package rpc

import (
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver/stream"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/socket"
)

// peer is a client's WebSocket, and the stream.Sink of its subscriptions.
type peer struct {
	*socket.Conn
	caller
	server  *Server
	session *stream.Session

	subscriptions, entries quota.Counter
	// inFlight has a slot for each request being answered. While it is full the socket isn't read.
	inFlight  chan struct{}
	answering sync.WaitGroup
}

// serveSocket returns at once, so that net/http lets go of its buffers and its deep stack.
func (s *Server) serveSocket(w http.ResponseWriter, r *http.Request, who caller) {
	conn, err := socket.Upgrade(w, r, s.Guard, s.lot)
	if err != nil {
		return // the client has been told
	}
	p := &peer{Conn: conn, caller: who, server: s, inFlight: make(chan struct{}, s.Guard.InFlight)}
	p.session = s.Hub.NewSession(conn.Context(), p, who.client.walks())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.peers[p] = struct{}{}
	// Either may have happened during the handshake.
	if s.checkKey(p); s.closing {
		p.Abort()
	}
	s.running.Add(1) // until finish
	if !p.Park(p.run) {
		go p.run()
	}
}

// run reads until the socket is parked or has ended.
func (p *peer) run() {
	for p.read() {
		if p.Park(p.run) {
			return
		}
	}
	p.finish()
}

func (p *peer) read() (ok bool) {
	x := p.server.newExchange(p.caller, p)
	message, err := p.Read(x.reserve)
	if err != nil {
		x.release()
		p.fail(err)
		return false
	}
	if message != nil {
		p.inFlight <- struct{}{}
		p.answering.Go(func() {
			p.respond(x, message)
			x.release()
			<-p.inFlight
		})
	}
	return true
}

func (p *peer) respond(x *exchange, message []byte) {
	ctx := p.Context()
	if ctx.Err() != nil { // the socket is closing, so no reply could be sent
		return
	}
	if reply := x.answer(ctx, message); reply != nil {
		p.sendText(reply)
	}
	for _, begin := range x.afterReply {
		begin()
	}
	// The request stays in flight until its reply has been taken.
	_ = p.Wait(ctx)
}

func (p *peer) sendText(message []byte) {
	f := socket.NewFrames()
	f.Add(nil, message, nil)
	p.Conn.Send(f)
}

// fail tells the client what it did wrong, if that is why reading ended.
func (p *peer) fail(err error) {
	failure, ok := errors.AsType[*socket.Failure](err)
	if !ok {
		return
	}
	reason := failure.Error()
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		p.sendText(errorReply(nil, refusal))
		reason = refusal.Message
	}
	p.Close(failure.Code, reason)
}

func (p *peer) finish() {
	s := p.server
	defer s.running.Done()
	p.Release()
	p.answering.Wait()
	p.session.Close()
	s.pending.removeAll(p)
	p.give(p.subscriptions.Used(), p.entries.Used())
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.peers, p)
}

// take counts one more subscription, with that many list entries.
func (p *peer) take(entries int) error {
	g := p.server.Guard
	if !p.subscriptions.Take(1, g.Subscriptions) {
		return g.Refuse(&g.Subscriptions)
	}
	if !g.Entries.Take(entries, g.TotalEntries) {
		p.subscriptions.Add(-1)
		return g.Refuse(&g.TotalEntries)
	}
	p.entries.Add(entries)
	return nil
}

func (p *peer) give(subscriptions, entries int) {
	p.subscriptions.Add(-subscriptions)
	p.entries.Add(-entries)
	p.server.Guard.Entries.Add(-entries)
}

const (
	beforeID = `{"jsonrpc":"2.0","method":"eth_subscription","params":{"subscription":"`
	afterID  = `","result":`
)

// Send implements stream.Sink.
func (p *peer) Send(to []stream.Recipient, results [][]byte) {
	f, head, tail := socket.NewFrames(), make([]byte, 0, 128), make([]byte, 0, 4)
	for i, r := range to {
		if i == 0 || r != to[i-1] {
			head, tail = append(r.ID.Append(append(head[:0], beforeID...)), afterID...), tail[:0]
			if r.Array {
				head, tail = append(head, '['), append(tail, ']')
			}
			tail = append(tail, "}}"...)
		}
		f.Add(head, results[i], tail)
	}
	p.Conn.Send(f)
}

// End implements stream.Sink.
func (p *peer) End(id stream.ID, cause error) {
	err := wireError(cause)
	p.server.Log.Debug("a subscription has ended", "id", id, "err", cause)
	p.Close(api.CloseSubscriptionEnded, fmt.Sprintf("%d %s: %s", err.Code, id, err.Message))
}
