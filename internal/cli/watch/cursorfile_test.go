package watch

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/testkit"
)

// The files in testdata/v1 are as a watcher wrote them, and are never edited.
func TestCursorFilesOfVersion1(t *testing.T) {
	open := func(name string, change func(string) string) *cursorFile {
		text := change(string(testkit.Must(os.ReadFile("testdata/v1/" + name + ".json"))))
		path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "cursor"), text)
		f, err := openCursorFile(Config{CursorFile: path, Transfers: name == "transfers", FromBlock: new(uint64(5))})
		testkit.OK(t, err)
		testkit.OK(t, f.close())
		return f
	}
	for _, change := range []func(string) string{
		strings.Clone,
		func(text string) string { return "\ufeff" + strings.ReplaceAll(text, ",", ",\r\n") }, // as Notepad may save it
	} {
		both, transfers := open("default", change), open("transfers", change).start(transferStream)
		testkit.Equal(t, "cursors", []string{transfers.Cursor, both.start(receiptStream).Cursor, both.start(updateStream).Cursor},
			"AQUAAAAAAAAAHAXefUXiwRfXMUZzfUQymzCM0hxOhEEBzT7_-enQkQ9J_wAAAAAAAeIonJQ",
			"AQEAAAAAAAAAHryb--hqNah2nLVVhW96zJUwXZDkQ5wC_2YMt4ykp6kK_wAAAAAAAWUOp28",
			"AQIAAAAAAAAAHryb--hqNah2nLVVhW96zJUwXZDkQ5wC_2YMt4ykp6kK_wAAAAAAASPckgs")
		testkit.Equal(t, "block", []uint64{*open("from-block", change).start(updateStream).FromBlock}, 999)
		if got := open("since", change).start(receiptStream); got.FromBlock != nil || got.FromTime.Format(time.RFC3339) != "2026-12-31T13:20:11Z" {
			t.Errorf("got %+v", got)
		}
	}
}

func TestABadCursorFileIsRefusedAndLeftAlone(t *testing.T) {
	cases := map[string]string{
		``:                              "it is empty",
		`null`:                          "no version",
		`AQUA`:                          "not a cursor file",
		`{"cursors":{"transfers":"a"}}`: "no version",
		`{"version":2,"cursors":["a"]}`: "version 2, and this ethpush reads up to 1",
		`{"version":1}`:                 "in place of",
		`{"version":1,"cursors":{"transfer":"a"}}`:                        "in place of",
		`{"version":1,"cursors":{"transfers":""}}`:                        "blank",
		`{"version":1,"cursors":{"transfers":null}}`:                      "blank",
		`{"version":1,"cursors":{"receipts":"a","account updates":null}}`: "made without --transfers",
	}
	whole := strings.TrimSpace(string(testkit.Must(os.ReadFile("testdata/v1/transfers.json"))))
	for i := 1; i < len(whole); i++ {
		cases[whole[:i]] = "damaged"
	}
	path := filepath.Join(t.TempDir(), "cursor")
	for text, want := range cases {
		testkit.WriteFile(t, path, text)
		if _, err := openCursorFile(Config{CursorFile: path, Transfers: true}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
		testkit.Equal(t, "the file", []string{string(testkit.Must(os.ReadFile(path)))}, text)
	}
}
