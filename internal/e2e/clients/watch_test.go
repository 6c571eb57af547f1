package clients

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/testkit"
)

func watch(t *testing.T, args ...string) *program {
	p := start(t, ".", testkit.Binary(t), append([]string{"watch"}, args...)...)
	p.await("Watching")
	return p
}

func (p *program) awaitLines(n int) []string {
	p.t.Helper()
	testkit.Await(p.t, func() error {
		if got := len(p.lines()); got < n {
			return fmt.Errorf("%d lines of %d", got, n)
		}
		return nil
	})
	return p.lines()
}

func watchFails(t *testing.T, want string, args ...string) {
	t.Helper()
	output, err := exec.CommandContext(testkit.Context(t), testkit.Binary(t), append([]string{"watch"}, args...)...).CombinedOutput()
	if out := string(output); err == nil || !strings.Contains(out, want) || strings.Count(out, "\n") != 1 {
		t.Errorf("%v: got %q, want a failure with %q", args, out, want)
	}
}

// mode is the flag that chooses a watcher's streams.
type mode string

const (
	defaultMode   mode = "--transfers=false"
	transfersMode mode = "--transfers"
)

// flags are those of a watcher that prints my items as JSON.
func (m mode) flags(addr string) []string {
	return []string{"--url", "ws://" + addr, "--json", string(m), me.Hex()}
}

type byStream map[testkit.Stream][]testkit.Item

// wantOfMe asks the node what a watcher of my address should print for some blocks.
func wantOfMe(chain *testkit.Chain, m mode, blocks ...testkit.Block) byStream {
	if m == transfersMode {
		return byStream{testkit.Transfers: chain.Want(testkit.Query{Stream: testkit.Transfers, Addresses: []testkit.Entry{{From: me}, {To: me}}}, blocks...)}
	}
	return byStream{
		testkit.Receipts: chain.Want(testkit.Query{Stream: testkit.Receipts, Addresses: []testkit.Entry{{From: me}, {To: me}, {Topic: me}}}, blocks...),
		testkit.Updates:  chain.Want(testkit.Query{Stream: testkit.Updates, Nonce: true, Balance: true, Keys: []hexutil.Bytes{me[:]}, Accounts: []common.Address{me}}, blocks...),
	}
}

func parseLines(t *testing.T, lines []string) byStream {
	t.Helper()
	items := byStream{}
	for _, line := range lines {
		item, err := testkit.ParseItem([]byte(line))
		testkit.OK(t, err)
		stream := testkit.Updates
		if fields := item.Fields(); fields["logs"] != nil {
			stream = testkit.Receipts
		} else if fields["kind"] != nil {
			stream = testkit.Transfers
		}
		items[stream] = append(items[stream], item)
	}
	return items
}

// expectItems waits until the program has printed just these, as JSON.
func (p *program) expectItems(want byStream) {
	p.t.Helper()
	got := parseLines(p.t, p.awaitLines(len(want[testkit.Receipts])+len(want[testkit.Updates])+len(want[testkit.Transfers])))
	for _, stream := range []testkit.Stream{testkit.Receipts, testkit.Updates, testkit.Transfers} {
		testkit.Same(p.t, got[stream], want[stream])
	}
}

