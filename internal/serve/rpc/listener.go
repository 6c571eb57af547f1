package rpc

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"

	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/socket"
)

// listener counts connections from the moment they are accepted.
type listener struct {
	*net.TCPListener
	server    *Server
	overLimit overLimit
}

// connection is one TCP connection.
type connection struct {
	socket.StallConn
	server *Server
	remote netip.Addr
	count  *quota.Connection
}

func (l *listener) Accept() (net.Conn, error) {
	tcp, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	socket.LimitUnsent(tcp)
	s := l.server
	s.Metrics.Connections.Inc()
	c := &connection{server: s, remote: tcp.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")}
	var passed *quota.Limit
	c.count, passed = s.Guard.Connect(s.peerOf(c))
	c.StallConn = socket.StallConn{TCPConn: tcp, Guard: c.count}
	if passed != nil {
		l.overLimit.add(c, *passed)
	}
	return c, nil
}

// local reports whether the connection is from this machine, and not from a trusted proxy on it.
func (c *connection) local() bool { return c.remote.IsLoopback() && !c.server.Proxies.Trust(c.remote) }

func (c *connection) Close() error {
	if c.count.Close() {
		c.server.Metrics.Connections.Dec()
	}
	return c.TCPConn.Close()
}

// paced returns a copy of config that makes each address wait its turn for a handshake.
func paced(config *tls.Config) *tls.Config {
	config = config.Clone()
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		return nil, hello.Conn.(*connection).count.Client().AwaitHandshake(hello.Context())
	}
	return config
}

type connectionKey struct{}

func withConnection(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, connectionKey{}, conn)
}

func connectionOf(ctx context.Context) *connection { return ctx.Value(connectionKey{}).(*connection) }
