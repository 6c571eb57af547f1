package clients

import (
	"fmt"
	"os"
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

func TestWatchPrintsLines(t *testing.T) {
	t.Parallel()
	chain, server := serve(t)
	p := watch(t, "--url", "ws://"+server.Addr, me.Hex())
	fork := chain.Head()
	block := chain.Add(testkit.Pay(0, me, 15e17), testkit.Invoke(0, testkit.Token, contracts.Token.Call("mint", me, 250)), testkit.Withdraw(me, 2))
	p.awaitLines(5)
	chain.Move(chain.Branch(fork, 2)[1])

	short := func(hex string) string { return strings.ToLower(hex[:6] + "…" + hex[len(hex)-4:]) }
	gas := chain.Chain().GetReceiptsByHash(block.Hash())[1].GasUsed
	want := strings.Split(strings.NewReplacer("PAY", short(block.Transactions()[0].Hash().Hex()), "MINT", short(block.Transactions()[1].Hash().Hex()), "GAS", fmt.Sprint(gas)).Replace(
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

	_ = p.Process.Signal(os.Interrupt)
	p.finish()
}

func TestWatchJSONFromAFile(t *testing.T) {
	t.Parallel()
	chain, server := serve(t)
	file := filepath.Join(t.TempDir(), "wallets.csv")
	testkit.WriteFile(t, file, "\ufeffname;address\r\nhot;"+me.Hex()+"\r\n")
	p := watch(t, "--url", "http://"+server.Addr, "--json", "--file", file)
	block := chain.Add(testkit.Invoke(1, testkit.Token, contracts.Token.Call("mint", me, 1)), testkit.Pay(2, testkit.Addr(3), 1))
	receipts := chain.Want(testkit.Query{Stream: testkit.Receipts, Addresses: []testkit.Entry{{From: me}}}, block)
	updates := chain.Want(testkit.Query{Stream: testkit.Updates, Nonce: true, Balance: true, Keys: []hexutil.Bytes{me[:]}, Accounts: []common.Address{me}}, block)
	got := map[bool][]testkit.Item{}
	for _, line := range p.awaitLines(len(receipts) + len(updates)) {
		item, err := testkit.ParseItem([]byte(line))
		if err != nil {
			t.Fatal(err)
		}
		isReceipt := item.Fields()["logs"] != nil
		got[isReceipt] = append(got[isReceipt], item)
	}
	testkit.Same(t, got[true], receipts)
	testkit.Same(t, got[false], updates)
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
		"plain node":                {"--url", chain.WSURL(), me.Hex()},
	} {
		if out, err := testkit.TryRun(".", testkit.Binary(t), append([]string{"watch"}, args...)...); err == nil || !strings.Contains(out, want) || strings.Count(out, "\n") != 1 {
			t.Errorf("%v: got %q, want a failure with %q", args, out, want)
		}
	}
}
