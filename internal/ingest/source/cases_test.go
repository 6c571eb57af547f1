package source_test

import (
	"bytes"
	"fmt"
	"math/big"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/ingest/trace"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/load"
)

var (
	stranger = common.HexToAddress("0x5700000000000000000000000000000000000001")
	heir     = common.HexToAddress("0x5700000000000000000000000000000000000002")
)

func slots(method string, args ...any) testkit.Tx {
	return testkit.Invoke(0, testkit.Slots, contracts.Slots.Call(method, args...))
}

func layouts(method string, args ...any) testkit.Tx {
	return testkit.Invoke(0, testkit.Layouts, contracts.Layouts.Call(method, args...))
}

// factory calls the Factory with a salt, which the Mortal's address depends on.
func factory(method string, args ...any) testkit.Tx {
	return testkit.Invoke(0, testkit.Factory, contracts.Factory.Call(method, append([]any{common.Hash{}}, args...)...))
}

func mortalAt(salt common.Hash) common.Address {
	return crypto.CreateAddress2(testkit.Factory, salt, crypto.Keccak256(contracts.Mortal.Creation))
}

var (
	mortal  = mortalAt(common.Hash{})
	destroy = testkit.Invoke(0, mortal, contracts.Mortal.Call("destroy", heir))
	spare   = testkit.Invoke(0, testkit.Factory, contracts.Factory.Call("destroyAndRevert", mortal, heir))
)

func delegate(to common.Address, data []byte) testkit.Tx {
	return testkit.Tx{From: 1, To: new(testkit.Addr(1)), Delegate: &to, Data: data}
}

// upTo returns mainnet's rules without the forks after one.
func upTo(fork string) *params.ChainConfig {
	rules := devnet.MainnetRules()
	times := []**uint64{&rules.ShanghaiTime, &rules.CancunTime, &rules.PragueTime, &rules.OsakaTime, &rules.BPO1Time, &rules.BPO2Time}
	for _, later := range times[slices.Index([]string{"Shanghai", "Cancun", "Prague", "Osaka"}, fork)+1:] {
		*later = nil
	}
	return rules
}

// summary lists an account's changes briefly: the step, what changed, and the values of all but code.
func summary(changes *chain.Derived, address common.Address) (lines []string) {
	for _, c := range changes.Changes {
		if c.Address != address {
			continue
		}
		step := c.Phase.Cause()
		if c.Phase == chain.Transaction {
			step = fmt.Sprint("tx", c.TxIndex)
		}
		values := fmt.Sprint(new(big.Int).SetBytes(c.Previous), ">", new(big.Int).SetBytes(c.Value))
		switch {
		case c.Field == chain.Nonce:
			lines = append(lines, step+" nonce "+values)
		case c.Field == chain.Balance && len(c.Value) > 8:
			// A sender's, which pays for gas. The state root vouches for it.
		case c.Field == chain.Balance:
			lines = append(lines, step+" balance "+values)
		case c.Field == chain.Storage:
			lines = append(lines, fmt.Sprint(step, " slot ", c.Slot.Big(), " ", values))
		case c.Destroyed:
			lines = append(lines, step+" destroyed")
		case len(c.Value) == 0:
			lines = append(lines, step+" code cleared")
		default:
			lines = append(lines, step+" code set")
		}
	}
	return lines
}

type txs = []testkit.Tx

