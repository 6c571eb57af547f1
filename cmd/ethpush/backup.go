package main

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/ethpush/ethpush/internal/store/backup"
)

func backupCommand() *cli.Command {
	return fileCommand("backup", "copy a running server's lists, HTTP filters and webhooks to a file", func(ctx context.Context, dataDir, path string) (string, error) {
		return "Wrote " + path + ".", backup.Save(ctx, dataDir, path)
	})
}

func restoreCommand() *cli.Command {
	return fileCommand("restore", "add what a backup holds to a running server", func(ctx context.Context, dataDir, path string) (string, error) {
		n, err := backup.Load(ctx, dataDir, path)
		done := fmt.Sprintf("Restored. Lists: %d. Addresses in them: %d. HTTP filters that the server lacked: %d.", n.Lists, n.Addresses, n.Filters)
		if n.Webhooks > 0 {
			done += fmt.Sprintf("\nWebhooks that it lacked: %d. They are paused, since they may have sent more after the backup: "+
				"move each to the last cursor that its receiver has, and resume it.", n.Webhooks)
		}
		return done, err
	})
}

func fileCommand(name, usage string, run func(ctx context.Context, dataDir, path string) (done string, _ error)) *cli.Command {
	return &cli.Command{
		Name: name, Usage: usage, ArgsUsage: "FILE",
		Flags: []cli.Flag{stringFlag("", "data-dir", defaultDataDir, "the server's data `FOLDER`")},
		Action: func(ctx context.Context, cmd *cli.Command) error {
			if cmd.Args().Len() != 1 || cmd.Args().First() == "-" {
				return fmt.Errorf("%s takes the name of one file; see %[1]s --help", cmd.FullName())
			}
			done, err := run(ctx, cmd.String("data-dir"), cmd.Args().First())
			if err == nil {
				fmt.Fprintln(cmd.Root().Writer, done)
			}
			return err
		},
	}
}
