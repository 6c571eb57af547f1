package testkit

import (
	"os"
	"os/exec"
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

// Program returns the path of a program that is on PATH, or that .ci/run has put in bin. If there is none, it calls SkipMissing.
func Program(t testing.TB, name string) string {
	t.Helper()
	for _, place := range []string{name, RepoPath("bin", name)} {
		if path, err := exec.LookPath(place); err == nil {
			return path
		}
	}
	SkipMissing(t, "put `"+name+"` on PATH")
	return ""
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
