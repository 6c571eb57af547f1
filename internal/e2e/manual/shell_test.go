package manual

import (
	"context"
	"fmt"
	"maps"
	"math/big"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/dev/demo"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/retry"
	"github.com/ethpush/ethpush/internal/testkit"
)

// The ports that the pages name, or that their commands use by default.
const (
	devPort, nodePort, servePort        = "8545", "8546", "8645"
	receiverPort, servicePort, natsPort = "8600", "9000", "4222"
)

// wallet is the address that the pages watch.
var wallet, payer = demo.Wallet, testkit.Addr(0)

// shell is a reader's machine: a folder, variables, and a loopback address of the test's own for each port of the manual.
type shell struct {
	t     *testing.T
	dir   string
	env   []string
	addrs map[string]string

	chain       *testkit.Chain
	dev, server *job
	payments    int
	outputs     []any // what the page's samples are compared with
}

func newShell(t *testing.T) *shell {
	s := &shell{t: t, dir: testkit.Must(os.MkdirTemp("", "")), addrs: map[string]string{}} // t.TempDir is too long a path for a socket
	t.Cleanup(func() { testkit.OK(t, os.RemoveAll(s.dir)) })
	testkit.OK(t, os.Symlink(testkit.RepoPath("examples"), filepath.Join(s.dir, "examples")))
	testkit.OK(t, os.Mkdir(filepath.Join(s.dir, "tmp"), 0o700))
	s.env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ETHPUSH_") }),
		"PATH="+filepath.Dir(testkit.Binary(t))+":"+os.Getenv("PATH"), "TMPDIR="+s.dir+"/tmp",
		"ETHPUSH_URL=ws://"+s.addr(devPort), "no_proxy=127.0.0.1", "GOPROXY=off", "npm_config_offline=true",
		"ADDRESS="+wallet.Hex(), "HOT_WALLET="+testkit.Addr(1).Hex())
	return s
}

// addr returns the host:port that stands for a port of the manual.
func (s *shell) addr(port string) string {
	if port == nodePort {
		return s.node().NodeAddr()
	}
	if s.addrs[port] == "" {
		s.addrs[port] = testkit.FreeAddr(s.t)
	}
	return s.addrs[port]
}

// node returns the reader's own node, which it starts if need be.
func (s *shell) node() *testkit.Chain {
	if s.chain == nil {
		s.chain = testkit.NewChain(s.t, devnet.Config{})
		s.chain.Add(testkit.Pay(0, wallet, 1))
		s.addrs[nodePort] = s.chain.NodeAddr()
	}
	return s.chain
}

var (
	manualPort = regexp.MustCompile(`([\w.]+:)?\b(` + strings.Join([]string{devPort, nodePort, servePort, receiverPort, servicePort, natsPort}, "|") + `)\b`)
	anyHost    = regexp.MustCompile(`://([^/\s"';]+)|[\s="']((?:[a-z][\w.-]*|[\d.]*|\[\S*\]):\d{2,5}\b|\S+\.ipc)`)
)

// localize puts the test's own addresses and folders in place of the manual's. It ends the test if any other host is left.
func (s *shell) localize(text string) string {
	s.t.Helper()
	text = strings.NewReplacer(
		"https://rpc.example.com/KEY", "http://node:"+nodePort, "https://example.com/", "http://localhost:"+receiverPort+"/",
		"/var/lib/", s.dir+"/", "/backups/", s.dir+"/",
	).Replace(text)
	text = manualPort.ReplaceAllStringFunc(text, func(named string) string {
		if _, port, hasHost := strings.Cut(named, ":"); hasHost {
			return s.addr(port)
		}
		_, port, _ := net.SplitHostPort(s.addr(named))
		return port
	})
	for _, found := range anyHost.FindAllStringSubmatch(text, -1) {
		if host := found[1] + found[2]; !slices.Contains(slices.Collect(maps.Values(s.addrs)), host) {
			s.t.Fatalf("%s is not the test's own, so this is not run:\n%s", host, text)
		}
	}
	return text
}

// job is a command line that has been started. It ends with the test, if not before.
type job struct {
	*exec.Cmd
	output testkit.Log
	exited chan struct{}
}

// start starts a line that has been localized.
func (s *shell) start(line string) *job {
	s.t.Helper()
	j := &job{Cmd: exec.Command("sh", "-euc", line), exited: make(chan struct{})}
	j.Dir, j.Env, j.Stdout, j.Stderr, j.SysProcAttr = s.dir, s.env, &j.output, &j.output, &syscall.SysProcAttr{Setpgid: true}
	testkit.OK(s.t, j.Start())
	go func() {
		defer close(j.exited)
		_ = j.Wait() // ProcessState has the outcome
	}()
	s.t.Cleanup(func() {
		if j.stop(); s.t.Failed() {
			s.t.Logf("$ %s\n%.3000s", line, j.output.Tail())
		}
	})
	return j
}

