// Package nodes gives tests their upstreams other than geth: anvil, Hardhat,
// recorded replies, and a proxy that injects faults. All listen on loopback and
// end with the test.
package nodes

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/rpc"

	"github.com/ethpush/ethpush/internal/testkit"
)

// startTime allows for Node.js on a loaded machine.
const startTime = 2 * time.Minute

// Process is a development node in a process of its own, on chain 31337 unless told otherwise.
type Process struct {
	addr   string
	client *rpc.Client
	stop   func()
}

// Anvil starts anvil. A --port among args replaces the free one that it would take.
func Anvil(t testing.TB, args ...string) *Process {
	t.Helper()
	if !strings.Contains(strings.Join(args, " "), "--port") {
		args = append(args, "--port", "0")
	}
	binary := testkit.NPMPath(t, "@foundry-rs/anvil-*/bin/anvil")
	return start(t, t.TempDir(), append([]string{binary, "--host", "127.0.0.1"}, args...))
}

// Hardhat starts Hardhat 2. settings are members of its network's
// configuration, such as `hardfork: "cancun"`. As on other nodes, sending a
// transaction that fails is no error.
func Hardhat(t testing.TB, settings ...string) *Process {
	t.Helper()
	script, dir := testkit.NPMPath(t, "hardhat/internal/cli/cli.js"), t.TempDir()
	settings = append([]string{"throwOnTransactionFailures: false", "loggingEnabled: false"}, settings...)
	config := "module.exports = {networks: {hardhat: {" + strings.Join(settings, ", ") + "}}};\n"
	testkit.WriteFile(t, filepath.Join(dir, "hardhat.config.cjs"), config)
	return start(t, dir, []string{"node", script, "node", "--hostname", "127.0.0.1", "--port", "0"})
}

// Hardhat3 starts Hardhat 3, with args for its node task. It needs a newer Node than the rest of the tests.
func Hardhat3(t testing.TB, args ...string) *Process {
	t.Helper()
	if exec.Command("node", "-e", "process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)").Run() != nil {
		t.Skip("Hardhat 3 needs Node 22 or later, also for `npm ci`")
	}
	testkit.NPMPath(t, "hardhat3/node_modules/@nomicfoundation/edr-*") // which an older Node's npm leaves out
	installed, dir := testkit.NPMPath(t, "hardhat3"), t.TempDir()
	// It runs only in a project that has it under its own name.
	local := filepath.Join(dir, "node_modules", "hardhat")
	testkit.OK(t, os.Mkdir(filepath.Dir(local), 0o700))
	testkit.OK(t, os.Symlink(installed, local))
	testkit.WriteFile(t, filepath.Join(dir, "package.json"), `{"type": "module"}`)
	testkit.WriteFile(t, filepath.Join(dir, "hardhat.config.js"), "export default {};\n")
	return start(t, dir, append([]string{"node", filepath.Join(local, "dist/src/cli.js"), "node", "--hostname", "127.0.0.1", "--port", "0"}, args...))
}

// tether becomes the command, and leaves behind a watcher that kills it when
// standard input closes. That happens however the test's process ends.
const tether = `exec 3<&0; (read -r _ <&3; kill -9 $$) >/dev/null 2>&1 & exec "$@" </dev/null 2>&1`

var listening = regexp.MustCompile(`(?:Listening on |server at http://)(127\.0\.0\.1:\d+)`)

func start(t testing.TB, dir string, command []string) *Process {
	t.Helper()
	cmd := exec.Command("sh", append([]string{"-c", tether, "sh"}, command...)...)
	cmd.Dir = dir
	// CI turns off Hardhat's telemetry and its questions.
	cmd.Env = append(os.Environ(), "CI=true", "NO_COLOR=1", "HOME="+dir, "HARDHAT_EXPERIMENTAL_ALLOW_NON_LOCAL_INSTALLATION=true")
	stdin, err := cmd.StdinPipe()
	testkit.OK(t, err)
	stdout, err := cmd.StdoutPipe()
	testkit.OK(t, err)
	testkit.OK(t, cmd.Start())
	p := &Process{}
	var draining sync.WaitGroup
	p.stop = sync.OnceFunc(func() {
		_ = stdin.Close()
		draining.Wait()
		_ = cmd.Wait() // it was killed
	})
	t.Cleanup(p.stop)

	defer time.AfterFunc(startTime, func() { _ = stdin.Close() }).Stop()
	var output strings.Builder
	for lines := bufio.NewScanner(stdout); p.addr == "" && lines.Scan(); {
		output.WriteString(lines.Text() + "\n")
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			p.addr = match[1]
		}
	}
	if p.addr == "" {
		t.Fatalf("%v did not start:\n%s", command, &output)
	}
	draining.Go(func() { _, _ = io.Copy(io.Discard, stdout) })
	if p.client, err = rpc.Dial(p.HTTPURL()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.client.Close)
	return p
}

// HTTPURL returns the node's HTTP endpoint.
func (p *Process) HTTPURL() string { return "http://" + p.addr }

// WSURL returns the node's WebSocket endpoint.
func (p *Process) WSURL() string { return "ws://" + p.addr }

// Port returns the port of both endpoints.
func (p *Process) Port() string { return p.addr[strings.LastIndex(p.addr, ":")+1:] }

// RPC returns go-ethereum's client for the node. It is closed with the test.
func (p *Process) RPC() *rpc.Client { return p.client }

// Call decodes the result of a call into result, which may be nil, or fails the test.
func (p *Process) Call(t testing.TB, result any, method string, params ...any) {
	t.Helper()
	if err := p.client.CallContext(t.Context(), result, method, params...); err != nil {
		t.Fatalf("%s: %v", method, err)
	}
}

// Kill ends the node at once, and waits for it.
func (p *Process) Kill() { p.stop() }
