// Package list edits and prints the address lists that a server keeps.
// It reaches the server only through package client, as any other program would.
package list

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
	"github.com/ethpush/ethpush/internal/cli/call"
	"github.com/ethpush/ethpush/internal/streams"
)

// Command says which server to ask, and where to print.
type Command struct {
	URL string
	// Out gets the results. Terminal gets the progress bars, unless it is nil.
	Out, Terminal io.Writer
}

// Add adds addresses to a list, which it makes if need be. They must have no repeats.
func (c Command) Add(ctx context.Context, name string, addresses []common.Address) error {
	total, err := c.edit(ctx, "Adding", client.New(c.URL).AddToList, name, addresses)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(c.Out, "%s: %d added, %d there already, %d in all\n", name, total.Changed, len(addresses)-total.Changed, total.Size)
	return err
}

// Remove removes addresses from a list. They must have no repeats.
func (c Command) Remove(ctx context.Context, name string, addresses []common.Address) error {
	total, err := c.edit(ctx, "Removing", client.New(c.URL).RemoveFromList, name, addresses)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(c.Out, "%s: %d removed, %d not there, %d left\n", name, total.Changed, len(addresses)-total.Changed, total.Size)
	return err
}

// Show prints a list's addresses, one a line.
func (c Command) Show(ctx context.Context, name string) error {
	out := bufio.NewWriterSize(c.Out, 64<<10)
	var last common.Address
	printed := 0
	err := call.Retry(ctx, c.URL, func() error {
		for address, err := range client.New(c.URL).GetList(ctx, name) {
			if err != nil {
				return err
			}
			if printed > 0 && address.Cmp(last) <= 0 {
				continue // an earlier attempt printed it
			}
			if _, err := out.WriteString(address.Hex() + "\n"); err != nil {
				break // Flush reports it
			}
			last = address
			printed++
		}
		return nil
	})
	if err != nil && printed > 0 {
		err = fmt.Errorf("%w; only the first %d addresses were printed", err, printed)
	}
	return cmp.Or(out.Flush(), err)
}

// Delete deletes a list.
func (c Command) Delete(ctx context.Context, name string) error {
	if err := call.Retry(ctx, c.URL, func() error { return client.New(c.URL).DeleteList(ctx, name) }); err != nil {
		return err
	}
	_, err := fmt.Fprintf(c.Out, "%s: deleted\n", name)
	return err
}

// Table prints the name and size of every list.
func (c Command) Table(ctx context.Context) error {
	var lists []api.ListInfo
	err := call.Retry(ctx, c.URL, func() (err error) {
		lists, err = client.New(c.URL).GetLists(ctx)
		return err
	})
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(c.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tSIZE")
	for _, list := range lists {
		if !streams.IsListName(list.Name) {
			list.Name = strconv.QuoteToASCII(list.Name) // a terminal would obey its control characters
		}
		fmt.Fprintf(table, "%s\t%d\n", list.Name, list.Size)
	}
	return table.Flush()
}
