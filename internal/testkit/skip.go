package testkit

import (
	"os"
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
