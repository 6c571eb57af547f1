package e2e

import (
	"fmt"
	"math/big"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
)

func layout(method string, args ...any) testkit.Tx {
	return testkit.Invoke(byCarol, testkit.Layouts, contracts.Layouts.Call(method, args...))
}

// path describes a slot by its inputs and offset, and works out the slot that they imply.
func path(offset uint64, inputs ...hexutil.Bytes) string {
	return slotPath(plus(crypto.Keccak256Hash(last(inputs)), new(big.Int).SetUint64(offset)), offset, inputs)
}

func slotPath(slot common.Hash, offset uint64, inputs []hexutil.Bytes) string {
	return fmt.Sprintf("\n%s = %v + %d", slot, inputs, offset)
}

func plus(hash common.Hash, n *big.Int) common.Hash { return common.BigToHash(n.Add(n, hash.Big())) }

// paths returns the path of each slot in storage updates, sorted.
func paths(items []testkit.Item) (all []string) {
	for _, it := range items {
		for _, slots := range testkit.Must(it.Update()).StorageUpdate {
			for slot, change := range slots {
				all = append(all, slotPath(slot, uint64(change.Offset), change.Preimages))
			}
		}
	}
	return sorted(all...)
}

func sorted(list ...string) []string { return slices.Sorted(slices.Values(list)) }

func byKey(key []byte) testkit.Query {
	return testkit.Query{Stream: testkit.Updates, Keys: []hexutil.Bytes{key}}
}

func TestWatchingAnAddressFindsItsSlotsInEveryLayoutAndNoOthers(t *testing.T) {
	t.Parallel()
	var txs []testkit.Tx
	for _, who := range of(alice, bob) {
		txs = append(txs,
			layout("setFlat", who, 1), layout("setMember", who, 1), layout("push", who, 1), layout("push", who, 2),
			layout("setNested", who, stranger, 1), layout("setNested", stranger, who, 1),
			layout("setSlotFirst", who, 1), layout("setPacked", who, 1),
			testkit.Invoke(byCarol, testkit.Token, contracts.Token.Call("approve", who, 1)))
	}
	me, other := padded(alice), padded(stranger)
	nested := func(outer, inner common.Hash) string {
		first := concat(outer, word(1))
		return path(0, first, concat(inner, crypto.Keccak256Hash(first)))
	}
	list := concat(me, word(3))
	aligned := []string{
		path(0, concat(me, word(0))),
		path(2, concat(me, word(2))),
		path(0, list), path(0, list), // the length, at each push
		path(0, list, crypto.Keccak256(list)), path(1, list, crypto.Keccak256(list)),
		nested(me, other), nested(other, me), nested(padded(carol), me),
		path(0, concat(word(5), me)),
	}
	packed := path(0, slices.Concat(alice[:], common.LeftPadBytes([]byte{0x5e, 0xed}, 12)))

	got := observe(t, inprocess.NewRig(t), txs, byKey(alice[:]), byKey(me[:]), byKey(list), byKey(alice[:19]))
	testkit.Equal(t, "an address matches anywhere in an input", paths(got[0]), sorted(append(aligned, packed)...)...)
	testkit.Equal(t, "a word must be aligned", paths(got[1]), sorted(aligned...)...)
	testkit.Equal(t, "a whole input", paths(got[2]), sorted(aligned[2:6]...)...)
	testkit.Equal(t, "any other length must be the whole input", paths(got[3]))
}

func TestWhichHashesAreKnown(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	input := hexutil.Bytes("hashed in a call that reverts")
	hash := crypto.Keccak256Hash(input)
	farthest, tooFar := plus(hash, new(big.Int).SetUint64(1<<64-1)), plus(hash, new(big.Int).Lsh(common.Big1, 64))
	below := plus(hash, big.NewInt(-1))
	flat := path(0, concat(padded(alice), word(0)))
	unresolved := func(slot common.Hash) string { return slotPath(slot, 0, nil) }
	links := []hexutil.Bytes{word(1).Bytes()}
	for len(links) < 20 {
		links = append(links, crypto.Keccak256(last(links)))
	}
	for _, c := range []struct {
		name string
		txs  []testkit.Tx
		want []string
	}{
		{"a key of any length", []testkit.Tx{layout("setNamed", "é", 1)}, []string{path(0, append([]byte("é"), word(4).Bytes()...))}},
		{"256 bytes", []testkit.Tx{layout("setAfterHashing", 256, alice, 1)}, []string{path(0, make([]byte, 256)), flat}},
		{"257 bytes", []testkit.Tx{layout("setAfterHashing", 257, alice, 2)}, []string{unresolved(crypto.Keccak256Hash(make([]byte, 257))), flat}},
		{"a reverted frame", []testkit.Tx{layout("setAfterRevertedHash", []byte(input), hash, 1)}, []string{path(0, input)}},
		{"the greatest offset", []testkit.Tx{layout("setAfterRevertedHash", []byte(input), farthest, 1)}, []string{path(1<<64-1, input)}},
		{"past the greatest offset", []testkit.Tx{layout("setAfterRevertedHash", []byte(input), tooFar, 1)}, []string{unresolved(tooFar)}},
		{"below a hash", []testkit.Tx{layout("setAfterRevertedHash", []byte(input), below, 1)}, []string{unresolved(below)}},
		{"at most 16 inputs", []testkit.Tx{layout("setChained", word(1), 20, 1)}, []string{path(0, links[4:]...)}},
		{"another step's hash", []testkit.Tx{layout("hashAndRevert", []byte(input)), layout("setAfterRevertedHash", []byte{1}, hash, 2)}, []string{unresolved(hash)}},
	} {
		got := observe(t, r, c.txs, testkit.Query{Stream: testkit.Updates, Accounts: of(testkit.Layouts)})[0]
		testkit.Equal(t, c.name, paths(got), sorted(c.want...)...)
	}
}

// The slots are worked out as docs/api.md says.
func TestASlotThatTheCompilerHashedHasNoPreimage(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	deployed := r.Follow(r.On(r.Sync(), testkit.Tx{From: byCarol, Data: contracts.Constants.Creation}))
	contract := r.Chain.Chain().GetReceiptsByHash(deployed.Hash())[0].ContractAddress
	call := func(method string, args ...any) testkit.Tx {
		return testkit.Invoke(byCarol, contract, contracts.Constants.Call(method, args...))
	}
	treasury := common.HexToAddress("0x7ea5")
	entry := concat(padded(treasury), word(0))
	balance, firstItem := crypto.Keccak256Hash(entry), crypto.Keccak256Hash(word(1).Bytes())
	secondItem := plus(firstItem, big.NewInt(1))
	queries := []testkit.Query{
		{Stream: testkit.Updates, Keys: []hexutil.Bytes{treasury[:], word(1).Bytes()}},
		{Stream: testkit.Updates, Slots: []common.Hash{balance, firstItem, secondItem}, Accounts: of(contract)},
	}

	got := observe(t, r, []testkit.Tx{call("payTreasury", 1), call("push", 1), call("push", 2)}, queries...)
	testkit.Equal(t, "by key", paths(got[0]))
	testkit.Equal(t, "by slot", paths(got[1]), sorted(slotPath(balance, 0, nil), slotPath(firstItem, 0, nil), slotPath(secondItem, 0, nil))...)

	for _, items := range observe(t, r, []testkit.Tx{call("pay", treasury, 1)}, queries...) {
		testkit.Equal(t, "the same slot, with its key in the call", paths(items), path(0, entry))
	}
}
