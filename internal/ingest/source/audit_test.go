package source_test

import (
	"bytes"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/ingesttest"
	"github.com/ethpush/ethpush/internal/testkit/mainnet"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/testkit/shareddata"
)

const payments = 60

func payee(i int) common.Address { return common.Address{0xee, byte(i)} }

// addLargeBlock adds one with far more values than a sample takes, and returns its number. Its
// first transactions pay the payees, the next is the only one of its type, and the last creates the mortal.
func addLargeBlock(geth *testkit.Chain) uint64 {
	var block txs
	for i := range payments {
		block = append(block, testkit.Pay(2+i%8, payee(i), 5))
	}
	geth.Add(append(slices.Clone(block), slots("fill", 0, 40, 1))...)
	block = append(block, delegate(testkit.Slots, nil), slots("fill", 0, 60, 2), slots("set", 1, 3), slots("set", 2, 0), factory("create"),
		testkit.Withdraw(payee(0), 1), testkit.Withdraw(testkit.Addr(2), 2))
	for i := range payments {
		block[i].Gas = params.TxGas
	}
	return geth.Add(block...).NumberU64()
}

func plus(quantity any, n int64) string {
	value, _ := new(big.Int).SetString(fmt.Sprint(quantity), 0)
	return hexutil.EncodeBig(value.Add(value, big.NewInt(n)))
}

// editSide rewrites the accounts in each diff's "pre" or "post", or with "" in each plain prestate.
func editSide(side string, edit func(tx int, address common.Address, account object)) nodes.Fault {
	return editTraces("prestateTracer", func(list []object) []object {
		for i, item := range list {
			accounts := item["result"].(object)
			if _, isDiff := accounts["pre"]; isDiff != (side != "") {
				continue
			} else if isDiff {
				accounts = accounts[side].(object)
			}
			for address, account := range accounts {
				edit(i, common.HexToAddress(address), account.(object))
			}
		}
		return list
	})
}

// Each fault is in one kind of value, on one side. No receipt shows any of them.
func TestWrongValuesAreCorrected(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	geth := testkit.NewChain(t, devnet.Config{})
	number := addLargeBlock(geth)
	right := checkChain(t, geth.Node, nil)[number]
	proxy := nodes.NewProxy(t, geth.HTTPURL())
	guessed, public := newSources(t, proxy.HTTPURL(), nil), newSources(t, proxy.HTTPURL(), geth.Rules())
	public.report.Rules.Public = true
	request := guessed.requestAt(t, number)

	add := func(account object, field string, n int64) {
		if value, has := account[field]; has {
			account[field] = plus(value, n)
		}
	}
	editSlots := func(account object, matches func(slot, value string) bool) {
		storage, _ := account["storage"].(object)
		for slot, value := range storage {
			if matches(trimmed(slot), trimmed(value.(string))) {
				storage[slot] = plus(common.HexToHash(value.(string)).Big(), 0x100)
			}
		}
	}
	for name, test := range map[string]struct {
		sides []string
		edit  func(tx int, address common.Address, account object)
	}{
		"senders' balances": {[]string{"pre", "post", ""}, func(tx int, address common.Address, account object) {
			if tx < payments && address == testkit.Addr(2+tx%8) {
				add(account, "balance", -7)
			}
		}},
		"the sender's balance in one type of transaction": {[]string{"pre", "post", ""}, func(_ int, address common.Address, account object) {
			if address == testkit.Addr(1) {
				add(account, "balance", -7)
			}
		}},
		"a sender's balance in the middle of the block": {[]string{"pre", "post"}, func(tx int, address common.Address, account object) {
			if tx == 9 && address == testkit.Addr(3) {
				add(account, "balance", -7)
			}
		}},
		"recipients' balances": {[]string{"pre", "post", ""}, func(_ int, address common.Address, account object) {
			if address[0] == payee(0)[0] {
				add(account, "balance", 1)
			}
		}},
		"the fee recipient's balance": {[]string{"pre", "post", ""}, func(_ int, address common.Address, account object) {
			if address == geth.Head().Coinbase() {
				add(account, "balance", 1)
			}
		}},
		"senders' nonces": {[]string{"pre", "post", ""}, func(tx int, address common.Address, account object) {
			if tx < payments && address == testkit.Addr(2+tx%8) {
				add(account, "nonce", 3)
			}
		}},
		"a contract's nonce": {[]string{"post"}, func(_ int, address common.Address, account object) {
			if address == testkit.Factory || address == mortal {
				add(account, "nonce", 3)
			}
		}},
		"new code": {[]string{"post"}, func(_ int, address common.Address, account object) {
			if address == mortal {
				account["code"] = "0x00"
			}
		}},
		"an account's code": {[]string{"pre", ""}, func(_ int, address common.Address, account object) {
			if address == testkit.Addr(1) {
				account["code"] = "0xef0100" + lower(stranger)[2:]
			}
		}},
		"slots": {[]string{"pre", "post", ""}, func(_ int, address common.Address, account object) {
			if address == testkit.Slots {
				editSlots(account, func(_, value string) bool { return value != "" })
			}
		}},
		"slots that were zero": {[]string{"post"}, func(_ int, address common.Address, account object) {
			editSlots(account, func(slot, _ string) bool {
				return address == mortal || address == testkit.Slots && len(slot) == 2 && slot >= "28"
			})
		}},
	} {
		for _, side := range test.sides {
			t.Run(name+" in "+side, func(t *testing.T) {
				proxy.SetFault(editSide(side, test.edit))
				check := func(what string, s source.Source, want []chain.Change) {
					got, err := s.Derive(t.Context(), request)
					testkit.OK(t, err)
					sameChanges(t, what, got.Changes, want)
				}
				if side != "" {
					check("trace", sourcesOn(guessed.node, guessed.report).trace, traceable(right))
					return
				}
				check("replay", sourcesOn(guessed.node, guessed.report).replay, right.Changes)
				check("replay of a public network", sourcesOn(public.node, public.report).replay, right.Changes)
			})
		}
	}
}

