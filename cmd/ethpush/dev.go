package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/urfave/cli/v3"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/cli/watch"
	"github.com/ethpush/ethpush/internal/deliver/webhook"
	"github.com/ethpush/ethpush/internal/dev/demo"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/dev/tempdir"
	"github.com/ethpush/ethpush/web"
)

// devMethods are what people expect of a development node. Its keys are public anyway.
var devMethods = []string{"dev_*", "eth_accounts", "eth_sendTransaction", "eth_sign*"}

func devCommand() *cli.Command {
	return &cli.Command{
		Name:  "dev",
		Usage: "serve the streams from a development chain of its own",
		Flags: slices.Concat([]cli.Flag{
			boolFlag("", "demo", "make traffic, and print what happens to one wallet"),
			&cli.DurationFlag{
				Name: "block-time", Sources: env("block-time"), DefaultText: "on each transaction",
				Usage: "mine a block every `DURATION`",
			},
			&cli.Uint64Flag{
				Name: "finality-depth", Sources: env("finality-depth"), Value: devnet.DefaultFinalityDepth,
				Usage: "keep the finalized block this many `BLOCKS` below the head, and the safe one half as many",
			},
			stringFlag("", "data-dir", "", "keep the chain, the journal and the registry in this `FOLDER`, instead of a temporary one"),
			boolFlag(accessControl, "expose", "allow --listen beyond loopback with no API keys"),
		}, serverFlags("127.0.0.1:8545", "warn")),
		Action: dev,
	}
}

func dev(ctx context.Context, cmd *cli.Command) (err error) {
	withDemo := cmd.Bool("demo")
	l, err := newLaunch(cmd, devPage(withDemo))
	if err != nil {
		return err
	}
	// An address that can't be resolved is left for the server to explain.
	addr, err := net.ResolveTCPAddr("tcp", l.Listen)
	switch beyondLoopback := err == nil && !addr.IP.IsLoopback(); {
	case cmd.Bool("expose"):
	case !beyondLoopback:
		l.Webhooks.Allow.Ranges = append(l.Webhooks.Allow.Ranges, webhook.Loopback...)
	case l.Server.Keys == nil:
		return fmt.Errorf("--listen %s would let anyone who can reach it control the chain; add --expose if you mean that, or use --api-keys", l.Listen)
	}
	if withDemo && (l.Server.Keys != nil || l.cert != nil) {
		return errors.New("--demo watches the server as a plain client; leave out --api-keys and the TLS flags")
	}
	chainConfig := devnet.Config{BlockTime: cmd.Duration("block-time"), FinalityDepth: new(cmd.Uint64("finality-depth"))}
	if chainConfig.BlockTime < 0 {
		return fmt.Errorf("--block-time is %v; want more than zero", chainConfig.BlockTime)
	}
	if l.DataDir = cmd.String("data-dir"); l.DataDir == "" {
		if temp, cause := tempdir.New(); cause != nil {
			l.Log.Warn("no temporary folder, so the chain stays in memory, which grows with each block; set TMPDIR or --data-dir", "err", cause)
		} else {
			defer func() { err = errors.Join(err, temp.Remove()) }()
			l.DataDir = temp.Path
		}
	}
	if l.DataDir != "" {
		chainConfig.DataDir = filepath.Join(l.DataDir, "chain")
	}
	node, err := devnet.Start(chainConfig)
	if err != nil {
		return err
	}
	l.Upstream.URLs, l.Genesis = []string{node.WSURL()}, devnet.MainnetRules()
	l.Server.Allow = append(l.Server.Allow, devMethods...)
	out := cmd.Root().Writer
	err = l.run(ctx, func(ctx context.Context, server *app.App) error {
		if err := server.AwaitReady(ctx); err != nil {
			return err
		}
		printBanner(out, l, server.Addr())
		if withDemo {
			return runDemo(ctx, out, node.HTTPURL(), "ws://"+server.Addr())
		}
		printAccounts(out)
		return nil
	})
	return errors.Join(err, node.Close())
}

func devPage(withDemo bool) (page web.Options) {
	if !withDemo {
		for i, account := range devnet.Accounts[:3] {
			page.DemoWallets = append(page.DemoWallets, web.Wallet{Name: fmt.Sprintf("account %d", i), Address: account.Address})
		}
		return page
	}
	page.Names = demo.Names()
	for _, address := range demo.Wallets() {
		page.DemoWallets = append(page.DemoWallets, web.Wallet{Name: page.Names[address], Address: address})
	}
	return page
}

func printBanner(out io.Writer, l *launch, addr string) {
	// Browsers refuse an address that only means "every interface".
	if host, port, _ := net.SplitHostPort(addr); net.ParseIP(host).IsUnspecified() {
		addr = net.JoinHostPort("127.0.0.1", port)
	}
	fmt.Fprintf(out, "ethpush %s, on development chain %d\n\n", l.Version, devnet.ChainID)
	fmt.Fprintf(out, "  JSON-RPC   %s://%s and %s://%[2]s\n", l.scheme("http"), addr, l.scheme("ws"))
	if l.Server.Page != nil {
		fmt.Fprintf(out, "  Live page  %s://%s/\n", l.scheme("http"), addr)
	}
	fmt.Fprintln(out)
}

func printAccounts(out io.Writer) {
	fmt.Fprintf(out, "Funded accounts and their keys, from the mnemonic %q.\nEveryone knows them: never send them real funds.\n\n", devnet.Mnemonic)
	for _, account := range devnet.Accounts {
		fmt.Fprintf(out, "  %s  %#x\n", account.Address, crypto.FromECDSA(account.Key))
	}
}

// runDemo starts the traffic once the watcher is sure to see all of it.
func runDemo(ctx context.Context, out io.Writer, nodeURL, serverURL string) error {
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error {
		return watch.Run(ctx, watch.Config{
			URL: serverURL, Addresses: []common.Address{demo.Wallet}, Names: demo.Names(),
			Out: out, Color: wantsColor(out), ShowRequests: true,
			Started: func() { parts.Go(func() error { return demo.Run(ctx, nodeURL) }) },
		})
	})
	return parts.Wait()
}

// wantsColor reports whether out is a terminal whose user hasn't declined colour.
func wantsColor(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
