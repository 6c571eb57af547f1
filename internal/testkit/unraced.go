package testkit

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// unracedTests builds the tests of the package under test without the race detector.
var unracedTests = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	path := RepoPath("bin", "test", filepath.Base(dir)+".test")
	_, err = TryRun(dir, "go", "test", "-c", "-race=false", "-vet=off", "-ldflags=-w", "-o", path)
	return path, err
})

// RanWithoutRaceDetector is for a top-level test that works through much data,
// which the race detector makes ten times slower. Either its server is a Process,
// which the detector doesn't see, or smaller tests cover its concurrency. In a
// race build it runs the test in a plain one, takes over the outcome and returns
// true. The test must then return.
func RanWithoutRaceDetector(t *testing.T) bool {
	t.Helper()
	if !raceDetector {
		return false
	}
	path, err := unracedTests()
	OK(t, err)
	out := Run(t, ".", path, "-test.v", "-test.run", "^"+t.Name()+"$")
	if strings.Contains(out, "--- SKIP: "+t.Name()+" ") {
		t.Skip(out)
	}
	Contains(t, out, "--- PASS: "+t.Name()+" ")
	t.Log(out)
	return true
}
