package testkit

import (
	"math/big"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
)

// Block is geth's block.
type Block = *types.Block

// Where Genesis puts the contracts. There are two each of Token and Slots.
var (
	Token      = common.HexToAddress("0xc0de000000000000000000000000000000000001")
	OtherToken = common.HexToAddress("0xc0de000000000000000000000000000000000002")
	Forwarder  = common.HexToAddress("0xc0de000000000000000000000000000000000003")
	Layouts    = common.HexToAddress("0xc0de000000000000000000000000000000000004")
	Slots      = common.HexToAddress("0xc0de000000000000000000000000000000000005")
	OtherSlots = common.HexToAddress("0xc0de000000000000000000000000000000000006")
	Factory    = common.HexToAddress("0xc0de000000000000000000000000000000000007")
)

// Genesis returns the development genesis with the contracts deployed.
func Genesis(rules *params.ChainConfig) *core.Genesis {
	genesis := devnet.Genesis(rules)
	for address, contract := range map[common.Address]*contracts.Contract{
		Token: contracts.Token, OtherToken: contracts.Token, Forwarder: contracts.Forwarder, Layouts: contracts.Layouts,
		Slots: contracts.Slots, OtherSlots: contracts.Slots, Factory: contracts.Factory,
	} {
		genesis.Alloc[address] = types.Account{Nonce: 1, Code: contract.Runtime, Balance: new(big.Int)}
	}
	return genesis
}

// Addr returns the address of one of the ten funded accounts.
func Addr(account int) common.Address { return devnet.Accounts[account].Address }

// Tx is a transaction to be signed, or a withdrawal. At one nonce, one Tx always has the same hash.
type Tx struct {
	From  int             // one of the ten funded accounts
	To    *common.Address // nil creates a contract
	Value int64
	Data  []byte
	Gas   uint64 // 3,000,000 if zero
	// Delegate, if set, becomes the sender's EIP-7702 delegate. The zero address clears it.
	Delegate *common.Address

	withdrawal *types.Withdrawal
}

// Pay sends wei.
func Pay(from int, to common.Address, wei int64) Tx { return Tx{From: from, To: &to, Value: wei} }

// Invoke calls a contract, with data from contracts.Contract.Call.
func Invoke(from int, to common.Address, data []byte) Tx { return Tx{From: from, To: &to, Data: data} }

// Withdraw is a withdrawal from the beacon chain.
func Withdraw(to common.Address, gwei uint64) Tx {
	return Tx{withdrawal: &types.Withdrawal{Address: to, Amount: gwei}}
}

// Paying returns tx with a value.
func (tx Tx) Paying(wei int64) Tx {
	tx.Value = wei
	return tx
}

// Sign returns tx as its sender would send it at a nonce.
func (tx Tx) Sign(rules *params.ChainConfig, nonce uint64) (*types.Transaction, error) {
	const tip, feeCap = params.GWei, 1000 * params.GWei
	key, signer := devnet.Accounts[tx.From].Key, types.LatestSigner(rules)
	if tx.Gas == 0 {
		tx.Gas = 3_000_000
	}
	if tx.Delegate == nil {
		return types.SignNewTx(key, signer, &types.DynamicFeeTx{
			ChainID: rules.ChainID, Nonce: nonce, GasTipCap: big.NewInt(tip), GasFeeCap: big.NewInt(feeCap),
			Gas: tx.Gas, To: tx.To, Value: big.NewInt(tx.Value), Data: tx.Data,
		})
	}
	id := uint256.MustFromBig(rules.ChainID)
	auth, err := types.SignSetCode(key, types.SetCodeAuthorization{ChainID: *id, Address: *tx.Delegate, Nonce: nonce + 1})
	if err != nil {
		return nil, err
	}
	return types.SignNewTx(key, signer, &types.SetCodeTx{
		ChainID: id, Nonce: nonce, GasTipCap: uint256.NewInt(tip), GasFeeCap: uint256.NewInt(feeCap),
		Gas: tx.Gas, To: *tx.To, Value: uint256.NewInt(uint64(tx.Value)), Data: tx.Data, AuthList: []types.SetCodeAuthorization{auth},
	})
}

// Chain is a geth whose blocks the test makes, together with its oracle. Its
// own methods fail the test that made it, so they are for that test's goroutine.
type Chain struct {
	*devnet.Node
	*Oracle
	t testing.TB
}

