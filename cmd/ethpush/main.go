// Command ethpush pushes receipts, account updates and transfers from any Ethereum node.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/urfave/cli/v3"
)

// version is set by `make dist`.
var version string

func main() {
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	log.SetOutput(io.Discard) // net/http would quote there whatever a webhook's receiver sends unasked
	paceCollector()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	go returnMemory(ctx, quietFor)
	os.Exit(run(ctx, os.Args, os.Stdout, os.Stderr))
}

// run runs the command line until it is done or ctx ends, and returns the exit status.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := &cli.Command{
		Name:                  "ethpush",
		Usage:                 "push receipts, account updates and transfers from any Ethereum node",
		Version:               currentVersion(),
		Writer:                stdout,
		ErrWriter:             stderr,
		EnableShellCompletion: true,
		ConfigureShellCompletionCommand: func(completion *cli.Command) {
			completion.Hidden, completion.Writer = false, stdout
		},
		Commands: []*cli.Command{
			devCommand(),
			serveCommand(),
			backupCommand(),
			restoreCommand(),
			doctorCommand(),
			watchCommand(),
			listCommand(),
			webhookCommand(),
		},
		Action: func(_ context.Context, cmd *cli.Command) error {
			if cmd.Args().Present() {
				return fmt.Errorf("no command %q; see ethpush --help", cmd.Args().First())
			}
			return cli.ShowRootCommandHelp(cmd)
		},
		ExitErrHandler: func(context.Context, *cli.Command, error) {}, // it would print and exit by itself
	}
	_ = root.Walk(func(cmd *cli.Command) error {
		// A URL or a header may hold a comma. The flags that are lists split themselves.
		cmd.DisableSliceFlagSeparator = true
		cmd.OnUsageError = func(_ context.Context, cmd *cli.Command, err error, _ bool) error {
			return fmt.Errorf("%w; see %s --help", err, cmd.FullName())
		}
		return nil
	})
	if err := root.Run(ctx, args); err != nil {
		fmt.Fprintln(stderr, "ethpush:", strings.ReplaceAll(err.Error(), "\n", "; "))
		return 1
	}
	return 0
}

func currentVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "devel"
}
