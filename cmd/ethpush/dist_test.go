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
	dist, elsewhere := t.TempDir(), t.TempDir()
	output := func(program string, args ...string) string {
		out, err := exec.Command(program, args...).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", program, err, out)
		}
		return string(out)
	}
	output("make", "-C", "../..", "dist", "VERSION=v0.0.0-test", "DIST="+dist, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	name := fmt.Sprintf("ethpush-v0.0.0-test-%s-%s", runtime.GOOS, runtime.GOARCH)
	archive, err := os.ReadFile(filepath.Join(dist, name+".tar.gz"))
	check(t, err)
	has(t, output("cat", filepath.Join(dist, "SHA256SUMS")), fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name))
	has(t, output("tar", "-xvzf", filepath.Join(dist, name+".tar.gz"), "-C", elsewhere), "LICENSE", "NOTICE", "COPYING.LESSER", "docs/api.md")

	binary, addr := filepath.Join(elsewhere, name, "ethpush"), testkit.FreeAddr(t)
	has(t, output(binary, "--version"), "v0.0.0-test")
	dev := exec.CommandContext(t.Context(), binary, "dev")
	dev.Dir, dev.Env = elsewhere, []string{"ETHPUSH_LISTEN=" + addr} // with no PATH, it can call on no other program
	check(t, dev.Start())
	testkit.AwaitReady(t, addr)
	_, page, err := testkit.HTTP(addr).Do(testkit.Context(t), http.MethodGet, "/", nil)
	check(t, err)
	has(t, string(page), "<title>ethpush")

	feed := testkit.WebSocket.Open(t, addr, testkit.Query{Stream: testkit.Receipts})
	var tx string
	check(t, testkit.Call(testkit.Context(t), testkit.HTTP(addr), &tx, "eth_sendTransaction", map[string]any{"from": testkit.Addr(0), "to": testkit.Addr(1)}))
	if got := feed.Take(t, 1)[0].Fields()["transactionHash"]; got != tx {
		t.Errorf("got the receipt of %v; want %s", got, tx)
	}
	feed.Close()
	check(t, dev.Process.Signal(syscall.SIGTERM))
	check(t, dev.Wait())
}
