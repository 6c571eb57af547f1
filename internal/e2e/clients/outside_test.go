package clients

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The program is built as the docs say: in a module of its own, against a clone.
func TestGoClientInAnotherModule(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(root+"/examples/go")); err != nil {
		t.Fatal(err)
	}
	run(t, dir, "cp", abs(root+"/go.sum"), ".") // so that the test needs no checksum database
	run(t, dir, "go", "mod", "init", "example.com/wallet")
	run(t, dir, "go", "mod", "edit", "-require=github.com/ethpush/ethpush@v0.0.0", "-replace=github.com/ethpush/ethpush="+abs(root))
	run(t, dir, "go", "build", "-mod=mod", "-o", "wallet")

	for dependency := range strings.Lines(run(t, dir, "go", "list", "-deps")) {
		for _, servers := range []string{"ethpush/internal", "pebble", "nats-io", "gobwas", "prometheus", "urfave", "core/vm"} {
			if strings.Contains(dependency, servers) {
				t.Errorf("the client imports %s", dependency)
			}
		}
	}

	server := dev(t)
	wallet := start(t, dir, filepath.Join(dir, "wallet"), "ws://"+server.Addr, me.Hex())
	wallet.await("watching")
	tx := payAndReorg(t, server.Addr, wallet, "10000000000000000000001 wei after %s, removed: false")
	wallet.await("10000000000000000000000 wei after " + tx + ", removed: true")
}

func TestPackedTypes(t *testing.T) {
	t.Parallel()
	run(t, app(t), abs(root+"/node_modules/.bin/tsc"), "--noEmit", "--strict", "--skipLibCheck", "--target", "es2022", "--module", "nodenext", "types.ts")
}

func TestPackageInABrowser(t *testing.T) {
	t.Parallel()
	start(t, "testdata", "node", "bundle.js", needChromium(t), dev(t).Addr, app(t)).finish()
}
