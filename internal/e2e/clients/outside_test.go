package clients

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/internal/testkit"
)

// The program is built as the docs say: in a module of its own, against a clone.
func TestGoClientInAnotherModule(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(testkit.RepoPath("examples/go"))); err != nil {
		t.Fatal(err)
	}
	testkit.Run(t, dir, "cp", testkit.RepoPath("go.sum"), ".") // so that the test needs no checksum database
	testkit.Run(t, dir, "go", "mod", "init", "example.com/wallet")
	testkit.Run(t, dir, "go", "mod", "edit", "-require=github.com/ethpush/ethpush@v0.0.0", "-replace=github.com/ethpush/ethpush="+testkit.RepoPath())
	testkit.Run(t, dir, "go", "build", "-mod=mod", "-o", "wallet")

	for dependency := range strings.Lines(testkit.Run(t, dir, "go", "list", "-deps")) {
		for _, servers := range []string{"ethpush/internal", "pebble", "nats-io", "gobwas", "prometheus", "urfave", "core/vm"} {
			if strings.Contains(dependency, servers) {
				t.Errorf("the client imports %s", dependency)
			}
		}
	}

	server := testkit.Dev(t)
	wallet := start(t, dir, filepath.Join(dir, "wallet"), "ws://"+server.Addr, me.Hex())
	wallet.await("watching")
	tx := payAndReorg(t, server.Addr, wallet, "10000000000000000000001 wei after %s, removed: false")
	wallet.await("10000000000000000000000 wei after " + tx + ", removed: true")
}

func TestPackedTypes(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	testkit.Run(t, app(t), testkit.RepoPath("node_modules/.bin/tsc"), "--noEmit", "--strict", "--skipLibCheck", "--target", "es2022", "--module", "nodenext", "types.ts", "webhooktypes.ts")
}

func TestPackageInABrowser(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	start(t, "testdata", "node", "bundle.js", needChromium(t), testkit.Dev(t).Addr, app(t)).finish()
}
