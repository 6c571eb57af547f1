package testkit

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// Root returns the repository's folder.
var Root = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(out))), err
})

// build gives each test package a binary of its own, because packages are
// tested in parallel. Go leaves it alone when it is up to date.
var build = sync.OnceValues(func() (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	// Reading the folder makes `go test` notice changes there, though no test imports it.
	if _, err := os.ReadDir(filepath.Join(root, "cmd", "ethpush")); err != nil {
		return "", err
	}
	path := filepath.Join(root, "bin", filepath.Base(os.Args[0]), "ethpush")
	command := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./cmd/ethpush")
	command.Dir = root
	if out, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building ethpush: %w\n%s", err, out)
	}
	return path, nil
})

// Binary returns the path of the real ethpush, which it builds once.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	ok(t, err)
	return path
}

// FreeAddr returns a loopback host:port that nothing listens on. It is below
// the ephemeral range, so no outgoing connection takes it while a server restarts.
func FreeAddr(t testing.TB) string {
	t.Helper()
	var addr string
	Await(t, func() error {
		addr = fmt.Sprintf("127.0.0.1:%d", 12000+rand.IntN(20000))
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			return err
		}
		return listener.Close()
	})
	return addr
}

// Process is the real binary, which can be stopped and started again on the
// same address. It is killed when the test ends, and its output is logged if the test failed.
type Process struct {
	Addr string
	// Args, Env and Dir may be changed between runs. Start adds --listen.
	Args, Env []string
	Dir       string

	t       testing.TB
	command *exec.Cmd
	exited  chan struct{}
	output  Log
}

// NewProcess prepares `ethpush args…` without starting it.
func NewProcess(t testing.TB, args ...string) *Process {
	t.Helper()
	p := &Process{Addr: FreeAddr(t), Args: args, Dir: t.TempDir(), t: t}
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("ethpush %s:\n%s", strings.Join(p.Args, " "), p.output.Tail())
		}
	})
	return p
}

// Serve starts `ethpush serve` on a new data folder, and waits until it listens.
func Serve(t testing.TB, upstream string, args ...string) *Process {
	t.Helper()
	p := NewProcess(t, append([]string{"serve", "--upstream", upstream, "--data-dir", t.TempDir()}, args...)...)
	p.Start()
	p.AwaitListening()
	return p
}

// Start starts the process, without waiting for it to listen.
func (p *Process) Start() {
	p.t.Helper()
	command, exited := exec.Command(Binary(p.t), append(p.Args[:len(p.Args):len(p.Args)], "--listen", p.Addr)...), make(chan struct{})
	command.Dir, command.Env = p.Dir, append(os.Environ(), p.Env...)
	command.Stdout, command.Stderr = &p.output, &p.output
	ok(p.t, command.Start())
	p.command, p.exited = command, exited
	go func() {
		defer close(exited)
		command.Wait() //nolint:errcheck // Wait reads the exit code from ProcessState
	}()
}

// Running says whether the process has been started and has not exited.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.command != nil
	}
}

// AwaitListening waits until /healthz answers.
func (p *Process) AwaitListening() {
	p.t.Helper()
	ctx := Context(p.t)
	Await(p.t, func() error {
		if !p.Running() {
			p.t.Fatalf("ethpush has exited: %s", p.command.ProcessState)
		}
		_, _, err := HTTP(p.Addr).Do(ctx, http.MethodGet, "/healthz", nil)
		return err
	})
}

// Pid returns the running process's ID.
func (p *Process) Pid() int { return p.command.Process.Pid }

// Signal sends the process a signal.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	ok(p.t, p.command.Process.Signal(signal))
}

// Wait waits for the process to exit, and returns its exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("ethpush is still running after %s", Patience)
	}
	return p.command.ProcessState.ExitCode()
}

// Kill is kill -9. It does nothing if the process isn't running.
func (p *Process) Kill() {
	if p.Running() {
		p.command.Process.Kill() //nolint:errcheck // it fails only if the process has just exited
		<-p.exited
	}
}

// Output returns all that the process has printed, over all its runs.
func (p *Process) Output() string { return p.output.String() }

// Log collects a server's output. It is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Tail returns the last lines, for a failed test to show.
func (l *Log) Tail() string {
	lines := strings.SplitAfter(l.String(), "\n")
	return strings.Join(lines[max(0, len(lines)-40):], "")
}
