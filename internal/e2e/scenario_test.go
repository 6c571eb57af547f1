package e2e_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/rlp"
	"github.com/ethereum/go-ethereum/rpc"
	"github.com/ethereum/go-ethereum/trie"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

func TestOneScenarioOnEachNode(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	geth := func(t *testing.T) string {
		node, err := devnet.Start(devnet.Config{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { node.Close() })
		return node.WSURL()
	}
	anvil := func(t *testing.T) string { return nodes.Anvil(t).WSURL() }
	hardhat := func(t *testing.T) string { return nodes.Hardhat(t).WSURL() }
	for _, test := range []struct {
		node, mode string
		start      func(*testing.T) string
	}{
		{"geth", "auto", geth}, {"geth", "trace", geth}, {"anvil", "auto", anvil}, {"anvil", "trace", anvil}, {"Hardhat", "auto", hardhat},
	} {
		t.Run(test.node+"/"+test.mode, func(t *testing.T) {
			s := newScenario(t, test.node, test.start(t), test.mode)
			s.play()
			if s.removals == 0 {
				t.Error("the re-org removed no receipt")
			}
		})
	}
}

// scenario drives any node by JSON-RPC alone. It keeps what a client of ethpush
// would know, and after each block compares that with the node's own reads.
type scenario struct {
	t                 *testing.T
	kind              string
	node              *rpc.Client
	chainID           hexutil.U256
	receipts, updates *testkit.Feed

	standing []testkit.Item // the receipts that have not been removed
	removals int
	accounts map[common.Address]*knownAccount
}

type knownAccount struct {
	fields  map[string]string // by the method that reads one
	storage map[common.Hash]common.Hash
}

var fieldReaders = map[string]string{
	"nonceUpdate": "eth_getTransactionCount", "balanceUpdate": "eth_getBalance", "codeUpdate": "eth_getCode",
}

func newScenario(t *testing.T, kind, url, mode string) *scenario {
	s := &scenario{t: t, kind: kind, accounts: map[common.Address]*knownAccount{}}
	var err error
	if s.node, err = rpc.DialContext(t.Context(), url); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.node.Close)
	s.call(&s.chainID, "eth_chainId")
	server := inprocess.Start(t, app.Config{AccountSource: mode}, url)
	testkit.AwaitReady(t, server.Addr)
	options := map[string]any{"progress": 0, "fromBlock": 1}
	s.receipts = testkit.WebSocket.Open(t, server.Addr, testkit.Query{Stream: testkit.Receipts, Options: options})
	s.updates = testkit.WebSocket.Open(t, server.Addr, testkit.Query{Stream: testkit.Updates, Options: options})
	if mode != "trace" {
		s.account(params.BeaconRootsAddress)
		s.account(params.HistoryStorageAddress)
	}
	return s
}

