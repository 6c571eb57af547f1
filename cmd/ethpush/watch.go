package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/math"
	"github.com/prometheus/common/model"
	"github.com/urfave/cli/v3"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
	"github.com/ethpush/ethpush/internal/cli/addressfile"
	lists "github.com/ethpush/ethpush/internal/cli/list"
	"github.com/ethpush/ethpush/internal/cli/watch"
)

func watchCommand() *cli.Command {
	return &cli.Command{
		Name:      "watch",
		Usage:     "print what happens to some addresses",
		ArgsUsage: "[ADDRESS|list:NAME...]",
		Flags: []cli.Flag{
			urlFlag(),
			stringFlag("", "file", "", "also watch the addresses in this `LIST`, plain or CSV; - is standard input"),
			boolFlag("", "transfers", "say who paid whom, in place of receipts and account updates"),
			boolFlag("", "json", "print each notification as one line of JSON"),
			stringFlag("", "from-block", "", "start with the block of this `NUMBER`, instead of the next"),
			stringFlag("", "since", "", "start this `DURATION` ago, such as 30m, 1h or 2d"),
			stringFlag("", "cursor-file", "", "keep the position in this `FILE`, and go on from it if it exists"),
			stringFlag("", "finality", "latest", "go as far as this `BLOCK`: latest, safe, finalized, or a number of blocks below the head"),
		},
		Action: runWatch,
	}
}

func urlFlag() cli.Flag {
	return stringFlag("", "url", "ws://127.0.0.1:8545", "the ethpush server's ws, wss, http or https `URL`, with any API key as its path")
}

func runWatch(ctx context.Context, cmd *cli.Command) (err error) {
	out, notes := cmd.Root().Writer, cmd.Root().ErrWriter
	cfg := watch.Config{
		URL: cmd.String("url"), Transfers: cmd.Bool("transfers"), CursorFile: cmd.String("cursor-file"),
		Out: out, Notes: notes, JSON: cmd.Bool("json"), Color: wantsColor(out),
	}
	if cmd.IsSet("cursor-file") && cfg.CursorFile == "" { // as when a script's variable is unset
		return errors.New("--cursor-file is empty")
	}
	if cfg.Finality, err = parseFinality(cmd.String("finality")); err != nil {
		return err
	}
	if cfg.FromBlock, err = fromBlock(cmd); err != nil {
		return err
	}
	if cfg.FromTime, err = since(cmd); err != nil {
		return err
	}
	read := func(file *os.File) ([]common.Address, []string, error) { return addressfile.Read(file) }
	if cfg.Addresses, cfg.Lists, err = addressesAndLists(cmd, read); err != nil {
		return err
	}
	var watched []string
	if len(cfg.Addresses) == 1 {
		watched = []string{cfg.Addresses[0].Hex()}
	} else if len(cfg.Addresses) > 1 {
		watched = []string{fmt.Sprintf("%d addresses", len(cfg.Addresses))}
	}
	for _, name := range cfg.Lists {
		watched = append(watched, api.ListPrefix+name)
	}
	if len(watched) == 0 {
		return errors.New("give an address or list:NAME to watch, or a file of addresses with --file")
	}
	cfg.Started = func() { fmt.Fprintf(notes, "Watching %s. Ctrl-C stops.\n", strings.Join(watched, " and ")) }
	return watch.Run(ctx, cfg)
}

// since is zero if the flag has no value.
func since(cmd *cli.Command) (time.Time, error) {
	text := cmd.String("since")
	if text == "" {
		return time.Time{}, nil
	}
	if cmd.String("from-block") != "" {
		return time.Time{}, errors.New("give only one of --since and --from-block")
	}
	ago, err := time.ParseDuration(text)
	if withDays, daysErr := model.ParseDuration(text); daysErr == nil {
		ago, err = time.Duration(withDays), nil
	}
	if err != nil || ago <= 0 {
		return time.Time{}, fmt.Errorf("--since is %q; want how long ago, such as 30m, 1h or 2d", text)
	}
	return time.Unix(max(time.Now().Add(-ago).Unix(), 0), 0), nil
}

// fromBlock is nil if the flag has no value.
func fromBlock(cmd *cli.Command) (number *uint64, _ error) {
	if text := cmd.String("from-block"); text != "" {
		parsed, ok := math.ParseUint64(text)
		if !ok {
			return nil, fmt.Errorf("--from-block is %q; want a block number", text)
		}
		number = &parsed
	}
	return number, nil
}

func parseFinality(text string) (client.Finality, error) {
	if finality, ok := map[string]client.Finality{"latest": client.Latest, "safe": client.Safe, "finalized": client.Finalized}[text]; ok {
		return finality, nil
	}
	depth, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return client.Latest, fmt.Errorf("--finality is %q; want latest, safe, finalized or a number of blocks", text)
	}
	return client.Depth(depth), nil
}

type addressReader func(*os.File) (addresses []common.Address, notes []string, err error)

// addressesAndLists reads the arguments, of which any may be list:NAME, and --file.
func addressesAndLists(cmd *cli.Command, read addressReader) (addresses []common.Address, names []string, err error) {
	var plain []string
	for _, text := range words(cmd.Args().Slice()) {
		if !strings.HasPrefix(text, api.ListPrefix) {
			plain = append(plain, text)
			continue
		}
		name, err := lists.ParseName(text)
		if err != nil {
			return nil, nil, err
		}
		names = append(names, name)
	}
	addresses, err = givenAddresses(cmd, plain, read)
	return addresses, names, err
}

// words splits arguments at commas and spaces.
func words(args []string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(args, " "), ",", " "))
}

// givenAddresses returns those of args and of --file, ascending and without repeats.
func givenAddresses(cmd *cli.Command, args []string, read addressReader) (addresses []common.Address, _ error) {
	for _, text := range words(args) {
		if strings.Contains(text, "://") { // not quoted: it may have a key
			return nil, errors.New("a URL goes after --url")
		}
		address, err := addressfile.ParseAddress(text)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, address)
	}
	if path := cmd.String("file"); path != "" {
		inFile, err := readAddressFile(path, read, cmd.Root().ErrWriter)
		if err != nil || len(addresses) == 0 {
			return inFile, err
		}
		addresses = append(inFile, addresses...)
	}
	slices.SortFunc(addresses, common.Address.Cmp)
	return slices.Compact(addresses), nil
}

func readAddressFile(path string, read addressReader, notes io.Writer) ([]common.Address, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, fmt.Errorf("cannot read --file: %w", err)
		}
		defer file.Close()
	}
	addresses, remarks, err := read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	for _, remark := range remarks {
		fmt.Fprintf(notes, "%s: %s\n", file.Name(), remark)
	}
	return addresses, nil
}
