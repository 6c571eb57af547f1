// Command local runs a cluster on loopback until it is interrupted: NATS, a
// development chain with the demo's traffic, and three ethpush processes. It is
// what `make cluster` runs, and its one argument is the ethpush binary.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/sync/errgroup"

	"github.com/ethpush/ethpush/internal/dev/demo"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/retry"
)

var addresses = []string{"127.0.0.1:8645", "127.0.0.1:8646", "127.0.0.1:8647"}

// downtime is how long a server that was killed stays away: long enough to watch a takeover.
const downtime = 10 * time.Second

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: local ETHPUSH-BINARY")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "cluster:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, binary string) error {
	dir, err := os.MkdirTemp("", "ethpush-cluster-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	nats, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, NoSigs: true})
	if err != nil {
		return err
	}
	nats.Start()
	defer nats.Shutdown()
	if !nats.ReadyForConnections(time.Minute) {
		return errors.New("NATS did not start")
	}
	node, err := devnet.Start(devnet.Config{})
	if err != nil {
		return err
	}
	defer node.Close()

	fmt.Printf("NATS is at %s and the chain at %s. To watch a wallet:\n\n  %s watch --url ws://%s %s\n\n",
		nats.ClientURL(), node.HTTPURL(), binary, addresses[1], demo.Wallet)
	fmt.Printf("Kill the server that leads to see another take over; it comes back after %v. Ctrl-C ends all.\n\n", downtime)

	parts, ctx := errgroup.WithContext(ctx)
	for i, address := range addresses {
		parts.Go(func() error {
			return keepServing(ctx, binary, address,
				"--upstream", node.WSURL(), "--nats", nats.ClientURL(), "--data-dir", filepath.Join(dir, fmt.Sprint(i)))
		})
	}
	parts.Go(func() error { return demo.Run(ctx, node.HTTPURL()) })
	return parts.Wait()
}

// keepServing runs one server until ctx ends, and again whenever it is killed.
func keepServing(ctx context.Context, binary, address string, flags ...string) error {
	for {
		command := exec.CommandContext(ctx, binary, append([]string{"serve", "--listen", address}, flags...)...)
		command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
		command.Stderr, command.WaitDelay = labelled(address), 10*time.Second
		if err := command.Start(); err != nil {
			return err
		}
		fmt.Printf("%s  process %d\n", address, command.Process.Pid)
		if err := command.Wait(); ctx.Err() == nil && command.ProcessState.ExitCode() > 0 {
			return fmt.Errorf("the server on %s: %w", address, err)
		}
		if retry.Sleep(ctx, downtime) != nil {
			return nil
		}
	}
}

// labelled prints a server's log, which comes in whole lines, under its address.
type labelled string

func (l labelled) Write(p []byte) (int, error) {
	for line := range strings.Lines(string(p)) {
		fmt.Printf("%s  %s", l, line)
	}
	return len(p), nil
}
