// Package socket is the server's side of a WebSocket (RFC 6455), made for
// fan-out: sending never blocks, and an idle socket holds no buffer and, where
// it can be parked, no goroutine. It knows nothing of JSON-RPC.
package socket

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gobwas/ws"

	"github.com/ethpush/ethpush/internal/serve/quota"
)

// The close codes that the server uses.
const (
	PolicyViolation = ws.StatusPolicyViolation
	MessageTooBig   = ws.StatusMessageTooBig
	ServiceRestart  = ws.StatusCode(1012)
)

// Conn is one WebSocket. Its owner, one goroutine at a time, calls Park and Read
// until that fails, and then Release. The other methods are safe for concurrent use.
type Conn struct {
	conn     net.Conn
	reader   io.Reader       // conn, after anything that came with the handshake
	direct   syscall.RawConn // nil under TLS
	guard    *quota.Connection
	idle     *IdlePoller
	backlogs *Backlogs
	refused  atomic.Int64 // the size of the body that waits for room in backlogs
	heard    atomic.Bool  // since the last Ping
	ctx      context.Context
	cancel   context.CancelFunc

	mu sync.Mutex
	// backlog is what the kernel would not take at once. A flusher runs for as
	// long as there is any, and closes flushed when it ends.
	backlog []unsent
	unsent  int
	flushed chan struct{}
	room    chan struct{} // closed when the socket is ready again; nil if nobody waits
	closing bool          // nothing more may be sent
	linger  *time.Timer

	parking parking // guarded by the idle poller
}

// Wanted reports whether r asks for a WebSocket.
func Wanted(r *http.Request) bool { return strings.EqualFold(r.Header.Get("Upgrade"), "websocket") }

// Upgrade answers the handshake, or refuses it and closes the connection.
func Upgrade(w http.ResponseWriter, r *http.Request, guard *quota.Connection, idle *IdlePoller, backlogs *Backlogs) (*Conn, error) {
	conn, buffered, _, err := ws.UpgradeHTTP(r, w)
	if err != nil {
		if conn != nil {
			_ = conn.Close()
		}
		return nil, err
	}
	c := &Conn{conn: conn, reader: conn, guard: guard, idle: idle, backlogs: backlogs}
	if early, _ := buffered.Peek(buffered.Reader.Buffered()); len(early) > 0 {
		c.reader = io.MultiReader(bytes.NewReader(bytes.Clone(early)), conn)
	}
	if raw, ok := conn.(syscall.Conn); ok {
		c.direct, _ = raw.SyscallConn() // without it, the flusher writes everything
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

// Context ends when nothing more can be sent.
func (c *Conn) Context() context.Context { return c.ctx }

// Close sends a close frame after all that has been sent, and gives the peer
// time to answer. The reason is cut to fit. Only the first call counts.
func (c *Conn) Close(code ws.StatusCode, reason string) {
	const room = ws.MaxControlFramePayloadSize - 2
	c.closeWith(ws.NewCloseFrameBody(code, strings.ToValidUTF8(reason[:min(len(reason), room)], "")))
}

func (c *Conn) closeWith(payload []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing {
		return
	}
	c.write(controlFrame(ws.OpClose, payload), false)
	c.closing = true
	c.cancel()
	if c.flushed == nil {
		c.startLinger()
	}
}

// startLinger bounds the wait for the peer's close frame. It is long because
// the kernel may still hold megabytes for a slow reader.
func (c *Conn) startLinger() {
	c.linger = time.AfterFunc(c.guard.Duration(quota.WriteTimeout), c.Abort)
}

// Abort drops the connection, and whatever is still unsent.
func (c *Conn) Abort() {
	c.cancel()
	conn := c.conn
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn() // TLS would wait to say goodbye
	}
	_ = conn.Close()
	c.idle.wake(c)
}

// Park lets the owner's goroutine end while the peer is silent. If it reports
// true, resume is called on a new goroutine once Read has something to say.
// Otherwise the owner just goes on to Read.
func (c *Conn) Park(resume func()) bool {
	// TLS, and what came with the handshake, hold input that the kernel doesn't know of.
	return c.direct != nil && c.reader == io.Reader(c.conn) && c.idle.park(c, resume)
}

// closeTimeout bounds each wait for a peer that has finished, or broken the protocol.
const closeTimeout = 2 * time.Second

// Release finishes closing, and waits for the socket's goroutine.
func (c *Conn) Release() {
	c.mu.Lock()
	c.closing = true
	flushed := c.flushed
	c.mu.Unlock()
	c.cancel()
	giveUp := time.AfterFunc(closeTimeout, c.Abort)
	defer giveUp.Stop()
	if flushed != nil {
		<-flushed
	}
	// Closing with input unread would reset the connection, and could destroy our last words.
	if half, ok := c.conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = c.conn.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, c.reader)
	}
	c.Abort()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.linger != nil {
		c.linger.Stop()
	}
}
