package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
)

var names = map[common.Address]string{
	alice: "alice", bob: "bob", carol: "carol", stranger: "stranger", devnet.Coinbase: "coinbase",
	testkit.Token: "token", testkit.OtherToken: "token2", testkit.Slots: "slots", testkit.OtherSlots: "slots2",
	params.BeaconRootsAddress: "roots", params.HistoryStorageAddress: "history", params.WithdrawalQueueAddress: "exits",
}

// describe sums up updates, as "transaction alice nonce" or "system storage roots×2 history×1".
func describe(items []testkit.Item) (lines []string) {
	for _, it := range items {
		u := testkit.Must(it.Update())
		line := u.Cause + " " + cmp.Or(names[u.Address], "new")
		switch {
		case u.NonceUpdate != nil:
			line += " nonce"
		case u.BalanceUpdate != nil:
			line += " balance"
		case u.Destroyed:
			line += " destroyed"
		case u.CodeUpdate != nil:
			line += " code"
		default:
			line = u.Cause + " storage"
			for _, address := range slices.SortedFunc(maps.Keys(u.StorageUpdate), common.Address.Cmp) {
				line += fmt.Sprintf(" %s×%d", cmp.Or(names[address], "new"), len(u.StorageUpdate[address]))
			}
		}
		lines = append(lines, line)
	}
	return lines
}

type selection struct {
	name  string
	query testkit.Query
	want  []string // from describe, less the cause if that is a transaction
}

// selects mines a block, and checks what each query selects from it.
func selects(t *testing.T, r *inprocess.Rig, txs []testkit.Tx, cases ...selection) {
	t.Helper()
	var queries []testkit.Query
	for _, c := range cases {
		c.query.Stream = testkit.Updates
		queries = append(queries, c.query)
	}
	for i, items := range observe(t, r, txs, queries...) {
		got := describe(items)
		for j := range got {
			got[j] = strings.TrimPrefix(got[j], "transaction ")
		}
		testkit.Equal(t, cases[i].name, got, cases[i].want...)
	}
}

func of(accounts ...common.Address) []common.Address { return accounts }

func TestSelectors(t *testing.T) {
	t.Parallel()
	me := []hexutil.Bytes{alice[:]}
	delegate := testkit.Pay(byAlice, stranger, 1)
	delegate.Delegate = &testkit.Slots
	selects(t, inprocess.NewRig(t), []testkit.Tx{
		delegate,
		testkit.Invoke(byBob, testkit.Token, contracts.Token.Call("mint", alice, 5)),
		testkit.Invoke(byBob, testkit.OtherToken, contracts.Token.Call("mint", alice, 5)),
		testkit.Invoke(byCarol, testkit.Slots, contracts.Slots.Call("setBoth", testkit.OtherSlots, 7, 1)),
	},
		selection{"nonce", testkit.Query{Nonce: true}, []string{"alice nonce", "bob nonce", "bob nonce", "carol nonce"}},
		selection{"balance", testkit.Query{Balance: true, Accounts: of(stranger, carol)}, []string{"stranger balance", "carol balance"}},
		selection{"code", testkit.Query{Code: true}, []string{"alice code"}},
		selection{"false and [] select nothing", testkit.Query{Code: true}.With("nonce", false).With("storageSlots", []string{}), []string{"alice code"}},
		selection{"no key selects everything", testkit.Query{Accounts: of(alice, testkit.Token)}, []string{"alice nonce", "alice balance", "alice code", "storage token×2"}},
		selection{"storage belongs to the contract", testkit.Query{Storage: true, Accounts: of(alice, testkit.OtherSlots)}, []string{"storage slots2×1"}},
		selection{"a slot in every contract", testkit.Query{Slots: []common.Hash{word(7)}}.With("storageSlots", "0x7"), []string{"storage slots×1 slots2×1"}},
		selection{"a key in one token", testkit.Query{Keys: me, Accounts: of(testkit.Token)}, []string{"storage token×1"}},
		selection{"a key anywhere", testkit.Query{Keys: me}, []string{"storage token×1", "storage token2×1"}},
		selection{"all that happens to me", testkit.Query{Nonce: true, Balance: true, Code: true, Keys: me, Accounts: of(alice)},
			[]string{"alice nonce", "alice balance", "alice code", "storage token×1", "storage token2×1"}},
		selection{"only a key that is an account matches everywhere", testkit.Query{Keys: me, Slots: []common.Hash{word(2)}, Accounts: of(bob)}, nil},
		selection{"selections add up in one update", testkit.Query{Keys: me, Slots: []common.Hash{word(2)}, Accounts: of(alice, testkit.Token)},
			[]string{"storage token×2", "storage token2×1"}},
		selection{"includeRemoved is on by default", testkit.Query{Code: true}.With("includeRemoved", nil), []string{"alice code"}},
		selection{"includeRemoved off", testkit.Query{Code: true, NoRemoved: true}, []string{"alice code"}},
	)
}

