// Package doctor tells an operator what ethpush can do with a node, and what
// would let it do more. It says ok only of what it has done, through the code
// that the server uses, and changes nothing on the node.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/upstream"
)

// Config says which nodes to check.
type Config struct {
	Upstream upstream.Config
	// Genesis is the chain's rules, if the operator has given them.
	Genesis *params.ChainConfig
	Out     io.Writer
}

type verdict string

const (
	works   verdict = "ok"
	untried verdict = "untried" // the chain has nothing yet to try it on
	limited verdict = "limited" // ethpush runs, with less
	broken  verdict = "FAILS"   // ethpush can't serve from this node
)

// finding is a row of the table.
type finding struct {
	verdict   verdict
	seen, fix string
}

// Run prints a table for each node. It returns an error if ethpush could not
// serve from one of them; a missing feature is none.
func Run(ctx context.Context, cfg Config) error {
	if len(cfg.Upstream.URLs) == 0 {
		_, err := upstream.Dial(ctx, cfg.Upstream)
		return err
	}
	var (
		unusable int
		chainID  *uint64
	)
	for i, url := range cfg.Upstream.URLs {
		one := cfg.Upstream
		one.URLs = []string{url}
		client, err := upstream.Dial(ctx, one)
		if err != nil && len(cfg.Upstream.URLs) == 1 {
			return err
		}
		if i > 0 {
			fmt.Fprintln(cfg.Out)
		}
		if err != nil {
			fmt.Fprintf(cfg.Out, "Upstream %d\n", i+1)
			printRow(cfg.Out, "Node", finding{verdict: broken, seen: err.Error()})
			unusable++
			continue
		}
		if chainID == nil {
			chainID = new(client.ChainID())
		}
		fmt.Fprintln(cfg.Out, client.Active())
		if !checkNode(ctx, cfg.Out, &checker{Client: client, genesis: cfg.Genesis, wantChain: *chainID}) {
			unusable++
		}
		client.Close()
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case unusable == 0:
		return nil
	case len(cfg.Upstream.URLs) == 1:
		return errors.New("ethpush cannot serve from this upstream: see the rows marked " + string(broken))
	}
	return fmt.Errorf("ethpush cannot serve from %d of the %d upstreams: see the rows marked %s", unusable, len(cfg.Upstream.URLs), broken)
}

// checkNode prints each row as soon as it is known, since a trace can take a while.
func checkNode(ctx context.Context, out io.Writer, c *checker) (usable bool) {
	usable = true
	for _, check := range []struct {
		name string
		run  func(context.Context) *finding // nil if an earlier row has made it moot
	}{
		{"Node", c.identity},
		{"Head", c.latest},
		{"Receipts", c.receipts},
		{"Announcements", c.announcements},
		{"Batches", c.batches},
		{"Finality", c.finality},
		{"Pending txs", c.pending},
		{"Account updates", c.accountUpdates},
		{"Tracer", c.tracer},
		{"Preimages", c.preimages},
		{"Ether transfers", c.etherTransfers},
		{"Older blocks", c.olderBlocks},
		{"Older state", c.olderState},
		{"Limits", c.limits},
	} {
		f := check.run(ctx)
		if ctx.Err() != nil {
			return false
		}
		if f != nil {
			printRow(out, check.name, *f)
			usable = usable && f.verdict != broken
		}
	}
	return usable
}

const (
	rowFormat = "  %-16s %-8s %s\n"
	textWidth = 72 // which keeps a row within 100 columns
)

func printRow(out io.Writer, name string, f finding) {
	lines := wrap(f.seen)
	if f.fix != "" {
		lines = append(lines, wrap("fix: "+f.fix)...)
	}
	for _, line := range lines {
		fmt.Fprintf(out, rowFormat, name, f.verdict, line)
		name, f.verdict = "", ""
	}
}

// wrap breaks text into lines. Some of it is the node's, which must not steer the terminal.
func wrap(text string) []string {
	lines := []string{""}
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		switch last := &lines[len(lines)-1]; {
		case *last == "":
			*last = word
		case len(*last)+1+len(word) <= textWidth:
			*last += " " + word
		default:
			lines = append(lines, word)
		}
	}
	return lines
}
