// Package rpc speaks JSON-RPC over HTTP and WebSocket. It turns requests
// into walkers, holds clients to the limits, and hands other methods to the
// proxy. It doesn't decide what a subscriber is sent.
package rpc

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ethpush/ethpush/internal/deliver/fanout"
	"github.com/ethpush/ethpush/internal/deliver/poll"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/deliver/webhook"
	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/serve/access"
	"github.com/ethpush/ethpush/internal/serve/proxy"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/socket"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/store/lists"
	"github.com/ethpush/ethpush/internal/upstream"
)

// Options are the operator's choices. The zero value is the defaults.
type Options struct {
	Allow   access.Methods
	Origins access.Origins
	Hosts   access.Hosts
	Proxies access.Proxies
	// Keys is nil for a server that anyone may use.
	Keys     *access.Keys
	TLS      *tls.Config
	Limits   quota.Limits
	Timeouts quota.Timeouts
	// Page serves GET / and /assets/; nil turns it off.
	Page http.Handler
	// Ping is how often silent sockets are pinged. Default 20 s.
	Ping time.Duration
}

// Parts are what a server serves from.
type Parts struct {
	Journal  *journal.Journal
	Router   *walk.Router
	Hub      *fanout.Hub
	Filters  *poll.Filters
	Lists    *lists.Lists
	Webhooks *webhook.Webhooks
	Upstream *upstream.Client
	Guard    *quota.Guard
	// Ready returns nil, or why /readyz should say 503.
	Ready   func() error
	Version string
	Log     *slog.Logger
	Metrics *metrics.Metrics
}

// Server serves one listener.
type Server struct {
	Options
	Parts
	http     *http.Server
	idle     *socket.IdlePoller
	backlogs *socket.Backlogs
	methods  map[string]method
	proxy    *proxy.Proxy

	// draining ends when Close begins, so that the reads that wait are answered.
	draining context.Context
	drain    context.CancelFunc

	running    sync.WaitGroup // HTTP handlers and sockets
	mu         sync.Mutex
	webSockets map[*webSocket]struct{}
	closing    bool
}

const (
	maxHeaderBytes = 16 << 10
	idleTimeout    = 2 * time.Minute
	// shutdownTimeout is how long a shutdown waits for replies to be written and sockets to close.
	shutdownTimeout = 3 * time.Second
)

// New returns a server that is ready to Serve.
func New(opts Options, parts Parts) *Server {
	opts.Ping = cmp.Or(opts.Ping, 20*time.Second)
	s := &Server{
		Options: opts, Parts: parts, idle: socket.NewIdlePoller(), backlogs: socket.NewBacklogs(parts.Router.Cores), webSockets: map[*webSocket]struct{}{},
		methods: ownMethods(parts.Router.Streams),
		proxy:   proxy.New(parts.Upstream, parts.Journal, parts.Router.Cores, opts.Allow, parts.Filters.Store),
	}
	s.draining, s.drain = context.WithCancel(context.Background())
	if opts.Keys != nil {
		s.Guard.SetKeys(opts.Keys.Clients())
	}
	s.Metrics.Watch("unsent_bytes", "Bytes that wait for sockets to take them, beside large replies.", func() float64 { return float64(s.backlogs.Bytes()) })
	s.http = &http.Server{
		Handler:           http.HandlerFunc(s.route),
		ReadHeaderTimeout: parts.Guard.Duration(quota.ReadTimeout),
		ReadTimeout:       parts.Guard.Duration(quota.ReadTimeout),
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ConnContext:       withConnection,
		// What net/http reports is mostly strangers' failed handshakes.
		ErrorLog: slog.NewLogLogger(parts.Log.Handler(), slog.LevelDebug),
	}
	return s
}

// Serve serves until Close, and then returns nil.
func (s *Server) Serve(tcp *net.TCPListener) error {
	var l net.Listener = &listener{TCPListener: tcp, server: s}
	if s.TLS != nil {
		l = tls.NewListener(l, paced(s.TLS))
	}
	if err := s.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// KeepAlive pings the silent sockets until ctx ends.
func (s *Server) KeepAlive(ctx context.Context) {
	tick := time.NewTicker(s.Ping)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			s.eachWebSocket((*webSocket).Ping)
		}
	}
}

// Close finishes the requests in progress, closes the sockets with 1012, and waits for it all.
func (s *Server) Close() {
	s.mu.Lock()
	s.closing = true
	s.mu.Unlock()
	s.drain()
	s.eachWebSocket(func(ws *webSocket) {
		ws.Close(socket.ServiceRestart, "the server is shutting down; resume from your cursor")
	})
	giveUp := time.AfterFunc(shutdownTimeout, func() { s.eachWebSocket((*webSocket).Abort) })
	defer giveUp.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
	s.running.Wait()
	s.idle.Close()
}

// begin counts a request as running, unless the server is closing.
func (s *Server) begin() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closing {
		s.running.Add(1)
	}
	return !s.closing
}

func (s *Server) eachWebSocket(visit func(*webSocket)) {
	s.mu.Lock()
	webSockets := slices.Collect(maps.Keys(s.webSockets))
	s.mu.Unlock()
	for _, ws := range webSockets {
		visit(ws)
	}
}
