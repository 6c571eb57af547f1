package clients

import (
	"fmt"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
)

// payAndReorg sends me a wei on a new development chain, waits for p to print
// seen with the transaction's hash in it, and abandons the block.
func payAndReorg(t *testing.T, addr string, p *program, seen string) (hash string) {
	t.Helper()
	tx := types.MustSignNewTx(devnet.Accounts[0].Key, types.LatestSignerForChainID(big.NewInt(devnet.ChainID)),
		&types.DynamicFeeTx{To: &me, Value: big.NewInt(1), Gas: 21_000, GasTipCap: big.NewInt(1e9), GasFeeCap: big.NewInt(1e11)})
	raw, _ := tx.MarshalBinary()
	testkit.Result[any](t, addr, "eth_sendRawTransaction", hexutil.Bytes(raw))
	p.await(fmt.Sprintf(seen, tx.Hash()))
	testkit.Result[any](t, addr, "dev_reorg", 1)
	return tx.Hash().Hex()
}

func TestLibraryExamples(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	needNode(t)
	for script, started := range map[string]string{"viem.js": "watching", "ethers.js": "sent up to block", "web3.js": "watching"} {
		t.Run(script, func(t *testing.T) {
			server := testkit.Dev(t)
			p := start(t, testkit.RepoPath("examples"), "node", script, "ws://"+server.Addr, me.Hex())
			p.await(started)
			tx := payAndReorg(t, server.Addr, p, "mined %s in block 1\n")
			p.await("removed " + tx + " in block 1\n")
			p.await("mined " + tx + " in block 2\n")
		})
	}
}

func TestCurlExample(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	server := testkit.Dev(t)
	p := start(t, testkit.RepoPath("examples"), "sh", "curl.sh", "http://"+server.Addr, me.Hex())
	p.await("watching")
	payAndReorg(t, server.Addr, p, `"transactionHash":"%s"`)
	p.await(`"removed":true`)
}

func startPython(t *testing.T, example string, args ...string) *program {
	t.Helper()
	if _, err := exec.LookPath("python3"); err != nil {
		testkit.SkipMissing(t, "no Python found: put `python3` on PATH")
	}
	script := testkit.RepoPath("examples", example)
	testkit.Must(os.Stat(script)) // so that `go test` notices when it changes
	return start(t, "", "env", append([]string{"no_proxy=127.0.0.1", "python3", script}, args...)...)
}

func TestPythonExampleResumes(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chain, server := serve(t)
	url, cursorFile := "http://"+server.Addr, filepath.Join(t.TempDir(), "cursor")
	q := testkit.Query{Stream: testkit.Transfers, Addresses: []testkit.Entry{{From: me}, {To: me}}}
	expect := func(p *program, want ...[]testkit.Item) {
		t.Helper()
		testkit.AwaitHead(t, server.Addr, chain.Head())
		atHead := testkit.Read(t, server.Addr, q).Cursor
		testkit.Eventually(t, "the head's cursor is saved", func() bool {
			saved, _ := os.ReadFile(cursorFile)
			return string(saved) == atHead && len(p.lines()) >= len(slices.Concat(want...))
		})
		var printed []testkit.Item
		for _, line := range p.lines() {
			printed = append(printed, testkit.Must(testkit.ParseItem([]byte(line))))
		}
		testkit.Same(t, printed, slices.Concat(want...))
	}

	first := startPython(t, "resume.py", url, me.Hex(), cursorFile)
	expect(first)
	fork := chain.Add(testkit.Pay(0, me, 1), testkit.Pay(0, testkit.Addr(2), 1))
	expect(first, chain.Want(q, fork))

	server.Kill()
	first.await("trying again")
	abandoned := chain.Add(testkit.Pay(1, testkit.Addr(2), 2))
	server.Start()
	server.AwaitListening()
	expect(first, chain.Want(q, fork, abandoned))

	testkit.OK(t, first.Process.Kill())
	_ = first.wait()
	winners := chain.Branch(fork, 2, testkit.Pay(0, me, 3))
	testkit.AwaitHead(t, server.Addr, chain.Move(winners[1]))
	expect(startPython(t, "resume.py", url, me.Hex(), cursorFile), testkit.Removals(chain.Want(q, abandoned)), chain.Want(q, winners...))
}

func TestPythonExampleStopsAtWhatRetryingCannotMend(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	_, server := serve(t)
	url, dir := "http://"+server.Addr, t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "cut"), "AQ")
	for message, p := range map[string]*program{
		"want 20 bytes": startPython(t, "resume.py", url, "0x01", filepath.Join(dir, "new")),
		"not a cursor":  startPython(t, "resume.py", url, me.Hex(), filepath.Join(dir, "cut")),
		"HTTP Error 40": startPython(t, "resume.py", url+"/no/such/path", me.Hex(), filepath.Join(dir, "new")),
	} {
		if p.await(message); strings.Contains(p.stderr.String(), "trying again") || p.wait() == nil {
			t.Errorf("after %q it went on, or exited with 0", message)
		}
	}
}

// The libraries' habits, each of which has lost someone a notification or a reply.
func TestLibraryHabits(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	needNode(t)
	chain, server := serve(t)
	block := chain.Add(slices.Repeat([]testkit.Tx{testkit.Pay(0, me, 1)}, 5)...)
	testkit.AwaitHead(t, server.Addr, block)
	args := []string{"libraries.js", server.Addr, block.Number().String()}
	for _, tx := range block.Transactions() {
		args = append(args, tx.Hash().Hex())
	}
	start(t, "testdata", "node", args...).finish()
}
