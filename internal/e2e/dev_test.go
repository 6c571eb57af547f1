package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/dev/demo"
	"github.com/ethpush/ethpush/internal/testkit"
)

func startDev(t *testing.T, args ...string) *testkit.Process {
	t.Helper()
	dev := testkit.NewProcess(t, append([]string{"dev"}, args...)...)
	// With no program to be found, and one folder for all that it might write.
	dev.Env = []string{"PATH=", "HOME=" + dev.Dir, "TMPDIR=" + dev.Dir}
	dev.Start()
	testkit.AwaitReady(t, dev.Addr)
	return dev
}

func devPay(t *testing.T, dev *testkit.Process) string {
	t.Helper()
	return testkit.Result[string](t, dev.Addr, "eth_sendTransaction", map[string]any{"from": alice, "to": stranger, "value": "0x5"})
}

func interrupt(t *testing.T, dev *testkit.Process) {
	t.Helper()
	dev.Signal(os.Interrupt)
	testkit.Equal(t, "the exit code", []int{dev.Wait()}, 0)
	if left := testkit.Must(os.ReadDir(dev.Dir)); len(left) > 0 {
		t.Errorf("it left %v behind", left)
	}
}

func TestDev(t *testing.T) {
	t.Parallel()
	dev := startDev(t)
	testkit.Equal(t, "the chain ID", []string{testkit.Result[string](t, dev.Addr, "eth_chainId")}, "0x539")
	if accounts := testkit.Result[[]common.Address](t, dev.Addr, "eth_accounts"); len(accounts) != 10 || accounts[0] != alice {
		t.Errorf("eth_accounts: %v", accounts)
	}
	receipts := testkit.WebSocket.Open(t, dev.Addr, allReceipts)
	balances := testkit.Polling.Open(t, dev.Addr, testkit.Query{Stream: testkit.Updates, Accounts: of(stranger)})
	var got []string
	take := func(feed *testkit.Feed, n int, key string) {
		for _, it := range feed.Take(t, n) {
			got = append(got, fmt.Sprint(it.Number, " ", it.Fields()[key], " ", it.Removed))
		}
	}
	hash := devPay(t, dev)
	take(receipts, 1, "transactionHash")
	take(balances, 1, "balanceUpdate")
	testkit.Result[any](t, dev.Addr, "dev_reorg")
	take(receipts, 2, "transactionHash")
	take(balances, 2, "balanceUpdate")
	testkit.Result[any](t, dev.Addr, "dev_addWithdrawal", map[string]any{"address": stranger, "amount": "0x1"})
	take(balances, 1, "cause")
	testkit.Equal(t, "the streams", got,
		"1 "+hash+" false", "1 0x5 false",
		"1 "+hash+" true", "2 "+hash+" false", "1 0x0 true", "2 0x5 false",
		"3 withdrawal false")
	receipts.Close()
	interrupt(t, dev)
}

func TestDevBlockTime(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	dev := startDev(t, "--block-time", "50ms")
	markers := testkit.WebSocket.Open(t, dev.Addr, allReceipts.With("progress", 0)).Take(t, 4)
	testkit.Equal(t, "blocks mined with no transaction", []uint64{markers[3].Number - markers[0].Number}, 3)
}

func TestDevDataDirKeepsTheChainAndItsCursors(t *testing.T) {
	t.Parallel()
	dev := startDev(t, "--data-dir", t.TempDir())
	filter := testkit.Polling.Open(t, dev.Addr, allReceipts.With("includeCursor", true))
	devPay(t, dev)
	first := filter.Take(t, 1)[0]
	interrupt(t, dev)

	dev.Start()
	testkit.AwaitReady(t, dev.Addr)
	hash := devPay(t, dev)
	for _, feed := range []*testkit.Feed{filter, testkit.WebSocket.Open(t, dev.Addr, allReceipts.With("cursor", first.Cursor))} {
		next := feed.Take(t, 1)[0]
		testkit.Equal(t, "the next receipt", []any{next.Number, next.Fields()["transactionHash"]}, any(first.Number+1), any(hash))
	}
}

