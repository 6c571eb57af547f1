package manual

import (
	"bytes"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/testkit"
)

// pattern is what surrounds the holder in a balance's last preimage.
type pattern struct {
	before, after []byte
	offset        hexutil.Uint64
}

func pad(n byte) []byte { return common.Hash{31: n}.Bytes() }

// solidity is the pattern of a mapping at slot p.
func solidity(p byte) pattern { return pattern{before: make([]byte, 12), after: pad(p)} }

func (p pattern) slot(holder common.Address) common.Hash {
	hash := crypto.Keccak256Hash(p.before, holder[:], p.after).Big()
	return common.BigToHash(hash.Add(hash, big.NewInt(int64(p.offset))))
}

func (p pattern) holder(change testkit.SlotUpdate) (common.Address, bool) {
	if len(change.Preimages) == 0 {
		return common.Address{}, false
	}
	rest, starts := bytes.CutPrefix(change.Preimages[len(change.Preimages)-1], p.before)
	holder, ends := bytes.CutSuffix(rest, p.after)
	return common.BytesToAddress(holder), starts && ends && len(holder) == common.AddressLength && change.Offset == p.offset
}

// learnPattern is step 1, without the source. It takes the token's last `exact` transfer.
func (r *recipe) learnPattern(token common.Address) pattern {
	var paid testkit.Transfer
	var number uint64
	for _, it := range r.read(r.request(`"kinds"`, "<token>", token.Hex())).Items {
		if t := testkit.Must(it.Transfer()); t.Backing == "exact" {
			paid, number = t, it.Number
		}
	}
	var found []pattern
	for _, it := range r.read(r.request("<its to>", "<its to>", paid.To.Hex(), "<its blockNumber>", hexutil.EncodeUint64(number), "<token>", token.Hex())).Items {
		update := testkit.Must(it.Update())
		for _, change := range update.StorageUpdate[token] {
			if rise := new(big.Int).Sub(change.Value.Big(), change.Previous.Big()); *update.TransactionHash == *paid.TransactionHash && rise.Cmp(paid.Amount.ToInt()) == 0 {
				before, after, _ := bytes.Cut(change.Preimages[len(change.Preimages)-1], paid.To[:])
				found = append(found, pattern{before, after, change.Offset})
			}
		}
	}
	if len(found) != 1 {
		r.t.Fatalf("%d slots rose by the amount", len(found))
	}
	return found[0]
}

// index has the indexer's two tables.
type index struct {
	*recipe
	pattern
	token   common.Address
	values  map[common.Hash]common.Hash
	holders map[common.Hash]common.Address
	feed    *testkit.Feed
	marker  testkit.Item
}

// newIndex is step 2.
func newIndex(r *recipe, token common.Address, p pattern) *index {
	x := &index{recipe: r, pattern: p, token: token, values: map[common.Hash]common.Hash{}, holders: map[common.Hash]common.Address{}}
	x.subscribe(nil)
	x.marker = x.feed.Take(r.t, 1)[0]
	return x
}

func (x *index) subscribe(cursor any) {
	subscribe := x.request("eth_subscribe", "<token>", x.token.Hex())
	subscribe.filter()["cursor"] = cursor
	x.feed = subscribe.open(x.t, x.server.Addr)
}

// snapshot is step 3.
func (x *index) snapshot() {
	fill := []string{"<token>", x.token.Hex(), "<the marker's blockNumber>", hexutil.EncodeUint64(x.marker.Number), "<the marker's blockHash>", x.marker.Block.Hex()}
	for _, log := range result[[]types.Log](x.t, x.server.Addr, x.request("eth_getLogs", fill...)) {
		holder := common.BytesToAddress(log.Topics[2][:])
		slot := x.slot(holder)
		x.holders[slot], x.values[slot] = holder, result[common.Hash](x.t, x.server.Addr, x.request("eth_getStorageAt", append(fill, "<slot>", slot.Hex())...))
	}
}

// applyUntil is step 4.
func (x *index) applyUntil(end testkit.Block) {
	for _, it := range x.feed.Until(x.t, end) {
		if it.Marker {
			x.marker = it
		}
		for slot, change := range testkit.Must(it.Update()).StorageUpdate[x.token] {
			x.values[slot] = change.Value
			if holder, fits := x.holder(change); fits {
				x.holders[slot] = holder
			}
		}
	}
}

func (x *index) balances() testkit.Sums[common.Address] {
	balances := testkit.Sums[common.Address]{}
	for slot, holder := range x.holders {
		balances.Add(holder, x.values[slot].Big())
	}
	return balances
}

