package testkit

import (
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

var (
	plainBinary = sync.OnceValues(func() (string, error) { return build("test") })
	raceBinary  = sync.OnceValues(func() (string, error) { return build("test-race", "-race") })
)

// build builds ethpush in a folder under bin. Go leaves it alone when it is up to date.
func build(folder string, flags ...string) (string, error) {
	// Reading the folder makes `go test` notice changes there, though no test imports it.
	if _, err := os.ReadDir(RepoPath("cmd", "ethpush")); err != nil {
		return "", err
	}
	path := RepoPath("bin", folder, "ethpush")
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	// Packages are tested in parallel, and with the lock only the first of them links.
	lock, err := os.Open(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	// Leaving out the debugger's tables makes linking quicker. Stack traces and race reports don't need them.
	args := append([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", path}, flags...)
	_, err = TryRun(RepoPath(), "go", append(args, "./cmd/ethpush")...)
	return path, err
}

// Binary returns the path of the real ethpush, which it builds once.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := plainBinary()
	OK(t, err)
	return path
}

// RaceBinary is Binary, but has the race detector if the tests do.
func RaceBinary(t testing.TB) string {
	t.Helper()
	if !raceDetector {
		return Binary(t)
	}
	path, err := raceBinary()
	OK(t, err)
	return path
}