// Each case runs on a geth, whose rules are guessed. Replay must give the state
// root, with a tracer and without; trace must agree with it; and the last block
// must hold just the wanted changes of one account.
func TestChangesOnGeth(t *testing.T) {
	t.Parallel()
	born := []string{"tx0 nonce 0>1", "tx0 balance 0>5", "tx0 code set", "tx0 slot 0 0>1"}
	for name, test := range map[string]struct {
		rules   *params.ChainConfig
		earlier txs
		block   txs
		watch   common.Address
		want    []string
	}{
		"a slot set to zero": {
			earlier: txs{slots("set", 1, 7)}, block: txs{slots("set", 1, 0)},
			watch: testkit.Slots, want: []string{"tx0 slot 1 7>0"},
		},
		"writes that are undone": {
			block: txs{slots("setAndRevert", 1, 7), slots("setInRevertedCall", 1, 7), slots("setAndRestore", 1, 7)},
			watch: testkit.Slots,
		},
		"one slot in several transactions": {
			block: txs{slots("set", 1, 7), slots("setAndRestore", 1, 8), slots("set", 1, 9), slots("set", 1, 0)},
			watch: testkit.Slots, want: []string{"tx0 slot 1 0>7", "tx2 slot 1 7>9", "tx3 slot 1 9>0"},
		},
		"an account is delegated and called at once": {
			block: txs{delegate(testkit.Slots, contracts.Slots.Call("set", 3, 4))},
			watch: testkit.Addr(1), want: []string{"tx0 nonce 0>2", "tx0 code set", "tx0 slot 3 0>4"},
		},
		"a delegation is cleared": {
			earlier: txs{delegate(testkit.Slots, contracts.Slots.Call("set", 3, 4))}, block: txs{delegate(common.Address{}, nil)},
			watch: testkit.Addr(1), want: []string{"tx0 nonce 2>4", "tx0 code cleared"},
		},
		"a new contract's SELFDESTRUCT is reverted": {
			block: txs{factory("createAndSpare", heir).Paying(5)}, watch: mortal, want: born,
		},
		"that contract is then emptied, and given a withdrawal": {
			block: txs{factory("createAndSpare", heir).Paying(5), destroy, testkit.Withdraw(mortal, 1)},
			watch: mortal, want: append(born[:4:4], "tx1 balance 5>0", "withdrawal balance 0>1000000000"),
		},
		"that contract was funded before, and gets a withdrawal": {
			block: txs{testkit.Pay(0, mortal, 2), factory("createAndSpare", heir).Paying(5), testkit.Withdraw(mortal, 1)},
			watch: mortal,
			want: []string{
				"tx0 balance 0>2", "tx1 nonce 0>1", "tx1 balance 2>7", "tx1 code set", "tx1 slot 0 0>1", "withdrawal balance 7>1000000007",
			},
		},
		"an older contract self-destructs after Cancun": {
			earlier: txs{factory("create").Paying(5)}, block: txs{destroy},
			watch: mortal, want: []string{"tx0 balance 5>0"},
		},
		"an older contract self-destructs before Cancun": {
			rules: upTo("Shanghai"), earlier: txs{factory("create").Paying(5)}, block: txs{destroy},
			watch: mortal, want: []string{"tx0 nonce 1>0", "tx0 balance 5>0", "tx0 destroyed"},
		},
		"its SELFDESTRUCT is reverted before Cancun": {
			rules: upTo("Shanghai"), earlier: txs{factory("create").Paying(5)}, block: txs{spare}, watch: mortal,
		},
		"it is destroyed and made again in one block": {
			rules: upTo("Shanghai"), earlier: txs{factory("create").Paying(5)}, block: txs{destroy, factory("create")},
			watch: mortal,
			want:  []string{"tx0 nonce 1>0", "tx0 balance 5>0", "tx0 destroyed", "tx1 nonce 0>1", "tx1 code set", "tx1 slot 0 0>1"},
		},
		"a funded address is created and destroyed at once": {
			earlier: txs{testkit.Pay(0, mortal, 2)}, block: txs{factory("createAndDestroy", heir).Paying(5)},
			watch: mortal, want: []string{"tx0 balance 2>0"},
		},
		"Amsterdam keeps the balance of a contract that is its own heir": {
			rules: devnet.AmsterdamRules(), block: txs{factory("createAndDestroy", mortal).Paying(5)},
			watch: mortal, want: []string{"tx0 balance 0>5"},
		},
		"nothing is sent to an unused address": {block: txs{testkit.Pay(0, stranger, 0)}, watch: stranger},
		"an unused address is read, and later paid": {
			block: txs{testkit.Pay(0, stranger, 0), testkit.Pay(0, stranger, 1), testkit.Pay(0, stranger, 2)},
			watch: stranger, want: []string{"tx1 balance 0>1", "tx2 balance 1>3"},
		},
		"two withdrawals to one address": {
			block: txs{testkit.Pay(0, stranger, 1), testkit.Withdraw(stranger, 2), testkit.Withdraw(heir, 0), testkit.Withdraw(stranger, 3)},
			watch: stranger, want: []string{"tx0 balance 0>1", "withdrawal balance 1>5000000001"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var cfg devnet.Config
			if test.rules != nil {
				cfg.Genesis = testkit.Genesis(test.rules)
			}
			geth := testkit.NewChain(t, cfg)
			geth.Add(test.earlier...)
			geth.Add(test.block...)
			if got := summary(checkChain(t, geth.Node, nil)[2], test.watch); !slices.Equal(got, test.want) {
				t.Errorf("got  %q\nwant %q", got, test.want)
			}
		})
	}
}