// NewChain starts a node in manual mode, which ends with the test. The genesis
// defaults to Genesis(devnet.MainnetRules()).
func NewChain(t testing.TB, cfg devnet.Config) *Chain {
	t.Helper()
	cfg.Manual = true
	if cfg.Genesis == nil {
		cfg.Genesis = Genesis(devnet.MainnetRules())
	}
	node, err := devnet.Start(cfg)
	OK(t, err)
	t.Cleanup(func() { OK(t, node.Close()) })
	return &Chain{Node: node, Oracle: NewOracle(node), t: t}
}

// For returns the same chain, for use in a subtest.
func (c *Chain) For(t testing.TB) *Chain { return &Chain{Node: c.Node, Oracle: c.Oracle, t: t} }

// Reset returns a new chain on the same node, for use in a subtest. The old one is gone.
func (c *Chain) Reset(t testing.TB, genesis *core.Genesis) *Chain {
	t.Helper()
	OK(t, c.Node.Reset(genesis))
	return &Chain{Node: c.Node, Oracle: NewOracle(c.Node), t: t}
}

// Rules returns the chain's rules.
func (c *Chain) Rules() *params.ChainConfig { return c.Chain().Config() }

// State returns the state after a block.
func (c *Chain) State(block Block) *state.StateDB {
	c.t.Helper()
	db, err := c.Chain().StateAt(block.Root(), block.Number(), block.Time())
	OK(c.t, err)
	return db
}

// On makes a block on any parent, without moving the head.
func (c *Chain) On(parent Block, txs ...Tx) Block {
	c.t.Helper()
	return c.OnAt(parent, 0, txs...)
}

// OnAt is On for a block with a timestamp. Zero means now.
func (c *Chain) OnAt(parent Block, timestamp uint64, txs ...Tx) Block {
	c.t.Helper()
	spec := devnet.BlockSpec{Parent: parent, Time: timestamp}
	db, used := c.State(parent), map[int]uint64{}
	for _, tx := range txs {
		if tx.withdrawal != nil {
			spec.Withdrawals = append(spec.Withdrawals, tx.withdrawal)
			continue
		}
		signed, err := tx.Sign(c.Rules(), db.GetNonce(Addr(tx.From))+used[tx.From])
		OK(c.t, err)
		used[tx.From] += 1 + uint64(len(signed.SetCodeAuthorizations()))
		spec.Txs = append(spec.Txs, signed)
	}
	block, err := c.Build(spec)
	OK(c.t, err)
	return block
}

// Move makes a block the head, and returns it.
func (c *Chain) Move(head Block) Block {
	c.t.Helper()
	OK(c.t, c.SetHead(head))
	return head
}

// Add makes a new head on the current one.
func (c *Chain) Add(txs ...Tx) Block {
	c.t.Helper()
	return c.Move(c.On(c.Head(), txs...))
}

// Branch makes n blocks that each hold txs, without moving the head, and returns them in order.
func (c *Chain) Branch(parent Block, n int, txs ...Tx) []Block {
	c.t.Helper()
	blocks := make([]Block, n)
	for i := range blocks {
		blocks[i] = c.On(parent, txs...)
		parent = blocks[i]
	}
	return blocks
}

// Grow adds n blocks that each hold txs, and announces only the last.
func (c *Chain) Grow(n int, txs ...Tx) []Block {
	c.t.Helper()
	blocks := c.Branch(c.Head(), n, txs...)
	c.Move(blocks[n-1])
	return blocks
}

// Path returns the blocks after from, up to and including to, which descends from it.
func (c *Chain) Path(from, to Block) (blocks []Block) {
	for ; to.NumberU64() > from.NumberU64(); to = c.Block(to.ParentHash()) {
		blocks = append(blocks, to)
	}
	slices.Reverse(blocks)
	return blocks
}

// Want returns the items that q selects from blocks, in order.
func (c *Chain) Want(q Query, blocks ...Block) (items []Item) {
	c.t.Helper()
	for _, block := range blocks {
		matches, err := c.Matches(q, block)
		OK(c.t, err)
		items = append(items, matches...)
	}
	return items
}

// End returns the progress marker for the end of a block.
func End(block Block) Item { return Marker(block.NumberU64(), block.Hash()) }
