package contracts

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestBytecodeIsCompiledFromTheSource(t *testing.T) {
	script, err := filepath.Abs("compile.js")
	if err != nil {
		t.Fatal(err)
	}
	if testing.Short() { // the test kit imports this package
		t.Skip("too slow for -short: `make test` runs it")
	}
	if _, err := os.Stat("../../../node_modules/solc"); err != nil {
		t.Skip("needs solc: run npm install")
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(".")); err != nil {
		t.Fatal(err)
	}
	if err := os.RemoveAll(filepath.Join(dir, "compiled")); err != nil {
		t.Fatal(err)
	}
	compile := exec.CommandContext(t.Context(), "node", script)
	compile.Dir = dir
	if out, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	names, _ := fs.Glob(compiled, "compiled/*") // the pattern is valid
	for _, name := range names {
		committed, _ := compiled.ReadFile(name)
		if fresh, err := os.ReadFile(filepath.Join(dir, name)); err != nil || !bytes.Equal(fresh, committed) {
			t.Errorf("%s is stale (%v): run go generate ./internal/dev/contracts", name, err)
		}
	}
}