func TestStepsAndTheirOrder(t *testing.T) {
	t.Parallel()
	exit := testkit.Invoke(byAlice, params.WithdrawalQueueAddress, slices.Repeat([]byte{1}, 56)).Paying(1)
	selects(t, inprocess.NewRig(t), []testkit.Tx{testkit.Withdraw(bob, 1), testkit.Withdraw(carol, 0), testkit.Withdraw(stranger, 1), testkit.Withdraw(bob, 2), exit},
		selection{"everything", testkit.Query{}, []string{
			"system storage history×1 roots×2",
			"coinbase balance", "exits balance", "alice nonce", "alice balance", "storage exits×5",
			"withdrawal stranger balance", "withdrawal bob balance",
			"system storage exits×2",
		}})
}

func TestShapeOfAnUpdate(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	got := observe(t, r, []testkit.Tx{
		testkit.Pay(byAlice, stranger, 0xaa),
		testkit.Invoke(byAlice, testkit.Layouts, contracts.Layouts.Call("setMember", stranger, 0xb)),
		testkit.Withdraw(stranger, 1),
	}, testkit.Query{Stream: testkit.Updates, Accounts: of(stranger, testkit.Layouts)})[0]

	block := r.Head()
	input := concat(padded(stranger), word(2))
	slot := crypto.Keccak256Hash(input).Big()
	var want []testkit.Item
	for _, fields := range []string{
		fmt.Sprintf(`"cause": "transaction", "transactionHash": "%s", "transactionIndex": "0x0", "address": "%#x", "balanceUpdate": "0xaa", "previous": "0x0"`,
			block.Transactions()[0].Hash(), stranger),
		fmt.Sprintf(`"cause": "transaction", "transactionHash": "%s", "transactionIndex": "0x1", "storageUpdate": {"%#x": {"0x%064x":
			{"preKeccak256StorageKey": ["%s"], "offset": "0x2", "value": "%s", "previous": "%s"}}}`,
			block.Transactions()[1].Hash(), testkit.Layouts, slot.Add(slot, common.Big2), input, word(0xb), word(0)),
		fmt.Sprintf(`"cause": "withdrawal", "address": "%#x", "balanceUpdate": "0x3b9acaaa", "previous": "0xaa"`, stranger),
	} {
		want = append(want, testkit.Must(testkit.ParseItem(fmt.Appendf(nil, `{"blockHash": "%s", "blockNumber": 1, "removed": false, %s}`, block.Hash(), fields))))
	}
	testkit.Same(t, got, want)
}

