package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/ethereum/go-ethereum/common"
	"github.com/urfave/cli/v3"
	"golang.org/x/term"

	lists "github.com/ethpush/ethpush/internal/cli/list"
)

func listCommand() *cli.Command {
	return &cli.Command{
		Name:            "list",
		Usage:           "show and edit the address lists that a server keeps",
		Description:     "With no command, it prints the name and size of every list.",
		Flags:           []cli.Flag{urlFlag()},
		HideHelpCommand: true, // a list may be called help
		Commands: []*cli.Command{
			editCommand("add", "add addresses to a list, which is made if need be", runListAdd),
			editCommand("remove", "remove addresses from a list", runListRemove),
			{Name: "show", Usage: "print a list's addresses, one a line", ArgsUsage: "NAME", Action: withOnlyName(lists.Command.Show)},
			{Name: "delete", Usage: "delete a list", ArgsUsage: "NAME", Action: withOnlyName(lists.Command.Delete)},
		},
		Action: func(ctx context.Context, cmd *cli.Command) error {
			if cmd.Args().Present() { // not quoted: it may be a URL with a key
				return errors.New("after list comes add, remove, show or delete; see ethpush list --help")
			}
			return listsAt(cmd).Table(ctx)
		},
	}
}

func editCommand(name, usage string, action cli.ActionFunc) *cli.Command {
	// It has no variable: an ETHPUSH_FILE that was set for watch must not edit a list.
	file := &cli.StringFlag{Name: "file", OnlyOnce: true, Usage: "also " + name + " the addresses in this `LIST`, plain or CSV; - is standard input"}
	return &cli.Command{Name: name, Usage: usage, ArgsUsage: "NAME [ADDRESS...]", Flags: []cli.Flag{file}, Action: action}
}

func runListAdd(ctx context.Context, cmd *cli.Command) error {
	name, addresses, err := editArguments(ctx, cmd)
	if err != nil {
		return err
	}
	return listsAt(cmd).Add(ctx, name, addresses)
}

func runListRemove(ctx context.Context, cmd *cli.Command) error {
	name, addresses, err := editArguments(ctx, cmd)
	if err != nil {
		return err
	}
	if len(addresses) == 0 {
		return errors.New("give an address to remove, or a list of them with --file; `ethpush list delete` deletes the whole list")
	}
	return listsAt(cmd).Remove(ctx, name, addresses)
}

func editArguments(ctx context.Context, cmd *cli.Command) (name string, addresses []common.Address, err error) {
	if name, err = listName(cmd); err != nil {
		return "", nil, err
	}
	if cmd.IsSet("file") && cmd.String("file") == "" {
		return "", nil, errors.New("--file is empty; want a path, or - for standard input")
	}
	addresses, err = givenAddresses(cmd, cmd.Args().Tail(), func(file *os.File) ([]common.Address, []string, error) {
		return listsAt(cmd).Read(ctx, file)
	})
	return name, addresses, err
}

func withOnlyName(do func(lists.Command, context.Context, string) error) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		name, err := listName(cmd)
		if err != nil {
			return err
		}
		if cmd.NArg() > 1 {
			return fmt.Errorf("%s takes one name and no address; see %[1]s --help", cmd.FullName())
		}
		return do(listsAt(cmd), ctx, name)
	}
}

func listName(cmd *cli.Command) (string, error) {
	if !cmd.Args().Present() {
		return "", fmt.Errorf("give the list's name; see %s --help", cmd.FullName())
	}
	return lists.ParseName(cmd.Args().First())
}

func listsAt(cmd *cli.Command) lists.Command {
	at := lists.Command{URL: cmd.String("url"), Out: cmd.Root().Writer}
	if file, ok := cmd.Root().ErrWriter.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		at.Terminal = file
	}
	return at
}
