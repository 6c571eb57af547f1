package e2e

import (
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
)

// payers are the contracts of these tests, each at an address that spells its name.
var payers = map[string]*contracts.Contract{
	"sweeper": contracts.Sweeper, "payouts": contracts.Payouts, "weth": contracts.WrappedEther, "nft": contracts.NFT,
	"multi": contracts.MultiToken, "taxed": contracts.FeeToken, "fake": contracts.Counterfeit, "entry": contracts.EntryPoint,
	"wallet": contracts.SmartWallet, "forwarder": contracts.Forwarder, "token": contracts.Token, "factory": contracts.Factory, "mortal": contracts.Mortal,
}

func at(name string) (address common.Address) {
	copy(address[:], name)
	return address
}

func callTo(name, method string, args ...any) testkit.Tx {
	return testkit.Invoke(byAlice, at(name), payers[name].Call(method, args...))
}

// madeWith returns the Mortal that the factory makes with a salt.
func madeWith(salt byte) common.Address {
	return crypto.CreateAddress2(at("factory"), word(salt), crypto.Keccak256(contracts.Mortal.Creation))
}

func servePayers(t *testing.T, rules *params.ChainConfig, cfg app.Config) *inprocess.Rig {
	genesis := devnet.Genesis(rules)
	for name, contract := range payers {
		genesis.Alloc[at(name)] = types.Account{Nonce: 1, Code: contract.Runtime, Balance: new(big.Int)}
	}
	chain := testkit.NewChain(t, devnet.Config{Genesis: genesis})
	chain.Wrapped, cfg.WrappedNative, cfg.Genesis = []common.Address{at("weth")}, []common.Address{at("weth")}, rules
	return inprocess.Serve(t, chain, cfg)
}

// describeTransfers leaves out fees and tips, which every transaction has.
func describeTransfers(items []testkit.Item) (lines []string) {
	name := func(address *common.Address) string {
		if address == nil {
			return "nobody"
		}
		if text := strings.TrimRight(string(address[:]), "\x00"); payers[text] != nil {
			return text
		}
		if text := map[common.Address]string{alice: "alice", bob: "bob", carol: "carol", {}: "zero"}[*address]; text != "" {
			return text
		}
		return "new"
	}
	for _, it := range testkit.WithoutMarkers(items) {
		t := testkit.Must(it.Transfer())
		line := fmt.Sprintf("%s %s>%s %d", t.Kind, name(t.From), name(t.To), t.Amount.ToInt())
		if t.Token != nil {
			line += " " + name(t.Token)
		}
		if t.TokenID != nil {
			line += fmt.Sprintf(" #%d", t.TokenID.ToInt())
		}
		if t.Kind != "fee" && t.Kind != "tip" {
			lines = append(lines, strings.TrimSpace(line+" "+t.Backing))
		}
	}
	return lines
}

func numbers(values ...int64) (list []*big.Int) {
	for _, value := range values {
		list = append(list, big.NewInt(value))
	}
	return list
}

type txs = []testkit.Tx

