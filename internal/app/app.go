// Package app puts a whole server together, runs it and takes it apart. It is
// the one place that knows all the parts, and has no logic of theirs.
package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/deliver/fanout"
	"github.com/ethpush/ethpush/internal/deliver/poll"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/deliver/webhook"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/rpc"
	"github.com/ethpush/ethpush/internal/store"
	"github.com/ethpush/ethpush/internal/store/backup"
	"github.com/ethpush/ethpush/internal/store/cluster"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/store/lists"
	"github.com/ethpush/ethpush/internal/streams"
	"github.com/ethpush/ethpush/internal/streams/accounts"
	"github.com/ethpush/ethpush/internal/streams/heads"
	"github.com/ethpush/ethpush/internal/streams/logs"
	"github.com/ethpush/ethpush/internal/streams/receipts"
	"github.com/ethpush/ethpush/internal/streams/transfers"
	"github.com/ethpush/ethpush/internal/upstream"
)

// Config describes a server. Listen and Upstream.URLs are required.
type Config struct {
	Listen string
	// Admin, if set, is where metrics and profiles are served.
	Admin string
	// DataDir holds the journal and the registry. Without it they are in memory.
	DataDir string
	// FS replaces the file system under DataDir, to inject faults.
	FS     vfs.FS
	Retain time.Duration
	// NoSummaries has every walk decode every block, to compare with.
	NoSummaries bool

	Upstream      upstream.Config
	StartBlock    *uint64
	AccountSource string
	Genesis       *params.ChainConfig
	// NATS, if it has URLs, makes the server one of a cluster.
	NATS     cluster.NATS
	Webhooks webhook.Options

	// WrappedNative are the tokens whose Deposit and Withdrawal logs are transfers. Nil is for the chain's well-known ones.
	WrappedNative []common.Address
	// Streams are served beside the built-in ones.
	Streams []*streams.Stream

	Server  rpc.Options
	Version string
	Log     *slog.Logger
}

// builtIn returns every stream that ethpush has. Messages list them in this order.
func (a *App) builtIn() streams.Catalog {
	wrapped := a.cfg.WrappedNative
	if wrapped == nil {
		wrapped = transfers.WrappedNative(a.upstream.ChainID())
	}
	return streams.Catalog{receipts.Stream, accounts.Stream, transfers.New(wrapped), heads.Stream, logs.Stream}
}

// App is a running server.
type App struct {
	cfg      Config
	metrics  *metrics.Metrics
	guard    *quota.Guard
	listener *net.TCPListener
	admin    *net.TCPListener
	store    *store.Store
	upstream *upstream.Client
	backend  backend
	server   *rpc.Server

	// ctx ends with Close, or with the failure of a part.
	ctx  context.Context
	stop context.CancelCauseFunc
	// closers undo the steps of Start, and run last to first.
	closers []func() error
	closed  func() error
}

// Start starts a server. ctx bounds only the start. An error is one line that says what to do.
func Start(ctx context.Context, cfg Config) (*App, error) {
	if cfg.Log == nil {
		cfg.Log = slog.New(slog.DiscardHandler)
	}
	a := &App{cfg: cfg, metrics: metrics.New()}
	limits, files := cfg.Server.Limits, maxOpenFiles()
	asked := cmp.Or(limits[quota.Connections], quota.LimitFlags[quota.Connections].Default)
	if limits[quota.Connections] = min(asked, connectionsThatFit(files)); cfg.Webhooks.Allow.Any() {
		limits[quota.Connections] = min(asked, connectionsThatFit(files-min(files/4, webhook.MaxFiles)))
	}
	a.guard = quota.NewGuard(limits, cfg.Server.Timeouts, a.metrics)
	a.guard.Log = cfg.Log
	a.ctx, a.stop = context.WithCancelCause(context.Background())
	a.closed = sync.OnceValue(a.close)
	// What is quickest to check comes first.
	for _, step := range []func(context.Context) error{a.listen, a.openStore, a.dial, a.startBackend, a.serve, a.serveAdmin} {
		if err := step(ctx); err != nil {
			_ = a.Close() // the first error is the one to act on
			return nil, err
		}
	}
	if fit := limits[quota.Connections]; fit < asked {
		cfg.Log.Info("lowered --max-connections to fit the limit on open files; raise that for more", "connections", fit, "files", files)
	}
	return a, nil
}

// connectionsThatFit returns how many connections leave the store and the upstreams the files that they need.
func connectionsThatFit(files int) int {
	const ownFiles = 2048 // each of two databases keeps up to 1,000 open
	return max(files-min(files/8, ownFiles)-rpc.OverLimitSlots, files/4)
}

func (a *App) listen(context.Context) (err error) {
	if a.listener, err = a.bind("--listen", a.cfg.Listen); err != nil {
		return err
	}
	if !a.listener.Addr().(*net.TCPAddr).IP.IsLoopback() && a.cfg.Server.Keys == nil {
		a.cfg.Log.Warn("listening beyond loopback with no API keys: anyone who can reach this address can use it; see --api-keys",
			"listen", a.Addr())
	}
	if a.cfg.Admin != "" {
		a.admin, err = a.bind("--admin", a.cfg.Admin)
	}
	return err
}

