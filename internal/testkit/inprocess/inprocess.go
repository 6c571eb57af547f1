// Package inprocess runs the whole server inside a test. It is apart from
// testkit so that the server's own packages can import the rest of the kit.
package inprocess

import (
	"context"
	"log/slog"
	"os"
	"testing"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/testkit"
)

// Server is ethpush, which can be stopped and started again on the same
// address and data. It ends with the test, and its log is shown if the test failed.
type Server struct {
	Addr string
	// Config may be changed between runs.
	Config app.Config
	Log    testkit.Log

	t   testing.TB
	app *app.App
}

// Start starts a server. It fills in Listen, DataDir and Log, and adds upstreams to the URLs.
func Start(t testing.TB, cfg app.Config, upstreams ...string) *Server {
	t.Helper()
	s := &Server{Config: cfg, t: t}
	s.Config.Upstream.URLs = append(cfg.Upstream.URLs, upstreams...)
	if cfg.Listen == "" {
		s.Config.Listen = testkit.FreeAddr(t)
	}
	if cfg.DataDir == "" {
		dir := testkit.Must(os.MkdirTemp("", "")) // t.TempDir may be too long a path for the socket in it
		s.Config.DataDir = dir
		t.Cleanup(func() { testkit.OK(t, os.RemoveAll(dir)) })
	}
	if cfg.Log == nil {
		s.Config.Log = slog.New(slog.NewTextHandler(&s.Log, nil))
	}
	t.Cleanup(func() {
		s.Stop()
		if t.Failed() {
			t.Logf("ethpush at %s:\n%s", s.Addr, s.Log.Tail())
		}
	})
	s.Restart()
	s.Addr = s.app.Addr()
	return s
}

// Stop shuts the server down, if it is running.
func (s *Server) Stop() {
	s.t.Helper()
	if s.app == nil {
		return
	}
	if err := s.app.Close(); err != nil {
		s.t.Errorf("stopping ethpush: %v", err)
	}
	s.app = nil
}

// Restart stops the server if it is running, and starts it.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	var err error
	if s.app, err = app.Start(context.Background(), s.Config); err != nil {
		s.t.Fatalf("starting ethpush: %v", err)
	}
}

// ReloadKeys does what SIGHUP does to the API keys.
func (s *Server) ReloadKeys() error { return s.app.ReloadKeys() }