// paymentCases go in order, a block each.
var paymentCases = []struct {
	name string
	txs  txs
	want []string
}{
	{"a contract pays a forwarder", txs{callTo("sweeper", "setTreasury", bob), callTo("forwarder", "pay", at("sweeper")).Paying(2)},
		[]string{"transaction alice>forwarder 2", "internal forwarder>sweeper 2", "internal sweeper>bob 2"}},
	{"a batch payout", txs{callTo("payouts", "payEach", []common.Address{bob, carol, bob}, 3).Paying(9)},
		[]string{"transaction alice>payouts 9", "internal payouts>bob 3", "internal payouts>carol 3", "internal payouts>bob 3"}},
	{"a caught revert", txs{callTo("payouts", "payAfterRevert", bob, carol).Paying(4)},
		[]string{"transaction alice>payouts 4", "internal payouts>carol 4"}},
	{"a failed transaction", txs{callTo("payouts", "payAndRevert", bob, 4).Paying(4)}, nil},
	{"a delegated call", txs{callTo("payouts", "payByDelegate", at("forwarder"), bob).Paying(5)},
		[]string{"transaction alice>payouts 5", "internal payouts>bob 5"}},
	{"nothing, and to oneself", txs{testkit.Pay(byAlice, bob, 0), testkit.Pay(byAlice, alice, 1), callTo("token", "mint", bob, 0)}, nil},
	{"creations with value", txs{{Data: contracts.Mortal.Creation, Value: 6}, callTo("factory", "create", word(1)).Paying(7)},
		[]string{"transaction alice>new 6", "transaction alice>factory 7", "internal factory>new 7"}},
	{"a SELFDESTRUCT", txs{testkit.Invoke(byBob, madeWith(1), contracts.Mortal.Call("destroy", carol))}, []string{"internal new>carol 7"}},
	{"one that is reverted", txs{callTo("factory", "createAndSpare", word(2), carol).Paying(8)},
		[]string{"transaction alice>factory 8", "internal factory>new 8"}},
	{"wrapping", txs{callTo("weth", "deposit").Paying(10), callTo("weth", "withdraw", 4)},
		[]string{"transaction alice>weth 10", "erc20 zero>alice 10 weth exact", "internal weth>alice 4", "erc20 alice>zero 4 weth exact"}},
	{"a token", txs{callTo("token", "mint", alice, 9), callTo("token", "transfer", bob, 2), callTo("token", "transfer", alice, 1)},
		[]string{"erc20 zero>alice 9 token exact", "erc20 alice>bob 2 token exact"}},
	{"an NFT", txs{callTo("nft", "mint", alice), callTo("nft", "transferFrom", alice, bob, 1)},
		[]string{"erc721 zero>alice 1 nft #1", "erc721 alice>bob 1 nft #1"}},
	{"an ERC-1155 batch", txs{callTo("multi", "mint", bob, 0, 2), callTo("multi", "mintBatch", bob, numbers(7, 8, 7), numbers(3, 0, 3))},
		[]string{"erc1155 zero>bob 2 multi #0", "erc1155 zero>bob 3 multi #7", "erc1155 zero>bob 3 multi #7"}},
	{"a fee on transfer", txs{callTo("taxed", "mint", alice, 100), callTo("taxed", "transfer", bob, 50)},
		[]string{"erc20 zero>alice 100 taxed exact", "erc20 alice>bob 50 taxed different"}},
	{"a counterfeit", txs{callTo("fake", "transfer", bob, 900)}, []string{"erc20 alice>bob 900 fake none"}},
	{"a wallet through a bundler", txs{testkit.Pay(byCarol, at("wallet"), 30), callTo("entry", "handleOp", at("wallet"), 5, bob, 20, []byte{})},
		[]string{"transaction carol>wallet 30", "internal wallet>entry 5", "internal wallet>bob 20", "internal entry>alice 5"}},
	{"withdrawals", txs{testkit.Withdraw(bob, 1), testkit.Withdraw(bob, 0), testkit.Withdraw(bob, 1)},
		[]string{"withdrawal nobody>bob 1000000000", "withdrawal nobody>bob 1000000000"}},
}

// Under Amsterdam the EVM logs each movement of ether as if it were a token's.
func TestWhoPaidWhom(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, source string
		rules        *params.ChainConfig
	}{{"mainnet", "replay", devnet.MainnetRules()}, {"mainnet", "trace", devnet.MainnetRules()}, {"Amsterdam", "replay", devnet.AmsterdamRules()}, {"Amsterdam", "trace", devnet.AmsterdamRules()}} {
		t.Run(c.name+" by "+c.source, func(t *testing.T) {
			if c.name != "mainnet" || c.source != "replay" {
				testkit.SkipIfShort(t)
			}
			t.Parallel()
			r := servePayers(t, c.rules, app.Config{AccountSource: c.source})
			balances := guarantee.Record(t, testkit.WebSocket, testkit.Query{Stream: testkit.Updates, Balance: true}, guarantee.At(r.Addr))
			var all []testkit.Item
			for _, test := range paymentCases {
				got := observe(t, r, test.txs, allTransfers)[0]
				testkit.Equal(t, test.name, describeTransfers(got), test.want...)
				all = append(all, got...)
			}
			testkit.OK(t, guarantee.Balanced(all, balances.Await(t, r.Head()).Items))
			if logs := r.Chain.Chain().GetReceiptsByHash(r.Chain.Chain().GetCanonicalHash(1))[1].Logs; (len(logs) > 0) != (c.name == "Amsterdam") {
				t.Errorf("paying ether left %d logs", len(logs))
			}
		})
	}
}