func (a *App) bind(flag, addr string) (*net.TCPListener, error) {
	l, err := net.Listen("tcp", addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is already in use; stop what is listening there, or choose another address with %s", addr, flag)
	}
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return nil, fmt.Errorf("cannot listen on %q (%w); raise the limit on open files", addr, err)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q (%w); give %s a host and port of this machine, such as 127.0.0.1:8645", addr, err, flag)
	}
	a.onClose(func() { _ = l.Close() }) // serving may have closed it already
	return l.(*net.TCPListener), nil
}

func (a *App) openStore(ctx context.Context) (err error) {
	opts := journal.Options{Retain: a.cfg.Retain, Log: a.cfg.Log, Metrics: a.metrics, FS: a.cfg.FS, NoSummaries: a.cfg.NoSummaries}
	dir := a.cfg.DataDir
	if dir == "" {
		dir, opts.FS = "memory", vfs.NewMem()
	}
	if a.store, err = store.Open(ctx, dir, opts); err == nil {
		a.closers = append(a.closers, a.store.Close)
	}
	return err
}

func (a *App) dial(ctx context.Context) (err error) {
	cfg := a.cfg.Upstream
	cfg.Log, cfg.Metrics, cfg.MaxForwardBytes = a.cfg.Log, a.metrics, int64(a.guard.Max(quota.ForwardBytes))
	if a.upstream, err = upstream.Dial(ctx, cfg); err != nil {
		return err
	}
	a.onClose(a.upstream.Close)
	return a.store.Journal.Bind(a.upstream.ChainID())
}

func (a *App) serve(ctx context.Context) error {
	catalog := slices.Concat(a.builtIn(), a.cfg.Streams)
	if err := catalog.Check(); err != nil {
		return err
	}
	// Work that is done in turns leaves a core to the subscribers at the head.
	spareCores := max(1, runtime.GOMAXPROCS(0)-1)
	router := walk.NewRouter(a.store.Journal, catalog, a.backend.caughtUp, fair.NewSemaphore(spareCores))
	addressLists := lists.New(a.store.Lists, a.backend.lists)
	router.Lists = addressLists
	a.guard.WatchLists(addressLists.Usages)
	a.background(a.store.Lists.Run)
	a.background(a.store.Journal.Summarize)
	hub := fanout.NewHub(router, a.metrics)
	a.onClose(hub.Wait)
	filters := poll.New(poll.Config{
		Store: a.backend.filters, Shared: a.backend.shared, Router: router, Quota: a.guard,
		Timeout: a.guard.Duration(quota.FilterTimeout), MaxItems: a.guard.Max(quota.PollItems), MaxBytes: a.guard.Max(quota.PollBytes),
	})
	filters.Sweep(ctx) // the stored filters count against the limits from the first request
	a.background(filters.Run)
	webhooks, err := a.openWebhooks(router, hub, addressLists)
	if err != nil {
		return err
	}
	a.serveBackups(backup.Registry{ChainID: a.upstream.ChainID(), Filters: filters, Webhooks: webhooks, Lists: a.store.Lists, Order: a.backend.lists})

	a.server = rpc.New(a.cfg.Server, rpc.Parts{
		Journal: a.store.Journal, Router: router, Hub: hub, Filters: filters, Lists: addressLists, Webhooks: webhooks,
		Upstream: a.upstream, Guard: a.guard, Ready: a.Ready, Version: a.cfg.Version, Log: a.cfg.Log, Metrics: a.metrics,
	})
	if a.cfg.Webhooks.Allow.Any() { // only now does the guard know the API keys
		a.background(func(ctx context.Context) { a.backend.whileLeading(ctx, webhooks.Deliver) })
	}
	a.spawn(func(context.Context) error { return a.server.Serve(a.listener) })
	a.background(a.server.KeepAlive)
	a.onClose(a.server.Close)
	return nil
}

func (a *App) onClose(undo func()) {
	a.closers = append(a.closers, func() error {
		undo()
		return nil
	})
}

// spawn runs a part until Close reaches it. If the part fails, Done is closed.
func (a *App) spawn(run func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := run(ctx); err != nil {
			a.stop(err)
		}
	}()
	a.onClose(func() {
		cancel()
		<-done
	})
}

// background is spawn for a part that can't fail.
func (a *App) background(run func(context.Context)) {
	a.spawn(func(ctx context.Context) error {
		run(ctx)
		return nil
	})
}

// Addr returns the host and port that the server listens on.
func (a *App) Addr() string { return a.listener.Addr().String() }

// Ready returns nil if the server is fit to take clients, or else why not.
func (a *App) Ready() error {
	if err := a.store.Health(); err != nil {
		return err
	}
	return a.backend.ready()
}

// ReloadKeys reads the API keys again. If that fails, the old ones stay.
func (a *App) ReloadKeys() error { return a.server.ReloadKeys() }

// Done is closed when the server can't go on. Close then returns why.
func (a *App) Done() <-chan struct{} { return a.ctx.Done() }

// Close stops the server and waits for it. It may be called again.
func (a *App) Close() error { return a.closed() }

func (a *App) close() error {
	errs := []error{context.Cause(a.ctx)}
	a.stop(nil)
	for _, undo := range slices.Backward(a.closers) {
		errs = append(errs, undo())
	}
	return errors.Join(errs...)
}