func TestWatchPrintsLines(t *testing.T) {
	t.Parallel()
	chain, server := serve(t)
	p := watch(t, "--url", "ws://"+server.Addr, me.Hex())
	fork := chain.Head()
	block := chain.Add(testkit.Pay(0, me, 15e17), testkit.Invoke(0, testkit.Token, contracts.Token.Call("mint", me, 250)), testkit.Withdraw(me, 2))
	p.awaitLines(5)
	chain.Move(chain.Branch(fork, 2)[1])

	gas := chain.Chain().GetReceiptsByHash(block.Hash())[1].GasUsed
	want := strings.Split(strings.NewReplacer("PAY", shortHex(block.Transactions()[0].Hash().Hex()), "MINT", shortHex(block.Transactions()[1].Hash().Hex()), "GAS", fmt.Sprint(gas)).Replace(
		`#2    PAY  0xf39f…2266  receipt  to 0x7099…79c8, 21000 gas
#2    PAY  0x7099…79c8  balance  +1.5 ETH  now 10001.5 ETH
#2    MINT  0xf39f…2266  receipt  to 0xc0de…0001, GAS gas, 1 log
#2    MINT  0xc0de…0001  storage  slot 0[0x7099…79c8]  +250  now 250
#2    withdrawal   0x7099…79c8  balance  +0.000000002 ETH  now 10001.500000002 ETH
#2    withdrawal   0x7099…79c8  balance  -0.000000002 ETH  now 10001.5 ETH  REMOVED
#2    MINT  0xf39f…2266  receipt  to 0xc0de…0001, GAS gas, 1 log  REMOVED
#2    MINT  0xc0de…0001  storage  slot 0[0x7099…79c8]  -250  now 0  REMOVED
#2    PAY  0xf39f…2266  receipt  to 0x7099…79c8, 21000 gas  REMOVED
#2    PAY  0x7099…79c8  balance  -1.5 ETH  now 10000 ETH  REMOVED`), "\n")
	// How the two streams interleave depends on when each arrives.
	for _, receipts := range []bool{true, false} {
		other := func(line string) bool { return strings.Contains(line, " receipt ") != receipts }
		if got, want := slices.DeleteFunc(p.awaitLines(len(want)), other), slices.DeleteFunc(slices.Clone(want), other); !slices.Equal(got, want) {
			t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}

	p.stop(os.Interrupt)
}

func TestWatchJSONFromAFile(t *testing.T) {
	t.Parallel()
	chain, server := serve(t)
	file := filepath.Join(t.TempDir(), "wallets.csv")
	testkit.WriteFile(t, file, "\ufeffname;address\r\nhot;"+me.Hex()+"\r\n")
	p := watch(t, "--url", "http://"+server.Addr, "--json", "--file", file)
	block := chain.Add(testkit.Invoke(1, testkit.Token, contracts.Token.Call("mint", me, 1)), testkit.Pay(2, testkit.Addr(3), 1))
	p.expectItems(wantOfMe(chain, defaultMode, block))
	p.await("line 1 has no address")
}

func TestWatchSaysWhatTheServerLacks(t *testing.T) {
	t.Parallel()
	chain, server := serve(t, "--account-source", "off")
	p := watch(t, "--url", "ws://"+server.Addr, me.Hex())
	p.await("receipts only")
	chain.Add(testkit.Pay(0, me, 1))
	p.await("receipt  to 0x7099…79c8")
}

func TestWatchRefusesBadInputInOneLine(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chain, server := serve(t)
	url, file := "ws://"+server.Addr, filepath.Join(t.TempDir(), "list.txt")
	testkit.WriteFile(t, file, me.Hex()+"\n\n0x1234\n")
	for want, args := range map[string][]string{
		"give an address":           {"--url", url},
		"want 40 hex digits, got 4": {"--url", url, "0x1234"},
		"fails its EIP-55 checksum": {"--url", url, me.Hex()[:41] + "9"},
		"list.txt: line 3":          {"--url", url, "--file", file},
		"no such file":              {"--url", url, "--file", file + ".gone"},
		"--finality":                {"--url", url, "--finality", "soon", me.Hex()},
		"that ethpush is running":   {"--url", "ws://" + testkit.FreeAddr(t), me.Hex()},
		`--since is "3"`:            {"--url", url, "--since", "3", me.Hex()},
		`--since is "-1h"`:          {"--url", url, "--since", "-1h", me.Hex()},
		"only one of --since":       {"--url", url, "--since", "1h", "--from-block", "1", me.Hex()},
		"a list's name is":          {"--url", url, "list:Deposits"},
		`list not found: "gone"`:    {"--url", url, "--transfers", "list:gone"},
		"plain node":                {"--url", chain.WSURL(), me.Hex()},
	} {
		watchFails(t, want, args...)
	}
}
