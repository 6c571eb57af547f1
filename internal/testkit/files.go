package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/internal/testkit/shareddata"
)

// RepoPath returns the absolute path of a file or folder of the repository.
func RepoPath(elem ...string) string { return filepath.Join(shareddata.Repo(), filepath.Join(elem...)) }

// WriteFile writes a file, and returns its path.
func WriteFile(t testing.TB, path, text string) string {
	t.Helper()
	OK(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// TryRun runs a program in a folder, and returns all that it printed. An error includes that too.
func TryRun(dir, program string, args ...string) (string, error) {
	command := exec.Command(program, args...)
	command.Dir = dir
	out, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, out)
	}
	return string(out), err
}

// Run is TryRun for a program that must succeed.
func Run(t testing.TB, dir, program string, args ...string) string {
	t.Helper()
	out, err := TryRun(dir, program, args...)
	OK(t, err)
	return out
}
