package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/demo"
	"github.com/ethpush/ethpush/internal/ethtest"
)

func startDev(t *testing.T, args ...string) *ethtest.Process {
	t.Helper()
	dev := ethtest.NewProcess(t, append([]string{"dev"}, args...)...)
	// With no program to be found, and one folder for all that it might write.
	dev.Env = []string{"PATH=", "HOME=" + dev.Dir, "TMPDIR=" + dev.Dir}
	dev.Start()
	ethtest.AwaitReady(t, dev.Addr)
	return dev
}

func devCall[T any](t *testing.T, dev *ethtest.Process, method string, params ...any) (result T) {
	t.Helper()
	if err := ethtest.Call(ethtest.Context(t), ethtest.HTTP(dev.Addr), &result, method, params...); err != nil {
		t.Fatalf("%s: %v", method, err)
	}
	return result
}

func devPay(t *testing.T, dev *ethtest.Process) string {
	t.Helper()
	return devCall[string](t, dev, "eth_sendTransaction", map[string]any{"from": alice, "to": stranger, "value": "0x5"})
}

func interrupt(t *testing.T, dev *ethtest.Process) {
	t.Helper()
	dev.Signal(os.Interrupt)
	equal(t, "the exit code", []int{dev.Wait()}, 0)
	if left := must(os.ReadDir(dev.Dir)); len(left) > 0 {
		t.Errorf("it left %v behind", left)
	}
}

func TestDev(t *testing.T) {
	t.Parallel()
	dev := startDev(t)
	equal(t, "the chain ID", []string{devCall[string](t, dev, "eth_chainId")}, "0x539")
	if accounts := devCall[[]common.Address](t, dev, "eth_accounts"); len(accounts) != 10 || accounts[0] != alice {
		t.Errorf("eth_accounts: %v", accounts)
	}
	receipts := ethtest.WebSocket.Open(t, dev.Addr, allReceipts)
	balances := ethtest.Polling.Open(t, dev.Addr, ethtest.Query{Stream: ethtest.Updates, Accounts: of(stranger)})
	var got []string
	take := func(feed *ethtest.Feed, n int, key string) {
		for _, it := range feed.Take(t, n) {
			got = append(got, fmt.Sprint(it.Number, " ", it.Fields()[key], " ", it.Removed))
		}
	}
	hash := devPay(t, dev)
	take(receipts, 1, "transactionHash")
	take(balances, 1, "balanceUpdate")
	devCall[any](t, dev, "dev_reorg")
	take(receipts, 2, "transactionHash")
	take(balances, 2, "balanceUpdate")
	devCall[any](t, dev, "dev_addWithdrawal", map[string]any{"address": stranger, "amount": "0x1"})
	take(balances, 1, "cause")
	equal(t, "the streams", got,
		"1 "+hash+" false", "1 0x5 false",
		"1 "+hash+" true", "2 "+hash+" false", "1 0x0 true", "2 0x5 false",
		"3 withdrawal false")
	receipts.Close()
	interrupt(t, dev)
}

func TestDevBlockTime(t *testing.T) {
	t.Parallel()
	dev := startDev(t, "--block-time", "50ms")
	markers := ethtest.WebSocket.Open(t, dev.Addr, allReceipts.With("progress", 0)).Take(t, 4)
	equal(t, "blocks mined with no transaction", []uint64{markers[3].Number - markers[0].Number}, 3)
}

func TestDevDataDirKeepsTheChainAndItsCursors(t *testing.T) {
	t.Parallel()
	dev := startDev(t, "--data-dir", t.TempDir())
	filter := ethtest.Polling.Open(t, dev.Addr, allReceipts.With("includeCursor", true))
	devPay(t, dev)
	first := filter.Take(t, 1)[0]
	interrupt(t, dev)

	dev.Start()
	ethtest.AwaitReady(t, dev.Addr)
	hash := devPay(t, dev)
	for _, feed := range []*ethtest.Feed{filter, ethtest.WebSocket.Open(t, dev.Addr, allReceipts.With("cursor", first.Cursor))} {
		next := feed.Take(t, 1)[0]
		equal(t, "the next receipt", []any{next.Number, next.Fields()["transactionHash"]}, any(first.Number+1), any(hash))
	}
}

func TestDemoPrintsOneWalletsLife(t *testing.T) {
	t.Parallel()
	dev := startDev(t, "--demo")
	ethtest.Await(t, func() error {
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
