package app

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/pprof"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/backup"
	"github.com/ethpush/ethpush/internal/store/journal"
)

// AdminAddr returns the host and port of the admin listener. Config.Admin must have been set.
func (a *App) AdminAddr() string { return a.admin.Addr().String() }

func (a *App) serveAdmin(context.Context) error {
	if a.admin == nil {
		return nil
	}
	a.watchJournal()
	a.metrics.Registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(a.metrics.Registry, promhttp.HandlerOpts{}))
	// The command line is left out: it may hold an upstream's key.
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	a.serveHTTP(a.admin, mux)
	return nil
}

// serveBackups leaves a server that can't have the socket to go on without.
func (a *App) serveBackups(registry backup.Registry) {
	if a.cfg.DataDir == "" || a.cfg.FS != nil {
		return
	}
	l, err := backup.Listen(a.cfg.DataDir)
	if err != nil {
		a.cfg.Log.Warn("`ethpush backup` won't work: it needs a Unix socket in --data-dir, whose path must be under 88 bytes", "err", err)
		return
	}
	var open sync.RWMutex // the store must outlast a request
	closed, handler := false, registry.Handler()
	a.onClose(func() {
		open.Lock()
		defer open.Unlock()
		closed = true
	})
	a.serveHTTP(l, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		open.RLock()
		defer open.RUnlock()
		if !closed {
			handler.ServeHTTP(w, r)
		}
	}))
}

func (a *App) serveHTTP(l net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	a.spawn(func(context.Context) error {
		if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	a.closers = append(a.closers, server.Close)
}

func (a *App) watchJournal() {
	watch := func(name, help string, read func(*journal.View) float64) {
		a.metrics.Watch(name, help, func() float64 {
			if v := a.store.Journal.View(); !v.Empty {
				return read(v)
			}
			return 0
		})
	}
	watch("head_block", "The journal's head.", func(v *journal.View) float64 { return float64(v.Head.Number) })
	watch("oldest_block", "The oldest retained block.", func(v *journal.View) float64 { return float64(v.Oldest.Number) })
	watch("head_age_seconds", "Time since the head block's timestamp.", func(v *journal.View) float64 {
		return time.Since(time.Unix(int64(v.Head.Time), 0)).Seconds()
	})
	watch("head_lag_blocks", "Blocks by which the journal trails the upstream.", func(v *journal.View) float64 {
		var upstream dto.Metric
		_ = a.metrics.UpstreamHead.Write(&upstream) // a gauge can always be read
		return max(upstream.GetGauge().GetValue()-float64(v.Head.Number), 0)
	})
	watch("account_lag_blocks", "Blocks by which account changes trail the head.", func(v *journal.View) float64 {
		if v.Source.Name == chain.SourceOff {
			return 0
		}
		return float64(v.Head.Number - v.Ready)
	})
	for _, part := range []chain.Parts{chain.AccountChanges, chain.Preimages, chain.SystemCalls, chain.EtherTransfers} {
		a.metrics.WatchSeries("account_changes_lacking", "1 while the newest ready block lacks a part that the chosen source should provide.",
			prometheus.Labels{"part": strings.ReplaceAll(part.Name(), " ", "_")},
			func() float64 { return oneIf(a.store.Journal.Shortfall().Overlaps(part)) })
	}
	a.metrics.Watch("ready", "1 while /readyz says 200.", func() float64 { return oneIf(a.Ready() == nil) })
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