func (s *scenario) play() {
	isGeth := s.kind == "geth"
	alice, bob, heir := testkit.Addr(1), common.Address{0xb0}, common.Address{0xe1}
	s.account(heir)
	token, slots, factory := s.deploy(contracts.Token), s.deploy(contracts.Slots), s.deploy(contracts.Factory)
	mortalAt := func(salt common.Hash) common.Address {
		address := crypto.CreateAddress2(factory, salt, crypto.Keccak256(contracts.Mortal.Creation))
		s.account(address)
		return address
	}
	mortalAt(common.Hash{3})
	s.send(
		testkit.Pay(0, bob, 7),
		testkit.Invoke(0, token, contracts.Token.Call("mint", alice, 100)),
		testkit.Invoke(1, token, contracts.Token.Call("approve", bob, 5)),
		testkit.Invoke(1, token, contracts.Token.Call("transfer", bob, 100)),
		testkit.Invoke(1, token, contracts.Token.Call("transfer", bob, 1)), // reverts
		// These come first because Hardhat, on deleting a contract, loses the code of others that have the same.
		testkit.Pay(0, mortalAt(common.Hash{2}), 3),
		testkit.Invoke(0, factory, contracts.Factory.Call("createAndDestroy", common.Hash{2}, heir)),
		testkit.Invoke(0, factory, contracts.Factory.Call("create", common.Hash{1})).Paying(5),
		testkit.Invoke(0, mortalAt(common.Hash{1}), contracts.Mortal.Call("destroy", heir)),
		testkit.Invoke(0, factory, contracts.Factory.Call("createAndSpare", common.Hash{3}, heir)).Paying(2),
		testkit.Tx{From: 1, To: &alice, Delegate: &slots, Data: contracts.Slots.Call("set", 1, 2)},
	)
	if code := s.account(alice).fields["eth_getCode"]; code != hexutil.Encode(types.AddressToDelegation(slots)) {
		s.t.Fatalf("the delegation was not set: the code is %s", code)
	}

	var snapshot string
	if !isGeth {
		s.call(&snapshot, "evm_snapshot")
	}
	clearDelegation := testkit.Tx{From: 1, To: &bob, Delegate: new(common.Address)}
	s.send(testkit.Invoke(0, token, contracts.Token.Call("mint", bob, 9)), clearDelegation)
	if isGeth {
		s.call(nil, "dev_reorg", 2)
	} else {
		s.call(nil, "evm_revert", snapshot)
	}
	s.send(testkit.Pay(2, bob, 1), clearDelegation, testkit.Invoke(0, slots, contracts.Slots.Call("set", 1, 2)))
	if code := s.account(alice).fields["eth_getCode"]; code != "0x" {
		s.t.Fatalf("the delegation was not cleared: the code is %s", code)
	}

	if !isGeth {
		// Most of Hardhat's blocks from this have no parent hash.
		s.call(nil, "hardhat_mine", "0x14")
	}
	s.send(testkit.Invoke(0, slots, contracts.Slots.Call("set", 1, 0)))
}

func (s *scenario) call(result any, method string, params ...any) {
	s.t.Helper()
	if err := s.node.CallContext(testkit.Context(s.t), result, method, params...); err != nil {
		s.t.Fatalf("%s %v: %v", method, params, err)
	}
}

func (s *scenario) deploy(contract *contracts.Contract) common.Address {
	var nonce hexutil.Uint64
	s.call(&nonce, "eth_getTransactionCount", testkit.Addr(0), "latest")
	address := crypto.CreateAddress(testkit.Addr(0), uint64(nonce))
	s.account(address)
	s.send(testkit.Tx{Data: contract.Creation})
	return address
}

// send has each transaction mined in a block of its own.
func (s *scenario) send(txs ...testkit.Tx) {
	s.t.Helper()
	for _, tx := range txs {
		s.account(testkit.Addr(tx.From))
		if tx.To != nil {
			s.account(*tx.To)
		}
		var hash common.Hash
		s.call(&hash, "eth_sendRawTransaction", s.sign(tx))
		var receipt *struct{ BlockHash common.Hash }
		testkit.Await(s.t, func() error {
			if err := s.node.Call(&receipt, "eth_getTransactionReceipt", hash); err != nil || receipt != nil {
				return err
			}
			return fmt.Errorf("%s is not mined", hash)
		})
		s.catchUp(receipt.BlockHash)
	}
}

func (s *scenario) sign(tx testkit.Tx) hexutil.Bytes {
	var nonce hexutil.Uint64
	s.call(&nonce, "eth_getTransactionCount", testkit.Addr(tx.From), "latest")
	rules := devnet.MainnetRules()
	rules.ChainID = (*uint256.Int)(&s.chainID).ToBig()
	signed, err := tx.Sign(rules, uint64(nonce))
	if err != nil {
		s.t.Fatal(err)
	}
	raw, err := signed.MarshalBinary()
	if err != nil {
		s.t.Fatal(err)
	}
	return raw
}

// account returns what is known of an account. It starts with a snapshot at genesis, where none has storage.
func (s *scenario) account(address common.Address) *knownAccount {
	if s.accounts[address] == nil {
		account := &knownAccount{fields: map[string]string{}, storage: map[common.Hash]common.Hash{}}
		for _, method := range fieldReaders {
			var value string
			s.call(&value, method, address, "0x0")
			account.fields[method] = value
		}
		s.accounts[address] = account
	}
	return s.accounts[address]
}

