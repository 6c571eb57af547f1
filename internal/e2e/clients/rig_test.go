// Package clients tests what people use ethpush with, against the real binary:
// both clients, the page, the watcher, the examples and three plain libraries.
package clients

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
)

var me = testkit.Addr(1)

// scratch is a folder outside the checkout, for what several tests share.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "ethpush-clients"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	testkit.Main(m)
}

func needNode(t *testing.T) {
	t.Helper()
	testkit.NPMPath(t, "viem")
	// Looking at the scripts makes `go test` notice when they change.
	for _, dir := range []string{"testdata", pageScripts, testkit.RepoPath("examples"), testkit.RepoPath("sdk/js/src"), testkit.RepoPath("sdk/js/src/core"), testkit.RepoPath("web/assets")} {
		_, _ = os.ReadDir(dir)
	}
}

func needChromium(t *testing.T) string {
	t.Helper()
	needNode(t)
	if path := os.Getenv("CHROMIUM"); path != "" {
		return path
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	testkit.SkipMissing(t, "no Chromium found: put `chromium` on PATH, or set CHROMIUM to a browser's path")
	return ""
}

// serve starts a chain with one block, and a server that has caught up with it.
func serve(t *testing.T, flags ...string) (*testkit.Chain, *testkit.Process) {
	chain := testkit.NewChain(t, devnet.Config{})
	chain.Add()
	server := testkit.Serve(t, chain.WSURL(), flags...)
	testkit.AwaitHead(t, server.Addr, chain.Head())
	return chain, server
}

// program is a running command, which ends with the test.
type program struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr testkit.Log
	wait           func() error
}

func start(t *testing.T, dir, name string, args ...string) *program {
	t.Helper()
	p := &program{Cmd: exec.Command(name, args...), t: t}
	p.Dir, p.Stdout, p.Stderr, p.wait = dir, &p.stdout, &p.stderr, sync.OnceValue(p.Wait)
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = p.Process.Signal(syscall.SIGTERM)
		_ = p.wait()
		if t.Failed() {
			t.Logf("%s printed:\n%.3000s\n%s", p, p.stdout.Tail(), p.stderr.Tail())
		}
	})
	return p
}

// await waits until the program has printed text.
func (p *program) await(text string) {
	p.t.Helper()
	testkit.AwaitText(p.t, func() string { return p.stdout.String() + p.stderr.String() }, text)
}

// lines returns the whole lines that the program has printed.
func (p *program) lines() []string {
	lines := strings.Split(p.stdout.String(), "\n")
	return lines[:len(lines)-1]
}

// finish waits for the program to succeed.
func (p *program) finish() {
	p.t.Helper()
	ctx := testkit.Context(p.t)
	done := make(chan error, 1)
	go func() { done <- p.wait() }()
	select {
	case err := <-done:
		if err != nil {
			p.t.Fatal(err)
		}
	case <-ctx.Done():
		p.t.Fatal("the program is still running")
	}
}
