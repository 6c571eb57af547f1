// Package shareddata finds the public chain data that some tests read in place.
// It is not part of the repository, so those tests skip where it is absent.
package shareddata

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Repo returns the folder of the module that holds the working directory.
func Repo() string {
	dir, _ := os.Getwd() // without one, nothing is found below
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

// Dir returns where the data is looked for.
func Dir() string { return filepath.Join(Repo(), "..", "shared", "data") }

// Path returns the path of a file or folder of the data, or skips the test.
func Path(t testing.TB, elem ...string) string {
	t.Helper()
	if _, err := os.Stat(Dir()); err != nil {
		t.Skipf("needs the public chain data in ../shared/data: %v", err)
	}
	return filepath.Join(Dir(), filepath.Join(elem...))
}

// Read returns a file of the data, unpacked if it is gzipped, or skips the test.
func Read(t testing.TB, elem ...string) []byte {
	t.Helper()
	data, err := ReadFile(Path(t, elem...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// ReadFile returns the file at path, unpacked if it is gzipped.
func ReadFile(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil || !strings.HasSuffix(path, ".gz") {
		return data, err
	}
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}