// audit compares the balances with the token's own answers for all the accounts that a test uses.
func (x *index) audit() {
	x.t.Helper()
	want := testkit.Sums[common.Address]{}
	for account := range 10 {
		want.Add(testkit.Addr(account), x.balanceOf(x.token, testkit.Addr(account), "latest"))
	}
	x.equal("the balances", x.balances(), want)
}

func indexerOfAToken(r *recipe) {
	token, a, b, c, d := testkit.Token, testkit.Addr(1), testkit.Addr(2), testkit.Addr(3), testkit.Addr(4)
	first := r.extend(invoke(0, token, "mint", wallet, 5))
	slots := r.Want(testkit.Query{Stream: testkit.Updates, Keys: []hexutil.Bytes{wallet[:]}}, first)[0].Fields()["storageUpdate"].(map[string]any)
	r.equal("the sample", decode[any](r.value(`"previous"`)), slots[hexutil.Encode(token[:])])

	// The spender pays itself, so its allowance changes by the amount too.
	fork := r.extend(invoke(0, token, "mint", a, 100), invoke(1, token, "approve", b, 50), invoke(2, token, "transferFrom", a, b, 10))
	p := r.learnPattern(token)
	r.equal("the pattern", p, solidity(0))

	r.extend(invoke(1, token, "transfer", c, 20))
	x := newIndex(r, token, p)
	moved := r.extend(invoke(1, token, "transfer", d, 30), invoke(1, token, "approve", payer, 8)) // while the snapshot is read
	x.snapshot()
	x.applyUntil(moved)
	x.audit()

	// The snapshot's own block is abandoned.
	x.applyUntil(r.follow(r.On(fork, invoke(2, token, "transferFrom", a, d, 4))))
	x.audit()

	r.crash()
	whileAway := r.follow(r.On(fork, invoke(2, token, "transfer", c, 10)))
	x.subscribe(x.marker.Cursor)
	x.applyUntil(whileAway)
	x.audit()
}

func indexerOfAFeeToken(r *recipe) {
	token := r.deploy(contracts.FeeToken)
	r.extend(invoke(0, token, "mint", payer, 1000), invoke(0, token, "transfer", wallet, 100))
	x := newIndex(r, token, r.learnPattern(token))
	x.snapshot()
	x.applyUntil(r.extend(invoke(0, token, "transfer", wallet, 100)))
	x.audit()
	r.equal("what two transfers of 100 delivered", x.balances()[wallet], 180)
}

// One contract has all the layouts, and logs nothing. Each pattern must find its own mapping and no other.
func indexerOfEachLayout(r *recipe) {
	patterns := map[string]pattern{
		"setFlat":      solidity(0),
		"setMember":    {before: make([]byte, 12), after: pad(2), offset: 2},
		"setSlotFirst": {before: slices.Concat(pad(5), make([]byte, 12))},
		"setPacked":    {after: common.LeftPadBytes([]byte{0x5e, 0xed}, 12)},
	}
	for method, p := range patterns {
		x, fork := newIndex(r, testkit.Layouts, p), r.Head()
		set := func(method string, args ...any) testkit.Tx {
			return testkit.Invoke(0, testkit.Layouts, contracts.Layouts.Call(method, args...))
		}
		value := 1 + int(fork.NumberU64())
		txs := []testkit.Tx{set(method, wallet, value), set("setNested", payer, payer, value)}
		for other := range patterns {
			if other != method {
				txs = append(txs, set(other, payer, value))
			}
		}
		x.applyUntil(r.extend(set(method, testkit.Addr(2), value)))
		x.applyUntil(r.follow(r.On(fork, txs...)))
		stored := testkit.Result[common.Hash](r.t, r.NodeAddr(), "eth_getStorageAt", testkit.Layouts, p.slot(wallet), "latest")
		r.equal("what "+method+" stored", stored.Big(), value)
		r.equal("the balances of "+method, x.balances(), testkit.Sums[common.Address]{wallet: stored.Big()})
	}
}

func indexerOfAConstantHolder(r *recipe) {
	token, treasury := r.deploy(contracts.Constants), common.HexToAddress("0x7ea5")
	x := newIndex(r, token, solidity(0))
	x.applyUntil(r.extend(testkit.Invoke(0, token, contracts.Constants.Call("payTreasury", 3))))
	r.equal("the holders that preimages give", len(x.holders), 0)
	x.holders[x.slot(treasury)] = treasury
	r.equal("the balances", x.balances(), testkit.Sums[common.Address]{treasury: big.NewInt(3)})
}
