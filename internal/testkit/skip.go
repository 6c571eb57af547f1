package testkit

import (
	"os"
	"path/filepath"
	"testing"
)

// SkipIfShort skips a slow test under `go test -short`.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("too slow for -short: `make test` runs it")
	}
}

// SkipMissing skips a test for want of a program, with a message that says how
// to get it. In CI, which installs them all, it fails the test instead.
func SkipMissing(t testing.TB, message string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(message)
	}
	t.Skip(message)
}

// NPMPath returns the first match of a pattern under node_modules. If there is none, it calls SkipMissing.
func NPMPath(t testing.TB, pattern string) string {
	t.Helper()
	found := Must(filepath.Glob(RepoPath("node_modules", pattern)))
	if len(found) == 0 {
		SkipMissing(t, "node_modules/"+pattern+" is missing: run `npm ci`")
	}
	return found[0]
}
