package main

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/ethpush/ethpush/internal/testkit"
)

func TestTheReleaseArchiveRunsAwayFromTheCheckout(t *testing.T) {
	testkit.SkipIfShort(t)
	dist, elsewhere := t.TempDir(), t.TempDir()
	testkit.Run(t, testkit.RepoPath(), "make", "dist", "VERSION=v0.0.0-test", "DIST="+dist, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	name := fmt.Sprintf("ethpush-v0.0.0-test-%s-%s", runtime.GOOS, runtime.GOARCH)
	archive, err := os.ReadFile(filepath.Join(dist, name+".tar.gz"))
	testkit.OK(t, err)
	testkit.Contains(t, testkit.Run(t, testkit.RepoPath(), "cat", filepath.Join(dist, "SHA256SUMS")), fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name))
	testkit.Contains(t, testkit.Run(t, testkit.RepoPath(), "tar", "-xvzf", filepath.Join(dist, name+".tar.gz"), "-C", elsewhere), "LICENSE", "NOTICE", "COPYING.LESSER", "docs/api.md")

	binary, addr := filepath.Join(elsewhere, name, "ethpush"), testkit.FreeAddr(t)
	testkit.Contains(t, testkit.Run(t, elsewhere, binary, "--version"), "v0.0.0-test")
	dev := exec.CommandContext(t.Context(), binary, "dev")
	dev.Dir, dev.Env = elsewhere, []string{"ETHPUSH_LISTEN=" + addr} // with no PATH, it can call on no other program
	testkit.OK(t, dev.Start())
	testkit.AwaitReady(t, addr)
	_, page, err := testkit.HTTP(addr).Do(testkit.Context(t), http.MethodGet, "/", nil)
	testkit.OK(t, err)
	testkit.Contains(t, string(page), "<title>ethpush")

	feed := testkit.WebSocket.Open(t, addr, testkit.Query{Stream: testkit.Receipts})
	var tx string
	testkit.OK(t, testkit.Call(testkit.Context(t), testkit.HTTP(addr), &tx, "eth_sendTransaction", map[string]any{"from": testkit.Addr(0), "to": testkit.Addr(1)}))
	if got := feed.Take(t, 1)[0].Fields()["transactionHash"]; got != tx {
		t.Errorf("got the receipt of %v; want %s", got, tx)
	}
	feed.Close()
	testkit.OK(t, dev.Process.Signal(syscall.SIGTERM))
	testkit.OK(t, dev.Wait())
}
