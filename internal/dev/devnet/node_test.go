package devnet_test

import (
	"errors"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/ethclient"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
)

var stranger = common.HexToAddress("0x5712a49e2")

func start(t *testing.T, cfg devnet.Config) (*devnet.Node, *ethclient.Client) {
	t.Helper()
	node := testkit.Must(devnet.Start(cfg))
	client := testkit.Must(ethclient.Dial(node.WSURL()))
	t.Cleanup(func() {
		client.Close()
		if err := node.Close(); err != nil {
			t.Error(err)
		}
	})
	return node, client
}

func call[T any](t *testing.T, c *ethclient.Client, method string, args ...any) (result T) {
	t.Helper()
	if err := c.Client().CallContext(t.Context(), &result, method, args...); err != nil {
		t.Fatalf("%s: %v", method, err)
	}
	return result
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func pay(t *testing.T, c *ethclient.Client) (receipt *types.Receipt) {
	t.Helper()
	hash := call[common.Hash](t, c, "eth_sendTransaction", map[string]any{"from": devnet.Accounts[0].Address, "to": stranger, "value": "0x5"})
	await(t, "the receipt", func() bool {
		var err error
		if receipt, err = c.TransactionReceipt(t.Context(), hash); err != nil && !errors.Is(err, ethereum.NotFound) {
			t.Fatal(err)
		}
		return err == nil
	})
	return receipt
}

func TestAccountsAreAnvils(t *testing.T) {
	_, c := start(t, devnet.Config{})
	got := call[[]common.Address](t, c, "eth_accounts")
	want := strings.Fields(`0xf39Fd6e5 0x70997970 0x3C44CdDd 0x90F79bf6 0x15d34AAf 0x9965507D 0x976EA740 0x14dC7996 0x23618e81 0xa0Ee7A14`)
	if len(got) != len(want) {
		t.Fatalf("got %d accounts", len(got))
	}
	for i, address := range got {
		if funds := testkit.Must(c.BalanceAt(t.Context(), address, nil)); !strings.HasPrefix(address.Hex(), want[i]) || funds.String() != "10000000000000000000000" {
			t.Errorf("account %d is %s with %s wei", i, address, funds)
		}
	}
	if id := testkit.Must(c.ChainID(t.Context())); id.Int64() != 1337 {
		t.Errorf("chain ID %s", id)
	}
}

func TestMinesEachTransactionUnderEveryRuleSet(t *testing.T) {
	for name, rules := range map[string]*params.ChainConfig{
		"mainnet": devnet.MainnetRules(), "geth --dev": devnet.GethDevRules(), "amsterdam": devnet.AmsterdamRules(),
	} {
		t.Run(name, func(t *testing.T) {
			_, c := start(t, devnet.Config{Genesis: devnet.Genesis(rules)})
			if _, err := c.TransactionReceipt(t.Context(), common.Hash{1}); !errors.Is(err, ethereum.NotFound) {
				t.Errorf("an unknown transaction at genesis: %v", err)
			}
			for want := range uint64(3) {
				if r := pay(t, c); r.BlockNumber.Uint64() != want+1 || r.Status != 1 {
					t.Fatalf("payment %d: block %d, status %d", want, r.BlockNumber, r.Status)
				}
			}
			if traces := call[[]map[string]any](t, c, "debug_traceBlockByNumber", "0x1", map[string]any{"tracer": "prestateTracer"}); len(traces) != 1 || traces[0]["result"] == nil {
				t.Errorf("traces: %v", traces)
			}
		})
	}
}

func TestMinesOnTimeAndTagsTrail(t *testing.T) {
	node, c := start(t, devnet.Config{BlockTime: time.Millisecond})
	await(t, "70 blocks", func() bool { return node.Head().NumberU64() >= 70 })
	final := call[*types.Header](t, c, "eth_getBlockByNumber", "finalized", false).Number.Uint64()
	safe := call[*types.Header](t, c, "eth_getBlockByNumber", "safe", false).Number.Uint64()
	if head := node.Head().NumberU64(); final == 0 || final+32 > safe || safe+32 > head {
		t.Errorf("finalized %d, safe %d, head %d", final, safe, head)
	}
}

func TestReorgMinesEverythingAgain(t *testing.T) {
	node, c := start(t, devnet.Config{})
	pay(t, c)
	abandoned := pay(t, c)
	call[any](t, c, "dev_addWithdrawal", map[string]any{"address": stranger, "amount": 2})
	await(t, "the withdrawal", func() bool { return node.Head().NumberU64() == 3 })

	head := call[struct{ Hash common.Hash }](t, c, "dev_reorg", 2)
	if now := node.Head(); now.Hash() != head.Hash || now.NumberU64() != 4 {
		t.Errorf("the head is %d %s, and the reply named %s", now.NumberU64(), now.Hash(), head.Hash)
	}
	if again := testkit.Must(c.TransactionReceipt(t.Context(), abandoned.TxHash)); again.BlockNumber.Uint64() != 3 {
		t.Errorf("mined again in block %d", again.BlockNumber)
	}
	if funds := testkit.Must(c.BalanceAt(t.Context(), stranger, nil)); funds.Int64() != 2*params.GWei+10 {
		t.Errorf("the recipient has %s wei", funds)
	}
	if next := pay(t, c); next.BlockNumber.Uint64() != 5 {
		t.Errorf("the next payment is in block %d", next.BlockNumber)
	}
}

func TestReorgDropsOnlyWhatWasMined(t *testing.T) {
	node, c := start(t, devnet.Config{BlockTime: time.Hour})
	send := func(tx testkit.Tx, nonce uint64) common.Hash {
		signed := testkit.Must(tx.Sign(devnet.MainnetRules(), nonce))
		testkit.OK(t, c.SendTransaction(t.Context(), signed))
		return signed.Hash()
	}
	dropped := send(testkit.Pay(0, stranger, 1), 0)
	call[any](t, c, "dev_addWithdrawal", map[string]any{"address": stranger, "amount": 2})
	call[any](t, c, "dev_mine", 2)
	send(testkit.Pay(0, stranger, 10), 1)
	send(testkit.Pay(1, stranger, 100), 0)

	call[any](t, c, "dev_reorg", 2, map[string]any{"drop": true})
	if _, _, err := c.TransactionByHash(t.Context(), dropped); !errors.Is(err, ethereum.NotFound) || node.Head().NumberU64() != 3 {
		t.Errorf("at block %d, asking for the dropped transaction gives %v", node.Head().NumberU64(), err)
	}
	funds := func() int64 {
		call[any](t, c, "dev_mine")
		return testkit.Must(c.BalanceAt(t.Context(), stranger, nil)).Int64()
	}
	before := funds()
	send(testkit.Pay(0, stranger, 1000), testkit.Must(c.PendingNonceAt(t.Context(), testkit.Addr(0))))
	testkit.Equal(t, "the funds before and after the nonce is used again", []int64{before, funds()}, 100, 1110)
}

func TestWhatIsDroppedIsNotMinedOnDemand(t *testing.T) {
	_, c := start(t, devnet.Config{})
	pay(t, c)
	for range 10 {
		call[any](t, c, "dev_reorg", nil, map[string]any{"drop": true})
		pay(t, c)
		if nonce := testkit.Must(c.PendingNonceAt(t.Context(), testkit.Addr(0))); nonce != 1 {
			t.Fatalf("the next nonce is %d", nonce)
		}
	}
}

func TestTagsTrailByTheFinalityDepthAndNeverGoBack(t *testing.T) {
	dir := t.TempDir()
	for _, run := range []struct{ depth, mine, head, safe, finalized uint64 }{{4, 10, 10, 8, 6}, {0, 1, 11, 11, 11}, {6, 4, 15, 12, 11}} {
		node, c := start(t, devnet.Config{DataDir: dir, FinalityDepth: &run.depth})
		got := []uint64{uint64(call[struct{ Number hexutil.Uint64 }](t, c, "dev_mine", run.mine).Number)}
		for _, tag := range []string{"safe", "finalized"} {
			got = append(got, call[*types.Header](t, c, "eth_getBlockByNumber", tag, false).Number.Uint64())
		}
		testkit.Equal(t, "the head, safe and finalized", got, run.head, run.safe, run.finalized)
		if _, err := node.Reorg(run.head - run.finalized + 1); err == nil || !strings.Contains(err.Error(), "finalized") {
			t.Errorf("abandoning the finalized block gives %v", err)
		}
		testkit.OK(t, node.Close())
	}
}

func TestDevMethodsRefuseBadInput(t *testing.T) {
	_, c := start(t, devnet.Config{})
	refused := func(want, method string, args ...any) {
		t.Helper()
		if err := c.Client().Call(nil, method, args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s %v: got %v, want %q", method, args, err, want)
		}
	}
	refused("no block to abandon", "dev_reorg")
	refused("want 1 to 1000", "dev_mine", 0)
	refused("want 1 to 1000", "dev_mine", 1001)
	call[any](t, c, "dev_mine", 66)
	refused(`unknown field "dorp"`, "dev_reorg", 1, map[string]any{"dorp": true})
	refused(`want {"drop": true}`, "dev_reorg", 1, true)
	refused("at least 1", "dev_reorg", 0)
	refused("the most is now 64", "dev_reorg", "0x41")
	refused(`"amount" in gwei`, "dev_addWithdrawal", map[string]any{"address": stranger})
	call[any](t, c, "dev_reorg", 64)
}

func TestManualHeadGoesAnywhere(t *testing.T) {
	node, c := start(t, devnet.Config{Manual: true})
	a1 := testkit.Must(node.Build(devnet.BlockSpec{}))
	a2 := testkit.Must(node.Build(devnet.BlockSpec{Parent: a1}))
	b1 := testkit.Must(node.Build(devnet.BlockSpec{}))
	for i, want := range []*types.Block{a2, b1, a2, a1} {
		if err := node.SetHead(want); err != nil {
			t.Fatal(err)
		}
		if got := testkit.Must(c.HeaderByNumber(t.Context(), nil)); got.Hash() != want.Hash() {
			t.Errorf("move %d: the head is %s, want %s", i, got.Hash(), want.Hash())
		}
	}
}

func TestPrunedForgetsOldState(t *testing.T) {
	for _, pruned := range []bool{false, true} {
		node, c := start(t, devnet.Config{Manual: true, Pruned: pruned})
		for range 135 {
			testkit.Must(node.Mine())
		}
		if _, err := c.BalanceAt(t.Context(), stranger, big.NewInt(2)); (err != nil) != pruned {
			t.Errorf("pruned %t: reading old state: %v", pruned, err)
		}
	}
}

func TestDataDir(t *testing.T) {
	cfg := devnet.Config{DataDir: t.TempDir(), IPCPath: filepath.Join(t.TempDir(), "ipc")}
	node, c := start(t, cfg)
	first := pay(t, c)
	if _, err := devnet.Start(cfg); err == nil || !strings.Contains(err.Error(), "another --data-dir") {
		t.Errorf("a second node in the folder: %v", err)
	}
	if err := node.Close(); err != nil {
		t.Fatal(err)
	}
	node, _ = start(t, cfg)
	c = testkit.Must(ethclient.Dial(cfg.IPCPath))
	defer c.Close()
	if pay(t, c); node.Head().ParentHash() != first.BlockHash {
		t.Errorf("after a restart, block %d doesn't follow the old head", node.Head().NumberU64())
	}
}

func TestWritesNothingWithoutDataDir(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("TMPDIR", dir)
	t.Setenv("HOME", dir)
	_, c := start(t, devnet.Config{})
	pay(t, c)
	if files := testkit.Must(os.ReadDir(dir)); len(files) > 0 {
		t.Errorf("a running node has made %v", files)
	}
}

func TestResetStartsAnotherChain(t *testing.T) {
	node, c := start(t, devnet.Config{Manual: true})
	old := testkit.Must(node.Mine())
	genesis := devnet.Genesis(devnet.MainnetRules())
	genesis.Alloc[stranger] = types.Account{Balance: big.NewInt(7)}
	testkit.OK(t, node.Reset(genesis))

	head := testkit.Must(node.Mine())
	if head.NumberU64() != 1 || head.ParentHash() != genesis.ToBlock().Hash() || testkit.Must(c.BalanceAt(t.Context(), stranger, nil)).Int64() != 7 {
		t.Errorf("the head is block %d, on %s", head.NumberU64(), head.ParentHash())
	}
	if _, err := c.HeaderByHash(t.Context(), old.Hash()); err == nil {
		t.Error("the node still serves the old chain")
	}
	if node.Reset(devnet.Genesis(devnet.AmsterdamRules())) == nil {
		t.Error("the node took a genesis with other rules")
	}
}