func (s *scenario) catchUp(head common.Hash) {
	s.t.Helper()
	drain := func(feed *testkit.Feed, take func(testkit.Item)) {
		for {
			switch item := feed.Take(s.t, 1)[0]; {
			case !item.Marker:
				take(item)
			case item.Block == head:
				return
			}
		}
	}
	drain(s.receipts, s.takeReceipt)
	drain(s.updates, s.takeUpdate)
	var block struct {
		Number hexutil.Uint64
		Miner  common.Address
	}
	s.call(&block, "eth_getBlockByHash", head, false)
	s.account(block.Miner)
	s.checkReceipts(block.Number)
	s.checkState(block.Number)
}

func (s *scenario) takeReceipt(item testkit.Item) {
	if !item.Removed {
		s.standing = append(s.standing, item)
		return
	}
	top := len(s.standing) - 1
	testkit.Same(s.t, []testkit.Item{item}, testkit.Removals(s.standing[top:]))
	s.standing, s.removals = s.standing[:top], s.removals+1
}

// takeUpdate ignores `removed`, and keeps the last value.
func (s *scenario) takeUpdate(item testkit.Item) {
	update, err := item.Update()
	if err != nil {
		s.t.Fatal(err)
	}
	for key, method := range fieldReaders {
		if value, has := item.Fields()[key].(string); has {
			fields := s.account(update.Address).fields
			if fields[method] != update.Previous {
				s.t.Fatalf("the value was %s before %s", fields[method], item)
			}
			fields[method] = value
		}
	}
	for address, slots := range update.StorageUpdate {
		storage := s.account(address).storage
		for slot, change := range slots {
			if storage[slot] != change.Previous {
				s.t.Fatalf("slot %s was %s before %s", slot, storage[slot], item)
			}
			storage[slot] = change.Value
		}
	}
}

func (s *scenario) checkReceipts(head hexutil.Uint64) {
	s.t.Helper()
	var want []testkit.Item
	for number := hexutil.Uint64(1); number <= head; number++ {
		var block struct{ Transactions []common.Hash }
		s.call(&block, "eth_getBlockByNumber", number, false)
		for _, hash := range block.Transactions {
			var raw json.RawMessage
			s.call(&raw, "eth_getTransactionReceipt", hash)
			receipt, err := testkit.ParseItem(raw)
			if err != nil {
				s.t.Fatal(err)
			}
			fields := receipt.Fields()
			fields["removed"] = false
			want = append(want, testkit.NewItem(fields))
		}
	}
	testkit.Same(s.t, s.standing, want)
}

// checkState goes by storage roots, which also show a slot that no update named.
func (s *scenario) checkState(head hexutil.Uint64) {
	s.t.Helper()
	for address, account := range s.accounts {
		for method, ours := range account.fields {
			var theirs string
			if s.call(&theirs, method, address, head); ours != theirs {
				s.t.Fatalf("block %d: %s of %s is %.70s, but the updates say %.70s", head, method, address, theirs, ours)
			}
		}
		var proof struct{ StorageHash common.Hash }
		s.call(&proof, "eth_getProof", address, []string{}, head)
		if proof.StorageHash == (common.Hash{}) {
			proof.StorageHash = types.EmptyRootHash
		}
		storage := trie.NewEmpty(nil)
		rootIsStandard := true
		for slot, ours := range account.storage {
			var theirs common.Hash
			if s.call(&theirs, "eth_getStorageAt", address, slot, head); ours != theirs {
				s.t.Fatalf("block %d: slot %s of %s is %s, but the updates say %s", head, slot, address, theirs, ours)
			}
			if ours != (common.Hash{}) {
				encoded, _ := rlp.EncodeToBytes(new(big.Int).SetBytes(ours[:])) // it isn't negative
				storage.MustUpdate(crypto.Keccak256(slot[:]), encoded)
			} else if s.kind == "anvil" {
				rootIsStandard = false // anvil keeps a cleared slot in its trie
			}
		}
		if rootIsStandard && storage.Hash() != proof.StorageHash {
			s.t.Fatalf("block %d: the storage of %s is not %v", head, address, account.storage)
		}
	}
}
