package rpc

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"time"

	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/socket"
)

// A connection that is over a limit gets a moment to send a request, so that
// it can be told why, or show an API key. Only so many do; the rest are dropped.
const (
	probationTime  = 2 * time.Second
	probationSlots = 128
)

// listener counts connections from the moment they are accepted.
type listener struct {
	*net.TCPListener
	server    *Server
	probation quota.Counter
}

// link is one TCP connection.
type link struct {
	socket.Patient
	server *Server
	peer   netip.Addr

	// Guarded by clients.mu.
	client          *client
	counted, closed bool
}

func (l *listener) Accept() (net.Conn, error) {
	s := l.server
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		k := &link{Patient: socket.Patient{TCPConn: conn, Guard: s.Guard}, server: s}
		k.peer = conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
		s.Metrics.Connections.Inc()
		name := k.peer.String()
		if k.peer.IsLoopback() || s.Proxies.Trust(k.peer) { // a proxy's requests say whose they are
			name = ""
		}
		_, passed := s.clients.assign(k, name)
		if passed == nil {
			return k, nil
		}
		if l.probation.Take(1, probationSlots) {
			time.AfterFunc(probationTime, func() {
				defer l.probation.Add(-1)
				if !k.isCounted() {
					_ = k.Close()
				}
			})
			return k, nil
		}
		_ = s.Guard.Refuse(passed) // counted, though there is nobody to tell
		_ = k.Close()
	}
}

func (k *link) isCounted() bool {
	cs := k.server.clients
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return k.counted
}

func (k *link) Close() error {
	cs := k.server.clients
	cs.mu.Lock()
	if !k.closed {
		k.closed = true
		cs.uncount(k)
		k.server.Metrics.Connections.Dec()
	}
	cs.mu.Unlock()
	return k.TCPConn.Close()
}

type linkKey struct{}

func withLink(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, linkKey{}, conn)
}

func linkOf(ctx context.Context) *link { return ctx.Value(linkKey{}).(*link) }