func (j *job) running() bool {
	select {
	case <-j.exited:
		return false
	default:
		return true
	}
}

// stop kills the job with its children. A nil job has nothing to stop.
func (j *job) stop() {
	if j != nil && j.running() {
		_ = syscall.Kill(-j.Process.Pid, syscall.SIGKILL) // it fails only if they have just exited
		<-j.exited
	}
}

// run runs a line that must succeed, and returns what it printed.
func (s *shell) run(line string) string {
	s.t.Helper()
	j := s.start(line)
	select {
	case <-j.exited:
	case <-time.After(5 * testkit.Timeout): // it may have to compile go-ethereum
		s.t.Fatalf("%s is still running", line)
	}
	if !j.ProcessState.Success() {
		s.t.Fatalf("%s: %s", line, j.ProcessState)
	}
	return j.output.String()
}

// listen starts a server, and waits until it is at a port of the manual.
func (s *shell) listen(port, line string) *job {
	s.t.Helper()
	j := s.start(line)
	testkit.Await(s.t, func() error {
		if !j.running() {
			s.t.Fatalf("%s: %s", line, j.ProcessState)
		}
		_, _, err := testkit.HTTP(s.addr(port)).Do(testkit.Context(s.t), "GET", "/", nil)
		return err
	})
	return j
}

// startEthpush is listen for `ethpush dev` and `ethpush serve`, whose default port it moves too.
func (s *shell) startEthpush(port, line string) *job {
	s.t.Helper()
	j := s.listen(port, "ETHPUSH_LISTEN="+s.addr(port)+" "+line)
	testkit.AwaitReady(s.t, s.addr(port))
	return j
}

// devAddr returns the address of `ethpush dev`. It starts one, with every block final, for a page that takes it to be running.
func (s *shell) devAddr() string {
	s.t.Helper()
	if s.dev == nil {
		s.dev = s.startEthpush(devPort, "ethpush dev --finality-depth 0")
	}
	return s.addr(devPort)
}

// payment is ether that the wallet got on the development chain. No two have the same amount.
type payment struct {
	hash  common.Hash
	ether string
	wei   *big.Int
}

func (p payment) isIn(text string) bool {
	return slices.ContainsFunc([]string{p.hash.Hex(), p.ether + " ETH", p.wei.String(), hexutil.EncodeBig(p.wei)},
		func(form string) bool { return strings.Contains(text, form) })
}

func (s *shell) pay() payment {
	s.t.Helper()
	s.payments++
	p := payment{ether: fmt.Sprint(s.payments, ".125"), wei: new(big.Int).Mul(big.NewInt(int64(s.payments)*1000+125), big.NewInt(1e15))}
	p.hash = s.send(map[string]any{"from": payer, "to": wallet, "value": (*hexutil.Big)(p.wei)})
	return p
}

// send sends a transaction on the development chain, and waits until the server can give its transfers.
func (s *shell) send(tx map[string]any) common.Hash {
	s.t.Helper()
	feed := testkit.Reading.Open(s.t, s.devAddr(), testkit.Query{Stream: testkit.Transfers})
	hash := testkit.Result[common.Hash](s.t, s.devAddr(), "eth_sendTransaction", tx)
	for !strings.Contains(feed.Take(s.t, 1)[0].Text(), hash.Hex()) {
	}
	return hash
}

// follows pays the wallet until a job prints one of those payments, since not every job says when it has begun to listen.
func (s *shell) follows(j *job) *job {
	s.t.Helper()
	var paid []payment
	ctx, cancel := context.WithTimeout(s.t.Context(), testkit.Timeout)
	defer cancel()
	testkit.OK(s.t, retry.NewBackoff(100*time.Millisecond, time.Second).Until(ctx, func() error {
		if slices.ContainsFunc(paid, func(p payment) bool { return p.isIn(j.output.String()) }) {
			return nil
		}
		if !j.running() {
			s.t.Fatalf("%s: %s", j, j.ProcessState)
		}
		paid = append(paid, s.pay())
		return fmt.Errorf("%s printed none of %d payments", j, len(paid))
	}))
	return j
}

// recalls starts a line after a payment, which it must print.
func (s *shell) recalls(line string) *job {
	s.t.Helper()
	earlier := s.pay()
	j := s.start(line)
	testkit.Eventually(s.t, "it prints an earlier payment", func() bool {
		exited := !j.running()
		printed := earlier.isIn(j.output.String())
		if exited && !printed {
			s.t.Fatalf("%s: %s", line, j.ProcessState)
		}
		return printed
	})
	return j
}

func TestDefaultPortsAreTheOnesThatTheShellMoves(t *testing.T) {
	t.Parallel()
	for command, port := range map[string]string{"dev": devPort, "serve": servePort, "watch": devPort, "list": devPort, "webhook": devPort, "webhook listen": receiverPort} {
		testkit.Contains(t, help(t, strings.Fields(command)...), "127.0.0.1:"+port+`")`)
	}
}
