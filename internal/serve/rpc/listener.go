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
	overLimitTime  = 2 * time.Second
	overLimitSlots = 128
)

// listener counts connections from the moment they are accepted.
type listener struct {
	*net.TCPListener
	server    *Server
	overLimit quota.Counter
}

// connection is one TCP connection.
type connection struct {
	socket.StallConn
	server *Server
	remote netip.Addr

	count quota.Connection
}

func (l *listener) Accept() (net.Conn, error) {
	s := l.server
	for {
		tcp, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		c := &connection{StallConn: socket.StallConn{TCPConn: tcp, Guard: s.Guard}, server: s}
		c.remote = tcp.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
		s.Metrics.Connections.Inc()
		name := c.remote.String()
		if c.remote.IsLoopback() || s.Proxies.Trust(c.remote) { // a proxy's requests say whose they are
			name = ""
		}
		_, passed := s.clients.Assign(&c.count, name)
		if passed == nil {
			return c, nil
		}
		if l.overLimit.Take(1, overLimitSlots) {
			time.AfterFunc(overLimitTime, func() {
				defer l.overLimit.Add(-1)
				if !s.clients.Counted(&c.count) {
					_ = c.Close()
				}
			})
			return c, nil
		}
		_ = s.Guard.Refuse(*passed) // counted, though there is nobody to tell
		_ = c.Close()
	}
}

func (c *connection) Close() error {
	if c.server.clients.Close(&c.count) {
		c.server.Metrics.Connections.Dec()
	}
	return c.TCPConn.Close()
}

type connectionKey struct{}

func withConnection(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, connectionKey{}, conn)
}

func connectionOf(ctx context.Context) *connection { return ctx.Value(connectionKey{}).(*connection) }
