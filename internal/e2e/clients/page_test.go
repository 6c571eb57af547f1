package clients

import (
	"bufio"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/mainnet"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/testkit/shareddata"
)

const pageScripts = "testdata/page"

// actions are what a script may ask its test to do, by printing their names.
type actions map[string]func()

// visit runs a script in Chromium. Each of the script's waits has a limit, so it always ends.
func visit(t *testing.T, script string, do actions, args ...string) {
	t.Helper()
	var stderr testkit.Log
	node := exec.CommandContext(t.Context(), "node", append([]string{script, needChromium(t)}, args...)...)
	node.Dir, node.Stderr = pageScripts, &stderr
	done, asked := testkit.Must(node.StdinPipe()), bufio.NewScanner(testkit.Must(node.StdoutPipe()))
	testkit.OK(t, node.Start())
	for asked.Scan() {
		do[asked.Text()]()
		fmt.Fprintln(done)
	}
	if err := node.Wait(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, stderr.Tail())
	}
}

func browserTest(t *testing.T) {
	testkit.SkipIfShort(t)
	needChromium(t)
	t.Parallel()
}

func TestPage(t *testing.T) {
	browserTest(t)
	for script, flags := range map[string][]string{"history.js": nil, "words.js": nil, "filter.js": nil, "demo.js": {"--demo"}} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			visit(t, script, nil, testkit.Dev(t, flags...).Addr)
		})
	}
}

func TestPageBehindAnAPIKey(t *testing.T) {
	browserTest(t)
	const plain, manager = "0123456789abcdef0123456789abcdef", "fedcba9876543210fedcba9876543210"
	keys := testkit.WriteFile(t, filepath.Join(t.TempDir(), "keys"), plain+"\n"+manager+" manage\n")
	server := testkit.Dev(t, "--api-keys", keys)
	receiver := httptest.NewServer(http.NotFoundHandler())
	defer receiver.Close()
	visit(t, "key.js", actions{"revoke the plain key": func() {
		testkit.WriteFile(t, keys, manager+" manage\n")
		server.Signal(syscall.SIGHUP)
	}}, server.Addr, plain, manager, receiver.URL)
}

func TestPageStartsOverOnANewChain(t *testing.T) {
	browserTest(t)
	server := testkit.Dev(t)
	visit(t, "restart.js", actions{"restart": func() {
		server.Kill()
		server.Start()
		server.AwaitListening()
		testkit.AwaitReady(t, server.Addr)
	}}, server.Addr)
}

var mintFiveTokens = testkit.Invoke(0, testkit.Token, contracts.Token.Call("mint", me, big.NewInt(5*params.Ether)))

func TestPageWhenTheNodeFails(t *testing.T) {
	browserTest(t)
	chain := testkit.NewChain(t, devnet.Config{})
	chain.Add()
	chain.Add(testkit.Pay(0, me, 1e15))
	node := nodes.NewProxy(t, chain.HTTPURL())
	server := testkit.Serve(t, node.WSURL(), "--start-block", "2", "--account-source", "trace")
	testkit.AwaitHead(t, server.Addr, chain.Head())
	visit(t, "node.js", actions{
		"stop the node": func() { node.SetOutage(true) },
		"bring it back with a gap": func() {
			lost := chain.Add(testkit.Pay(0, me, 2e15), mintFiveTokens)
			node.SetFault(func(x *nodes.Exchange) {
				for _, call := range x.Find("debug_traceBlockByHash") {
					if strings.Contains(string(call.Params), lost.Hash().Hex()) {
						call.Fail(-32000, "required historical state unavailable")
					}
				}
			})
			chain.Add(testkit.Pay(0, me, 3e15))
			node.SetOutage(false)
		},
	}, server.Addr, me.Hex())
}

func TestPageWithoutAccountChanges(t *testing.T) {
	browserTest(t)
	chain, server := serve(t, "--account-source", "off")
	testkit.AwaitHead(t, server.Addr, chain.Add(mintFiveTokens))
	visit(t, "tokens.js", nil, server.Addr, me.Hex())
}

func TestPageOfAMainnetBlock(t *testing.T) {
	browserTest(t)
	block := slices.MaxFunc(testkit.Must(mainnet.LoadAll(shareddata.Path(t, "mainnet"))), func(a, b *mainnet.Block) int {
		return len(a.Transactions()) - len(b.Transactions())
	})
	node := httptest.NewServer(mainnet.NewNode(block))
	t.Cleanup(node.Close)
	server := testkit.Serve(t, node.URL, "--account-source", "replay", "--start-block", block.Number().String())
	testkit.AwaitHead(t, server.Addr, block.Block)
	visit(t, "mainnet.js", nil, server.Addr, strconv.Itoa(len(block.Transactions())))
}

func TestPageLogic(t *testing.T) {
	t.Parallel()
	needNode(t)
	testkit.Run(t, pageScripts, "node", "logic.js")
}

func TestPageCanBeTurnedOff(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	server := testkit.Dev(t, "--no-page")
	for _, path := range []string{"/", "/assets/main.js"} {
		status, body, err := testkit.HTTP(server.Addr).Do(testkit.Context(t), http.MethodGet, path, nil)
		if err != nil || strings.Contains(string(body), "<html") || path != "/" && status == http.StatusOK {
			t.Errorf("GET %s: status %d, error %v, body %.80s", path, status, err, body)
		}
	}
}