// The first blocks are ones that the rule sets' receipts agree on, and must not fix a wrong guess.
func TestRulesAreFoundOnDevelopmentChains(t *testing.T) {
	t.Parallel()
	// CLZ came with Osaka.
	clz := program.New().Push(1).Op(vm.CLZ).Push(0).Op(vm.SSTORE).Bytes()
	for name, rules := range map[string]*params.ChainConfig{
		"Shanghai": upTo("Shanghai"), "Cancun": upTo("Cancun"), "Prague": upTo("Prague"), "Osaka": devnet.MainnetRules(),
		"geth --dev": devnet.GethDevRules(), "Amsterdam": devnet.AmsterdamRules(),
	} {
		t.Run(name, func(t *testing.T) {
			geth := testkit.NewChain(t, devnet.Config{Genesis: testkit.Genesis(rules)})
			geth.Add()
			geth.Add(testkit.Pay(0, testkit.Addr(1), 1), testkit.Withdraw(stranger, 1))
			geth.Add(testkit.Tx{Data: clz}, factory("create").Paying(5), layouts("setNested", stranger, heir, 1))
			geth.Add(destroy, testkit.Invoke(2, testkit.Forwarder, contracts.Forwarder.Call("pay", stranger)).Paying(3))
			geth.Add()
			guessed := checkChain(t, geth.Node, nil)

			// As a public network, whose headers are checked and whose system calls are not confirmed.
			s := newSources(t, geth.HTTPURL(), rules)
			s.report.Rules.Public = true
			sameChanges(t, "with known rules", testkit.Must(s.replay.Derive(t.Context(), s.requestAt(t, 3))).Changes, guessed[3].Changes)
		})
	}
}

func TestRandomTraffic(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	for seed, rules := range []*params.ChainConfig{devnet.MainnetRules(), devnet.GethDevRules(), devnet.AmsterdamRules()} {
		geth := testkit.NewChain(t, devnet.Config{Genesis: testkit.Genesis(rules)})
		traffic := testkit.NewTraffic(geth, uint64(seed))
		traffic.MaxTxs = 12
		traffic.Extend(15)
		checkChain(t, geth.Node, nil)
	}
}

func TestSystemCalls(t *testing.T) {
	t.Parallel()
	geth := testkit.NewChain(t, devnet.Config{})
	// The queue gives out 16 withdrawal requests a block, so the next block reads two that no trace shows.
	request := testkit.Invoke(0, params.WithdrawalQueueAddress, bytes.Repeat([]byte{7}, 56)).Paying(1)
	geth.Add(slices.Repeat(txs{request}, 18)...)
	geth.Add()
	for number, changes := range checkChain(t, geth.Node, nil)[1:] {
		for contract, phase := range map[common.Address]chain.Phase{
			params.BeaconRootsAddress: chain.SystemBefore, params.HistoryStorageAddress: chain.SystemBefore,
			params.WithdrawalQueueAddress: chain.SystemAfter,
		} {
			if !slices.ContainsFunc(changes.Changes, func(c chain.Change) bool { return c.Address == contract && c.Phase == phase }) {
				t.Errorf("block %d has no change of %s in phase %d", number+1, contract, phase)
			}
		}
	}
}

func TestBlockHashesAreRead(t *testing.T) {
	t.Parallel()
	geth := testkit.NewChain(t, devnet.Config{})
	geth.Grow(3)
	code := program.New()
	for number := range 5 {
		code.Push(number).Op(vm.BLOCKHASH).Push(number).Op(vm.SSTORE)
	}
	geth.Add(testkit.Tx{Data: code.Bytes()})
	created := crypto.CreateAddress(testkit.Addr(0), 0)
	if got := summary(checkChain(t, geth.Node, nil)[4], created); len(got) != 1+4 {
		t.Errorf("want a nonce and the hashes of blocks 0 to 3, got %q", got)
	}
}

// No receipt shows the blob fee of a block without blobs, and the guessed rules have another schedule.
func TestBlobFeeOfGuessedRules(t *testing.T) {
	t.Parallel()
	genesis := testkit.Genesis(devnet.MainnetRules())
	schedule := *genesis.Config.BlobScheduleConfig
	schedule.Prague, schedule.BPO1, schedule.BPO2 = &params.BlobConfig{Target: 1, Max: 2, UpdateFraction: 1_000_000}, nil, nil
	genesis.Config.BlobScheduleConfig, genesis.Config.BPO1Time, genesis.Config.BPO2Time = &schedule, nil, nil
	genesis.ExcessBlobGas = new(uint64(20_000_000))
	geth := testkit.NewChain(t, devnet.Config{Genesis: genesis})
	geth.Add(testkit.Tx{Data: program.New().Op(vm.BLOBBASEFEE).Push(0).Op(vm.SSTORE).Bytes()})
	checkChain(t, geth.Node, nil)
}