// One wrong value in sixty is likely to be missed by a sample, but not once the node has been caught.
func TestANodeStaysDistrusted(t *testing.T) {
	t.Parallel()
	geth := testkit.NewChain(t, devnet.Config{})
	first, second := addLargeBlock(geth), geth.Add(slots("fill", 0, 60, 9)).NumberU64()
	proxy := nodes.NewProxy(t, geth.HTTPURL())
	s := newSources(t, proxy.HTTPURL(), nil)
	for side, faulty := range map[string]source.Source{"pre": s.trace, "": s.replay} {
		proxy.SetFault(nil)
		want := testkit.Must(faulty.Derive(t.Context(), s.requestAt(t, second)))
		proxy.SetFault(editSide(side, func(_ int, address common.Address, account object) {
			if address == testkit.Addr(1) {
				account["balance"] = plus(account["balance"], -1)
			}
		}))
		testkit.Must(faulty.Derive(t.Context(), s.requestAt(t, first)))
		for slot := range byte(8) {
			proxy.SetFault(editSide(side, func(_ int, address common.Address, account object) {
				if address == testkit.Slots {
					account["storage"].(object)[common.Hash{31: 10 + slot}.Hex()] = "0x77"
				}
			}))
			sameChanges(t, faulty.Name(), testkit.Must(faulty.Derive(t.Context(), s.requestAt(t, second))).Changes, want.Changes)
		}
	}
}

// credit makes the node's balance of an account higher after one block than its transactions leave it.
func credit(block common.Hash, address common.Address, wei int64) nodes.Fault {
	return nodes.Edit("eth_getBalance", func(c *nodes.Call) {
		if c.Param(0) == lower(address) && bytes.Contains(c.Params, []byte(block.Hex())) {
			c.Answer(`"` + plus(strings.Trim(string(c.Result), `"`), wei) + `"`)
		}
	})
}

// countReads counts the state reads of the latest round trip that had any.
func countReads(count *atomic.Int64) nodes.Fault {
	return func(x *nodes.Exchange) {
		if bytes.Contains(x.Calls[0].Params, []byte("blockHash")) {
			count.Store(int64(len(x.Calls)))
		}
	}
}

func together(faults ...nodes.Fault) nodes.Fault {
	return func(x *nodes.Exchange) {
		for _, fault := range faults {
			fault(x)
		}
	}
}

