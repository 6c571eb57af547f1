package testkit

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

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
// same address. It is killed when the test ends, and its output is logged if the
// test failed. A data race that it reported in any of its runs fails the test.
type Process struct {
	Addr string
	// These may be changed between runs. Start adds --listen to Args.
	Binary, Dir string
	Args, Env   []string

	t       testing.TB
	command *exec.Cmd
	exited  chan struct{}
	output  Log
}

// NewProcess prepares `ethpush args…` without starting it.
func NewProcess(t testing.TB, args ...string) *Process {
	t.Helper()
	p := &Process{Addr: FreeAddr(t), Binary: Binary(t), Args: args, Dir: t.TempDir(), t: t}
	t.Cleanup(func() {
		p.Kill()
		// The detector prints each race as it finds it, so kill -9 hides none, as it would the exit code.
		if _, report, found := strings.Cut(p.Output(), "WARNING: DATA RACE"); found {
			report, _, _ = strings.Cut(report, "==================")
			t.Errorf("ethpush reported a data race:%s", report)
		}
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

// Dev starts `ethpush dev`, and waits until it is ready.
func Dev(t testing.TB, args ...string) *Process {
	t.Helper()
	p := NewProcess(t, append([]string{"dev"}, args...)...)
	p.Env = []string{"TMPDIR=" + p.Dir} // a killed run leaves its folder
	p.Start()
	p.AwaitListening()
	AwaitReady(t, p.Addr)
	return p
}

// Start starts the process, without waiting for it to listen.
func (p *Process) Start() {
	p.t.Helper()
	command, exited := exec.Command(p.Binary, append(p.Args[:len(p.Args):len(p.Args)], "--listen", p.Addr)...), make(chan struct{})
	command.Dir, command.Env = p.Dir, slices.Concat(os.Environ(), []string{"GORACE=log_path=stderr atexit_sleep_ms=0"}, p.Env)
	command.Stdout, command.Stderr = &p.output, &p.output
	OK(p.t, command.Start())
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
	OK(p.t, p.command.Process.Signal(signal))
}

// Freeze is SIGSTOP, and returns only once the process has stopped.
func (p *Process) Freeze() error {
	if err := p.command.Process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	_, err := syscall.Wait4(p.Pid(), nil, syscall.WUNTRACED, nil)
	return err
}

// Wait waits for the process to exit, and returns its exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Timeout):
		p.t.Fatalf("ethpush is still running after %s", Timeout)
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