func TestSelfDestructToItself(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	const burnt = "adjustment new>nobody 7"
	for name, c := range map[string]struct {
		rules      *params.ChainConfig
		old, fresh []string
	}{
		"before Cancun": {beforeCancun(), []string{burnt}, []string{burnt}},
		"after Cancun":  {devnet.MainnetRules(), nil, []string{burnt}},
		"Amsterdam":     {devnet.AmsterdamRules(), nil, nil},
	} {
		for _, source := range []string{"replay", "trace"} {
			t.Run(name+" by "+source, func(t *testing.T) {
				t.Parallel()
				r := servePayers(t, c.rules, app.Config{AccountSource: source})
				r.Extend(callTo("factory", "create", word(1)).Paying(7), callTo("factory", "create", word(3)).Paying(1))
				both := program.New() // the second's ether must not seem to be the first's
				for _, destroyed := range [][2]common.Address{{madeWith(1), madeWith(1)}, {madeWith(3), carol}} {
					input := contracts.Mortal.Call("destroy", destroyed[1])
					both.Mstore(input, 0).Call(nil, destroyed[0], 0, 0, len(input), 0, 0)
				}
				old := observe(t, r, txs{{Data: both.Bytes()}}, allTransfers)
				testkit.Equal(t, "an old contract", describeTransfers(old[0]), append([]string{"internal new>carol 1"}, c.old...)...)
				fresh := observe(t, r, txs{callTo("factory", "createAndDestroy", word(2), madeWith(2)).Paying(7)}, allTransfers)
				testkit.Equal(t, "a new one", describeTransfers(fresh[0])[2:], c.fresh...)
			})
		}
	}
}

func TestTransferFilters(t *testing.T) {
	t.Parallel()
	r := servePayers(t, devnet.MainnetRules(), app.Config{})
	block := txs{callTo("forwarder", "pay", bob).Paying(2), callTo("token", "mint", bob, 3), callTo("fake", "transfer", bob, 4), testkit.Pay(byBob, carol, 5)}
	const inward, minted, faked, outward = "internal forwarder>bob 2", "erc20 zero>bob 3 token exact", "erc20 alice>bob 4 fake none", "transaction bob>carol 5"
	toBob := []testkit.Entry{{To: bob}}
	cases := []struct {
		testkit.Query
		want []string
	}{
		{testkit.Query{Addresses: toBob}, []string{inward, minted, faked}},
		{testkit.Query{Addresses: []testkit.Entry{{From: bob}, {From: alice, To: bob}}}, []string{faked, outward}},
		{testkit.Query{Addresses: toBob, Tokens: []common.Address{at("token")}}, []string{inward, minted}},
		{testkit.Query{Kinds: []string{"internal", "erc20"}, Tokens: []common.Address{at("fake")}}, []string{inward, faked}},
		{testkit.Query{Kinds: []string{"erc20"}, NoRemoved: true}, []string{minted, faked}},
	}
	queries := make([]testkit.Query, len(cases))
	for i, c := range cases {
		queries[i], queries[i].Stream = c.Query, testkit.Transfers
	}
	for i, got := range observe(t, r, block, queries...) {
		testkit.Equal(t, queries[i].String(), describeTransfers(got), cases[i].want...)
	}

	// A bare address is on either side, and the zero address is not nobody.
	history := allTransfers.With("fromBlock", 1).With("progress", 0)
	for address, want := range map[common.Address]int{bob: 5, {}: 1} {
		if got := testkit.WithoutMarkers(testkit.Polling.Open(t, r.Addr, history.With("addresses", address)).Until(t, r.Head())); len(got) != want {
			t.Errorf("%s has %d transfers, want %d", address, len(got), want)
		}
	}
	for want, q := range map[string]testkit.Query{
		"addresses: the list is empty":         allTransfers.With("addresses", []any{}),
		"kinds: the list is empty":             allTransfers.With("kinds", []any{}),
		"tokens: the list is empty":            allTransfers.With("tokens", []any{}),
		`kinds[1]: want one of transaction, `:  allTransfers.With("kinds", []any{"ERC20", "ether"}),
		`addresses[0]: unknown key "topic"`:    allTransfers.With("addresses", []testkit.Entry{{Topic: bob}}),
		"addresses[0]: want at least one of f": allTransfers.With("addresses", testkit.Entry{}),
	} {
		testkit.Contains(t, refused(t, testkit.WebSocket, r.Addr, q, api.CodeInvalidParams).Message, want)
	}
}