func TestWhatChainsPayOutsideTheirDiffs(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	geth := testkit.NewChainWithID(t, 137)
	number := addLargeBlock(geth)
	proxy := nodes.NewProxy(t, geth.HTTPURL())
	probed := newSources(t, proxy.HTTPURL(), geth.Rules())
	request, right := probed.requestAt(t, number), checkChain(t, geth.Node, geth.Rules())[number]

	editTx := func(fields object) nodes.Fault {
		return editBlock(func(block object) {
			for key, value := range fields {
				block["transactions"].([]any)[0].(object)[key] = value
			}
		})
	}
	// The slots are those that Arbitrum's nodes use.
	arbOSNames := func(offset string) nodes.Fault {
		return together(editBlock(func(block object) { block["miner"] = "0xa4b000000000000000000073657175656e636572" }),
			nodes.Edit("eth_getStorageAt", func(c *nodes.Call) {
				if c.Param(0) == "0xa4b05fffffffffffffffffffffffffffffffffff" &&
					c.Param(1) == "0x15fed0451499512d95f3ec5a41c878b9de55f21878b5b4e190d4667ec709b4"+offset {
					c.Answer(`"` + common.BytesToHash(stranger[:]).Hex() + `"`)
				}
			}))
	}
	escrow := common.BytesToAddress(crypto.Keccak256([]byte("retryable escrow"), common.Hash{7}.Bytes()))
	for name, test := range map[string]struct {
		account string
		named   nodes.Fault
	}{
		"the fee recipient":      {account: geth.Head().Coinbase().Hex()},
		"OP's base fee":          {account: "0x4200000000000000000000000000000000000019"},
		"OP's L1 fee":            {account: "0x420000000000000000000000000000000000001A"},
		"OP's operator fee":      {account: "0x420000000000000000000000000000000000001B"},
		"Scroll's fees":          {account: "0x5300000000000000000000000000000000000005"},
		"BSC's fees":             {account: "0xffffFFFfFFffffffffffffffFfFFFfffFFFfFFfE"},
		"Bor's burn":             {account: "0x7A8ed27F4C30512326878652d20fC85727401854"},
		"a retryable's refund":   {stranger.Hex(), editTx(object{"type": "0x68", "refundTo": stranger})},
		"its beneficiary":        {stranger.Hex(), editTx(object{"type": "0x69", "refundTo": heir, "beneficiary": stranger})},
		"its escrow":             {escrow.Hex(), editTx(object{"type": "0x68", "refundTo": heir, "ticketId": common.Hash{7}})},
		"Arbitrum's network fee": {stranger.Hex(), arbOSNames("03")},
		"its infrastructure fee": {stranger.Hex(), arbOSNames("06")},
		"its L1 fee":             {"0xA4B00000000000000000000000000000000000f6", arbOSNames("03")},
		// Its withdrawal must keep its amount.
		"a refund to a withdrawal's recipient": {payee(0).Hex(), editTx(object{"type": "0x68", "refundTo": payee(0)})},
	} {
		t.Run(name, func(t *testing.T) {
			address, s := common.HexToAddress(test.account), sourcesOn(probed.node, probed.report)
			var reads atomic.Int64
			faults := []nodes.Fault{credit(request.Hash, address, 9), countReads(&reads)}
			if test.named != nil {
				faults = append(faults, test.named)
			}
			proxy.SetFault(together(faults...))
			left := geth.State(geth.Head()).GetBalance(address).ToBig()
			withStep := func(changes []chain.Change) []chain.Change {
				changes = append(slices.Clone(changes), chain.Change{
					Step: chain.Step{Phase: chain.SystemAfter}, Address: address, Field: chain.Balance,
					Previous: left.Bytes(), Value: new(big.Int).Add(left, big.NewInt(9)).Bytes(),
				})
				chain.SortChanges(changes)
				return changes
			}
			for range 2 {
				sameChanges(t, "trace", testkit.Must(s.trace.Derive(t.Context(), request)).Changes, withStep(traceable(right)))
				if reads.Load() >= 50 {
					t.Errorf("the audit made %d reads, though only the expected account differs", reads.Load())
				}
			}
			if test.named == nil {
				sameChanges(t, "replay", testkit.Must(s.replay.Derive(t.Context(), request)).Changes, withStep(right.Changes))
			}
		})
	}
}

func TestRulesAreHeldAgainstTheStateAfterTheBlock(t *testing.T) {
	t.Parallel()
	geth := testkit.NewChain(t, devnet.Config{})
	block := geth.Add(slots("set", 1, 7), testkit.Pay(0, stranger, 1))
	proxy := nodes.NewProxy(t, geth.HTTPURL())
	for _, genesis := range []*params.ChainConfig{nil, geth.Rules()} {
		proxy.SetFault(credit(block.Hash(), stranger, 2))
		s := newSources(t, proxy.HTTPURL(), genesis)
		request := s.requestAt(t, 1)
		got, want := summary(testkit.Must(s.replay.Derive(t.Context(), request)), stranger), []string{"tx1 balance 0>1", "system balance 1>3"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}

		proxy.SetFault(nodes.Edit("eth_getStorageAt", func(c *nodes.Call) { c.Replace(common.Hash{31: 7}.Hex(), common.Hash{31: 8}.Hex()) }))
		_, err := s.replay.Derive(t.Context(), request)
		expectMismatch(t, err, source.ErrMismatch, "another nonce, code or slot")
	}
}