func TestPreimages(t *testing.T) {
	t.Parallel()
	word := func(value any) []byte {
		if address, ok := value.(common.Address); ok {
			return common.LeftPadBytes(address[:], 32)
		}
		return common.BigToHash(big.NewInt(int64(value.(int)))).Bytes()
	}
	flat, outer := slices.Concat(word(stranger), word(0)), slices.Concat(word(stranger), word(1))
	chained := [][]byte{word(0)}
	for len(chained) < 20 {
		chained = append(chained, crypto.Keccak256(chained[len(chained)-1]))
	}
	plus := func(input string, offset *big.Int) common.Hash {
		return common.BigToHash(offset.Add(offset, crypto.Keccak256Hash([]byte(input)).Big()))
	}
	type slot struct {
		inputs [][]byte
		offset uint64
	}
	tests := []struct {
		name string
		tx   testkit.Tx
		want []slot
	}{
		{"nested", layouts("setNested", stranger, heir, 1), []slot{{[][]byte{outer, slices.Concat(word(heir), crypto.Keccak256(outer))}, 0}}},
		{"struct member", layouts("setMember", stranger, 1), []slot{{[][]byte{slices.Concat(word(stranger), word(2))}, 2}}},
		{"64 KiB is hashed", layouts("setAfterHashing", 64<<10, stranger, 1), []slot{{}, {[][]byte{flat}, 0}}},
		{"257 bytes are hashed", layouts("setAfterHashing", 257, stranger, 2), []slot{{}, {[][]byte{flat}, 0}}},
		{"256 bytes are hashed", layouts("setAfterHashing", 256, stranger, 2), []slot{{[][]byte{make([]byte, 256)}, 0}}},
		{"nothing is hashed", layouts("setAfterHashing", 0, stranger, 2), []slot{{[][]byte{{}}, 0}}},
		{"the list stops at 16", layouts("setChained", common.Hash{}, 20, 1), []slot{{chained[4:], 0}}},
		{"a reverted frame's hash", layouts("setAfterRevertedHash", []byte("a"), plus("a", new(big.Int)), 1), []slot{{[][]byte{[]byte("a")}, 0}}},
		{"an earlier step's hash", layouts("setAfterRevertedHash", []byte("b"), plus("a", new(big.Int)), 2), []slot{{}}},
		{"the greatest offset", layouts("setAfterRevertedHash", []byte("a"), plus("a", hexutil.MustDecodeBig("0xffffffffffffffff")), 1), []slot{{[][]byte{[]byte("a")}, 1<<64 - 1}}},
		{"one more", layouts("setAfterRevertedHash", []byte("a"), plus("a", hexutil.MustDecodeBig("0x10000000000000000")), 1), []slot{{}}},
		{"just below a hash", layouts("setAfterRevertedHash", []byte("a"), plus("a", big.NewInt(-1)), 1), []slot{{}}},
	}
	geth := testkit.NewChain(t, devnet.Config{})
	var block txs
	for _, test := range tests {
		block = append(block, test.tx)
	}
	geth.Add(block...)
	changes := checkChain(t, geth.Node, nil)[1]
	for i, test := range tests {
		var got []slot
		for _, c := range changes.Changes {
			if c.Address == testkit.Layouts && c.TxIndex == uint32(i) {
				got = append(got, slot{c.Preimages, c.Offset})
			}
		}
		slices.SortFunc(got, func(a, b slot) int { return len(a.inputs) - len(b.inputs) })
		if fmt.Sprintf("%x", got) != fmt.Sprintf("%x", test.want) {
			t.Errorf("%s:\ngot  %x\nwant %x", test.name, got, test.want)
		}
	}

	s := newSources(t, geth.HTTPURL(), nil)
	s.trace = trace.New(s.node, trace.Config{PreimageTracer: trace.ERC7562Tracer})
	sameChanges(t, trace.ERC7562Tracer, testkit.Must(s.trace.Derive(t.Context(), s.requestAt(t, 1))).Changes, traceable(changes))
}

func TestReplayReservesWhatABlockHashes(t *testing.T) {
	t.Parallel()
	const slots, bytesEach = 20, 16 * 256
	c := testkit.NewChain(t, devnet.Config{})
	block := c.Move(testkit.Must(load.Build(c.Node, load.NestedInputs(slots, nil))))
	s := newSources(t, c.HTTPURL(), nil)
	request, most := s.requestAt(t, block.NumberU64()), 0
	request.Reserve = func(bytes int) { most = max(most, bytes) }
	testkit.Must(s.replay.Derive(t.Context(), request))
	if most < slots*bytesEach || most > 2*slots*bytesEach {
		t.Errorf("it reserved %d bytes for %d of inputs", most, slots*bytesEach)
	}
}
