package main

import (
	"context"

	"github.com/urfave/cli/v3"

	"github.com/ethpush/ethpush/internal/cli/doctor"
	"github.com/ethpush/ethpush/internal/ingest/probe"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:      "doctor",
		Usage:     "show what works with a node, and what would fix the rest",
		UsageText: "ethpush doctor --upstream URL [options]",
		Flags:     append(upstreamFlags(), stringFlag("", "genesis", "", "a geth genesis `FILE` with the chain's rules, for replay")),
		Action:    runDoctor,
	}
}

func runDoctor(ctx context.Context, cmd *cli.Command) (err error) {
	if err := noArguments(cmd); err != nil {
		return err
	}
	cfg := doctor.Config{Out: cmd.Root().Writer}
	if cfg.Upstream, err = upstreamConfig(cmd); err != nil {
		return err
	}
	if path := cmd.String("genesis"); path != "" {
		if cfg.Genesis, err = probe.LoadGenesis(path); err != nil {
			return err
		}
	}
	return doctor.Run(ctx, cfg)
}