// Gnosis Chain pays them in a token.
func TestWithdrawalsThatMoveNoEther(t *testing.T) {
	t.Parallel()
	geth := testkit.NewChain(t, devnet.Config{})
	block := geth.Add(testkit.Pay(0, stranger, 1), testkit.Withdraw(stranger, 1))
	proxy := nodes.NewProxy(t, geth.HTTPURL())
	proxy.SetFault(credit(block.Hash(), stranger, -params.GWei))
	s := newSources(t, proxy.HTTPURL(), nil)
	if got := summary(testkit.Must(s.trace.Derive(t.Context(), s.requestAt(t, 1))), stranger); !slices.Equal(got, []string{"tx0 balance 0>1"}) {
		t.Errorf("got %q, want the transaction alone", got)
	}
}

// The blocks before the large one have what might pass for a difference, and would have everything read.
func TestAnHonestNodeIsOnlySampled(t *testing.T) {
	t.Parallel()
	for _, rules := range []*params.ChainConfig{upTo("Shanghai"), devnet.MainnetRules()} {
		geth := testkit.NewChain(t, devnet.Config{Genesis: testkit.Genesis(rules)})
		empty := geth.Add().NumberU64()
		geth.Add(factory("create").Paying(5), destroy, factory("createAndSpare", heir),
			testkit.Invoke(0, params.WithdrawalQueueAddress, bytes.Repeat([]byte{7}, 56)).Paying(1))
		var block txs
		for i := range 2 * payments {
			block = append(block, testkit.Tx{From: i % 10, To: new(payee(i)), Value: 1, Gas: params.TxGas})
		}
		large := geth.Add(append(block, slots("fill", 0, 100, 1), testkit.Invoke(0, testkit.Forwarder, contracts.Forwarder.Call("pay", heir)).Paying(1))...)
		proxy := nodes.NewProxy(t, geth.HTTPURL())
		s := newSources(t, proxy.HTTPURL(), nil)
		for _, each := range []source.Source{s.replay, s.trace} {
			cost := func(number uint64) nodes.Traffic {
				request := s.requestAt(t, number)
				proxy.TakeTraffic()
				testkit.Must(each.Derive(t.Context(), request))
				return proxy.TakeTraffic()
			}
			cost(empty + 1)
			cost(large.NumberU64()) // which caches its code
			// An empty block's calls are no audit's, but for the two of its fee recipient.
			traffic, others := cost(large.NumberU64()), ingesttest.CountCalls(cost(empty))-2
			reads := ingesttest.CountCalls(traffic) - traffic.Calls["debug_traceBlockByHash"] - others
			if reads < 30 || reads >= 50 || traffic.RoundTrips > 3 {
				t.Errorf("%s: %d more reads and %d round trips, want 30 to 49 and at most 3", each.Name(), reads, traffic.RoundTrips)
			}
		}
	}
}

func TestMainnetBlocksAreOnlySampled(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	for _, block := range testkit.Must(mainnet.LoadAll(shareddata.Path(t, "mainnet"))) {
		proxy, s := playMainnet(t, block)
		var reads atomic.Int64
		proxy.SetFault(countReads(&reads))
		request := source.Request{Block: ingesttest.Block(block.Block, block.Receipts), Ancestor: block.Ancestor}
		var all []*chain.Derived
		for _, each := range []source.Source{s.replay, s.trace} {
			all = append(all, testkit.Must(each.Derive(t.Context(), request)))
			// On this chain the audit is the last round trip, whole.
			if reads.Load() < 30 || reads.Load() >= 50 {
				t.Errorf("%s of block %d: the audit made %d reads, want 30 to 49", each.Name(), block.Number(), reads.Load())
			}
			t.Logf("%s of block %d: %d reads", each.Name(), block.Number(), reads.Load())
		}
		sameChanges(t, fmt.Sprint("trace of block ", block.Number()), all[1].Changes, traceable(all[0]))
	}
}