func TestDevKeepsEveryAnnouncedBlockThroughAKill(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	dev := startDev(t, "--data-dir", t.TempDir())
	for round, reorg := range []bool{false, true, false} {
		feed := testkit.WebSocket.Open(t, dev.Addr, allReceipts.With("includeCursor", true))
		var announced testkit.Item
		for range 3 {
			devPay(t, dev)
			announced = feed.Take(t, 1)[0]
		}
		if reorg {
			testkit.Result[any](t, dev.Addr, "dev_reorg", 2)
			announced = last(feed.Take(t, 4))
		}
		dev.Kill()
		dev.Start()
		testkit.AwaitReady(t, dev.Addr)

		// The node answers for state, and the journal for the status.
		number, paid := hexutil.EncodeUint64(announced.Number), hexutil.EncodeUint64(uint64(15*(round+1)))
		testkit.Equal(t, "the balance at the announced block, and now", []string{
			testkit.Result[string](t, dev.Addr, "eth_getBalance", stranger, announced.Fields()["blockHash"]),
			testkit.Result[string](t, dev.Addr, "eth_getBalance", stranger, "latest"),
		}, paid, paid)
		testkit.Equal(t, "the journal's head", []string{testkit.Result[struct{ Head string }](t, dev.Addr, "ethpush_status").Head}, number)

		resumed := testkit.WebSocket.Open(t, dev.Addr, allReceipts.With("cursor", announced.Cursor))
		testkit.Result[any](t, dev.Addr, "dev_mine")
		hash := testkit.Result[string](t, dev.Addr, "eth_sendTransaction", map[string]any{"from": alice, "to": bob})
		next := resumed.Take(t, 1)[0]
		testkit.Equal(t, "the next receipt", []any{next.Number, next.Fields()["transactionHash"], next.Removed}, any(announced.Number+2), any(hash), any(false))
	}
}

// In memory, the chain and the journal would grow for as long as it runs.
func TestDevKeepsItsBlocksInATemporaryFolder(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	dev := startDev(t)
	find := func(pattern string) []string { return testkit.Must(filepath.Glob(filepath.Join(dev.Dir, pattern))) }
	killed := find("*")
	if len(find("*/chain")) != 1 || len(find("*/journal")) != 1 {
		t.Fatalf("the temporary folder has %v", find("*/*"))
	}
	devPay(t, dev)

	// Another run leaves alone a folder that is in use, and one that is someone's own.
	own := filepath.Join(dev.Dir, "ethpush-dev-1")
	for _, args := range [][]string{{"dev", "--data-dir", own}, {"dev"}} {
		other := testkit.NewProcess(t, args...)
		other.Env = dev.Env
		other.Start()
		testkit.AwaitReady(t, other.Addr)
		interrupt(t, other)
	}
	testkit.Equal(t, "the folders", find("*"), sorted(killed[0], own)...)
	testkit.OK(t, os.RemoveAll(own))

	dev.Kill()
	dev.Start()
	testkit.AwaitReady(t, dev.Addr)
	if now := find("*"); len(now) != 1 || now[0] == killed[0] {
		t.Errorf("after a kill in %s, the next run has %v", killed[0], now)
	}
	testkit.Equal(t, "the new chain's head", []string{testkit.Result[string](t, dev.Addr, "eth_blockNumber")}, "0x0")
	interrupt(t, dev)
}

func TestDevRunsWithNoTemporaryFolder(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	dev := testkit.NewProcess(t, "dev")
	dev.Env = []string{"TMPDIR=" + filepath.Join(t.TempDir(), "missing")}
	dev.Start()
	testkit.AwaitReady(t, dev.Addr)
	testkit.AwaitText(t, dev.Output, "the chain stays in memory")
	interrupt(t, dev)
}

func TestDemoPrintsOneWalletsLife(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	dev := startDev(t, "--demo")
	testkit.Await(t, func() error {
		output := dev.Output()
		for _, want := range []string{
			`"eth_subscribe"`, strings.ToLower(demo.Wallet.Hex()),
			"receipt", "balance", "nonce", "token", "scoreboard", "withdrawal", "failed", "REMOVED",
		} {
			if !strings.Contains(output, want) {
				return fmt.Errorf("the demo has printed no %q", want)
			}
		}
		return nil
	})
	interrupt(t, dev)
	if output := dev.Output(); strings.Contains(output, "\x1b") || strings.Contains(output, "WARN") || strings.Contains(output, "ERROR") {
		t.Error("the demo printed a warning, or colours into a pipe")
	}
}
