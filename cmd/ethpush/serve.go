package main

import (
	"context"
	"errors"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/ingest/probe"
	"github.com/ethpush/ethpush/web"
)

const defaultDataDir = "ethpush-data"

func serveCommand() *cli.Command {
	return &cli.Command{
		Name:      "serve",
		Usage:     "serve the streams in front of a node",
		UsageText: "ethpush serve --upstream URL [options]",
		Flags: slices.Concat(upstreamFlags(), []cli.Flag{
			stringFlag("", "data-dir", defaultDataDir, "the `FOLDER` for the journal and the registry"),
			&cli.Uint64Flag{
				Name: "start-block", Sources: env("start-block"), DefaultText: "96 below the head or the finalized block, if the node has them",
				Usage: "start an empty journal at block `N`",
			},
			stringFlag("", "account-source", probe.ModeAuto, "the `SOURCE` of account changes: auto, replay, trace or off"),
			stringFlag("", "genesis", "", "a geth genesis `FILE` with the chain's rules, for replay"),
		}, natsFlags(), serverFlags("127.0.0.1:8645", "info")),
		Action: serve,
	}
}

func serve(ctx context.Context, cmd *cli.Command) error {
	l, err := newLaunch(cmd, web.Options{})
	if err != nil {
		return err
	}
	if l.Upstream, err = upstreamConfig(cmd); err != nil {
		return err
	}
	if l.NATS, err = natsConfig(cmd); err != nil {
		return err
	}
	if l.DataDir = cmd.String("data-dir"); l.DataDir == "" {
		return errors.New("--data-dir is empty; name a folder for the journal")
	}
	l.AccountSource, err = oneOf(cmd, "account-source", probe.Modes()...)
	if err != nil {
		return err
	}
	if cmd.IsSet("start-block") {
		l.StartBlock = new(cmd.Uint64("start-block"))
	}
	if path := cmd.String("genesis"); path != "" {
		if l.Genesis, err = probe.LoadGenesis(path); err != nil {
			return err
		}
	}
	return l.run(ctx, func(_ context.Context, server *app.App) error {
		l.Log.Info("serving", "url", l.scheme("http")+"://"+server.Addr(), "version", l.Version, "data", l.DataDir)
		return nil
	})
}
