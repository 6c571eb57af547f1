package webhook

import (
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/ethpush/ethpush/api"
)

// print writes a line for each field that the webhook has.
func (c Command) print(hook *api.Webhook) error {
	rows := [][]string{
		{"id", hook.ID}, {"url", hook.URL}, {"request", string(hook.Request)},
		{"state", string(hook.State)}, {"block", fmt.Sprint(uint64(hook.BlockNumber))}, {"cursor", hook.Cursor},
	}
	if hook.LastError != nil {
		rows = append(rows, []string{"error", *hook.LastError})
	}
	if hook.NextAttempt != nil {
		rows = append(rows, []string{"retry", hook.NextAttempt.Format(time.RFC3339)})
	}
	if hook.Secret != "" {
		rows = append(rows, []string{"secret", hook.Secret})
		defer fmt.Fprintln(c.Notes, "Give the secret to the receiver: it is not shown again.")
	}
	return printRows(c.Out, rows)
}

// printTable leaves out each URL's user and query, which may hold a token.
func printTable(out io.Writer, hooks []api.Webhook) error {
	rows := [][]string{{"ID", "STREAM", "STATE", "BLOCK", "URL", "ERROR"}}
	for _, hook := range hooks {
		var stream [1]string
		_ = json.Unmarshal(hook.Request, &stream) // or the cell is empty
		if u, err := url.Parse(hook.URL); err == nil {
			hook.URL = u.Scheme + "://" + u.Host + u.EscapedPath()
		}
		failure := "-"
		if hook.LastError != nil {
			failure = *hook.LastError
		}
		rows = append(rows, []string{hook.ID, stream[0], string(hook.State), fmt.Sprint(uint64(hook.BlockNumber)), hook.URL, failure})
	}
	return printRows(out, rows)
}

func printRows(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cell)
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

// printable escapes whatever a terminal might obey or hide. It does so as JSON does, so compact JSON keeps its meaning.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