func TestABrokenOrHugeBatchStopsNothing(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	const entries = 3000
	r := servePayers(t, devnet.MainnetRules(), app.Config{})
	// Both arrays are the same words, all 1, which are as many as the log has room for.
	logBatch := func(claimed any) testkit.Tx {
		code := program.New().Push(64).Push(0).Op(vm.MSTORE).Push(64).Push(32).Op(vm.MSTORE).Push(claimed).Push(64).Op(vm.MSTORE)
		for i := range entries {
			code.Push(1).Push(96 + 32*i).Op(vm.MSTORE)
		}
		code.Push(bob).Push(alice).Push(alice).Push(contracts.MultiToken.ABI.Events["TransferBatch"].ID).Push(96 + 32*entries).Push(0).Op(vm.LOG4)
		return testkit.Tx{Data: code.Bytes()}
	}
	block := txs{logBatch(entries + 1), logBatch(new(big.Int).Lsh(common.Big1, 251)), logBatch(entries), callTo("fake", "transfer", bob, 1)}
	got := describeTransfers(observe(t, r, block, allTransfers)[0])
	if len(got) != entries+1 || last(got) != "erc20 alice>bob 1 fake none" {
		t.Errorf("got %d transfers, and last %s", len(got), last(got))
	}
}

func TestNewFilterTakesEveryStreamThatCanBePolled(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	block := r.Extend(busy...)
	newFilter := func(params ...any) *testkit.Feed {
		return &testkit.Feed{ID: testkit.Result[string](t, r.Addr, "ethpush_newFilter", params...), Conn: testkit.HTTP(r.Addr)}
	}
	for _, q := range []testkit.Query{allReceipts, {Stream: testkit.Updates, Accounts: []common.Address{bob}}, allTransfers} {
		newFilter(append([]any{q.Stream}, q.With("fromBlock", 1).Params()...)...).Expect(t, r.Want(q, block)...)
	}

	want := testkit.Result[[]map[string]any](t, r.NodeAddr(), "eth_getLogs", map[string]any{"blockHash": block.Hash()})
	log := newFilter("logs", map[string]any{"fromBlock": 1}).Expect(t, testkit.NewItem(want[0]))[0]
	r.Follow(last(r.Branch(r.Block(block.ParentHash()), 2)))
	testkit.Must(testkit.WebSocket.TryOpen(t, r.Addr, "logs", map[string]any{"cursor": log.Cursor})).Expect(t, log.Removal())

	_, err := testkit.Polling.TryOpen(t, r.Addr, "newHeads")
	testkit.Contains(t, refusal(t, err, api.CodeMethodNotFound).Message, "transactionReceipts, accountUpdate, transfers, logs")
}
