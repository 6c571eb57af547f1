package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/deliver/webhook"
	"github.com/ethpush/ethpush/internal/serve/access"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/web"
)

// This file is what serve and dev share: they are one server with different upstreams.

const (
	accessControl = "Access"
	limits        = "Limits"
)

func serverFlags(listen, logLevel string) []cli.Flag {
	return slices.Concat([]cli.Flag{
		stringFlag("", "listen", listen, "the `ADDRESS` for JSON-RPC, over HTTP and WebSocket"),
		&cli.DurationFlag{
			Name: "retain", Value: journal.DefaultRetain, Sources: env("retain"),
			Usage: "keep blocks for this `DURATION` behind the head, and at least 256 of them",
		},
		listFlag("", "wrapped-native", "list the Deposit and Withdrawal logs of the token at this `ADDRESS` as transfers, in place of the chain's well-known ones; or none"),
		listFlag(accessControl, "allow", "pass on the methods that match this `PATTERN`, such as debug_*"),
		stringFlag(accessControl, "api-keys", "", "require one of the keys in this `FILE`; SIGHUP reads it again"),
		listFlag(accessControl, "origin", "let web pages or browser extensions that match this `PATTERN` connect, such as https://*.example.com or chrome-extension://ID"),
		listFlag(accessControl, "vhost", "a host `NAME`, besides localhost, by which the server may be called; * for any"),
		listFlag(accessControl, "trusted-proxy", "believe X-Forwarded-For from this address or `RANGE`"),
		stringFlag(accessControl, "tls-cert", "", "serve TLS with the certificate chain in this PEM `FILE`; SIGHUP reads it again"),
		stringFlag(accessControl, "tls-key", "", "the PEM `FILE` with that certificate's key"),
		listFlag(accessControl, "webhook-allow", "turn webhooks on, for receivers in this address `RANGE`, or public for all of the internet's"),
		stringFlag(accessControl, "webhook-proxy", "", "send webhooks through the proxy at this `URL`, which must then refuse addresses itself"),
		boolFlag(accessControl, "no-page", "don't serve the live page at GET /"),
		stringFlag(operations, "admin", "", "serve /metrics and /debug/pprof on this `ADDRESS`, which should be private"),
	}, logFlags(logLevel), limitFlags())
}

func limitFlags() (flags []cli.Flag) {
	for _, b := range quota.LimitFlags {
		flags = append(flags, &cli.IntFlag{Category: limits, Name: b.Name, Value: b.Default, Usage: "at most `N` " + b.What, Sources: env(b.Name)})
	}
	for _, b := range quota.TimeoutFlags {
		flags = append(flags, &cli.DurationFlag{Category: limits, Name: b.Name, Value: b.Default, Usage: "at most this `DURATION` " + b.What, Sources: env(b.Name)})
	}
	return flags
}

func readBounds[T int | time.Duration](values []T, flags []quota.Flag[T], read func(flag string) T) error {
	for i, b := range flags {
		if values[i] = read(b.Name); values[i] <= 0 {
			return fmt.Errorf("--%s is %v; want more than zero", b.Name, values[i])
		}
	}
	return nil
}

// launch is a server as the command line describes it.
type launch struct {
	app.Config
	cert *certificate // nil without TLS
}

func newLaunch(cmd *cli.Command, page web.Options) (l *launch, err error) {
	l = &launch{Config: app.Config{
		Listen: cmd.String("listen"), Admin: cmd.String("admin"), Retain: cmd.Duration("retain"), Version: currentVersion(),
	}}
	if l.Retain <= 0 {
		return nil, fmt.Errorf("--retain is %v; want more than zero", l.Retain)
	}
	if l.Log, err = newLog(cmd); err != nil {
		return nil, err
	}
	if l.WrappedNative, err = addresses(cmd, "wrapped-native"); err != nil {
		return nil, err
	}
	if l.Webhooks, err = webhookOptions(cmd); err != nil {
		return nil, err
	}
	s := &l.Server
	s.Allow, s.Origins, s.Hosts = list(cmd, "allow"), list(cmd, "origin"), list(cmd, "vhost")
	s.Proxies, err = access.ParseProxies(list(cmd, "trusted-proxy"))
	err = errors.Join(noArguments(cmd), err, s.Allow.Check(), s.Origins.Check(),
		readBounds(s.Limits[:], quota.LimitFlags[:], cmd.Int), readBounds(s.Timeouts[:], quota.TimeoutFlags[:], cmd.Duration))
	if err != nil {
		return nil, err
	}
	if !cmd.Bool("no-page") {
		s.Page = web.Handler(page)
	}
	if path := cmd.String("api-keys"); path != "" {
		if s.Keys, err = access.LoadKeys(path); err != nil {
			return nil, err
		}
	}
	if cmd.String("tls-cert") != "" || cmd.String("tls-key") != "" {
		l.cert = &certificate{certFile: cmd.String("tls-cert"), keyFile: cmd.String("tls-key")}
		s.TLS = &tls.Config{GetCertificate: l.cert.get, NextProtos: []string{"http/1.1"}, MinVersion: tls.VersionTLS12}
		return l, l.cert.reload()
	}
	return l, nil
}

func webhookOptions(cmd *cli.Command) (opts webhook.Options, err error) {
	if text := cmd.String("webhook-proxy"); text != "" {
		if opts.Proxy, err = url.Parse(text); err != nil || opts.Proxy.Host == "" || !slices.Contains([]string{"http", "https", "socks5"}, opts.Proxy.Scheme) {
			return opts, errors.New("--webhook-proxy wants an http, https or socks5 URL, such as http://proxy:4750") // not quoted: it may have a password
		}
	}
	opts.Allow, err = webhook.ParseAllowed(list(cmd, "webhook-allow"))
	return opts, err
}

// scheme returns "http" or "ws" with an s if the server has TLS.
func (l *launch) scheme(plain string) string {
	if l.cert != nil {
		return plain + "s"
	}
	return plain
}

// run runs the server, and beside it with, until ctx ends or either fails.
func (l *launch) run(ctx context.Context, with func(context.Context, *app.App) error) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	server, err := app.Start(ctx, l.Config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	finished := make(chan error, 1)
	go func() {
		err := with(ctx, server)
		if ctx.Err() != nil {
			err = nil
		} else if err != nil {
			cancel()
		}
		finished <- err
	}()
	for {
		select {
		case <-hangups:
			l.reload(server)
		case <-server.Done():
			cancel()
			return errors.Join(<-finished, server.Close())
		case <-ctx.Done():
			l.Log.Info("shutting down")
			return errors.Join(<-finished, server.Close())
		}
	}
}

func (l *launch) reload(server *app.App) {
	err := server.ReloadKeys()
	if l.cert != nil {
		err = errors.Join(err, l.cert.reload())
	}
	if err != nil {
		l.Log.Error("cannot reload; keeping what was loaded before", "err", err)
		return
	}
	l.Log.Info("reloaded")
}

// certificate is a TLS certificate that can be renewed without a restart.
type certificate struct {
	certFile, keyFile string
	current           atomic.Pointer[tls.Certificate]
}

func (c *certificate) reload() error {
	if c.certFile == "" || c.keyFile == "" {
		return errors.New("--tls-cert and --tls-key go together")
	}
	cert, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return fmt.Errorf("cannot load --tls-cert and --tls-key: %w", err)
	}
	c.current.Store(&cert)
	return nil
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return c.current.Load(), nil
}