func TestUpdatesAreNetChanges(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	slots := func(method string, slot, value int) testkit.Tx {
		return testkit.Invoke(byAlice, testkit.Slots, contracts.Slots.Call(method, slot, value))
	}
	r.Add(slots("set", 1, 5))
	transient := testkit.Tx{From: byAlice, Data: common.FromHex("0x600160015d")} // TSTORE(1, 1)
	storage := testkit.Query{Storage: true, Accounts: of(testkit.Slots, crypto.CreateAddress(alice, 4))}
	selects(t, r, []testkit.Tx{slots("setInRevertedCall", 1, 6), slots("setAndRestore", 1, 6), slots("set", 1, 5), transient, testkit.Pay(byAlice, stranger, 0)},
		selection{"writes that don't last", storage, nil},
		selection{"nothing is sent to an unused address", testkit.Query{Accounts: of(stranger)}, nil})
	selects(t, r, []testkit.Tx{slots("setAndRevert", 1, 6).Paying(9)},
		selection{"a failed transaction", testkit.Query{Accounts: of(alice, devnet.Coinbase, testkit.Slots)}, []string{"coinbase balance", "alice nonce", "alice balance"}})
	selects(t, r, []testkit.Tx{slots("set", 1, 6), slots("set", 1, 5), slots("set", 1, 0)},
		selection{"each transaction is a step, and zero is a value", storage, []string{"storage slots×1", "storage slots×1", "storage slots×1"}})

	set, unset := testkit.Pay(byBob, stranger, 0), testkit.Pay(byBob, stranger, 0)
	set.Delegate, unset.Delegate = &testkit.Slots, &common.Address{}
	code := observe(t, r, []testkit.Tx{set, unset}, testkit.Query{Stream: testkit.Updates, Code: true})[0]
	testkit.Equal(t, "a delegation is set and cleared", []any{code[0].Fields()["codeUpdate"], code[1].Fields()["codeUpdate"]},
		any(fmt.Sprintf("0xef0100%x", testkit.Slots)), "0x")
}

// beforeCancun returns rules under which SELFDESTRUCT deletes any contract.
func beforeCancun() *params.ChainConfig {
	rules := devnet.MainnetRules()
	rules.CancunTime, rules.PragueTime, rules.OsakaTime, rules.BlobScheduleConfig = nil, nil, nil, nil
	return rules
}

func TestSelfDestruct(t *testing.T) {
	t.Parallel()
	mortal := crypto.CreateAddress(alice, 0)
	create := testkit.Tx{From: byAlice, Data: contracts.Mortal.Creation, Value: 9}
	destroy := []testkit.Tx{testkit.Invoke(byBob, mortal, contracts.Mortal.Call("destroy", stranger))}
	its := testkit.Query{Stream: testkit.Updates, Accounts: of(mortal)}

	t.Run("after Cancun only balances change", func(t *testing.T) {
		r := inprocess.NewRig(t)
		r.Add(create)
		selects(t, r, destroy, selection{"the contract", its, []string{"new balance"}})
	})
	t.Run("before Cancun", func(t *testing.T) {
		r := inprocess.Serve(t, testkit.NewChain(t, devnet.Config{Genesis: testkit.Genesis(beforeCancun())}), app.Config{Genesis: beforeCancun()})
		born := r.Add(create)
		selects(t, r, destroy,
			selection{"the contract", its, []string{"new nonce", "new balance", "new destroyed"}},
			selection{"its storage", testkit.Query{Storage: true, Accounts: of(mortal)}, []string{"new destroyed"}},
			selection{"a slot of it", testkit.Query{Slots: []common.Hash{word(0)}}, []string{"new destroyed"}},
			selection{"another's storage", testkit.Query{Storage: true, Accounts: of(testkit.Token)}, nil},
			selection{"its nonce", testkit.Query{Nonce: true, Accounts: of(mortal)}, []string{"new nonce"}})

		// A re-org brings it back, and a client that reads its storage again has the right state.
		died := r.Head()
		feed := testkit.WebSocket.Open(t, r.Addr, allUpdates.With("progress", 0))
		spared := r.Move(r.On(born))
		mirror := testkit.Must(r.Mirror(died))
		got := testkit.WithoutMarkers(feed.Until(t, spared))
		testkit.Same(t, got, testkit.Removals(r.Want(allUpdates, died)))
		testkit.OK(t, mirror.Apply(got...))
		testkit.OK(t, mirror.Check(spared))
	})
}
