// Package mainnet plays real mainnet blocks back as a node would serve them.
// A block's file holds only the block and the state that it reads. Receipts and
// traces are made by go-ethereum's own processing and tracers, and share no code with ethpush.
package mainnet

import (
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/tracing"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/eth/tracers"
	_ "github.com/ethereum/go-ethereum/eth/tracers/native" // registers the tracers
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/trie"
	"github.com/holiman/uint256"
)

// Block is one recorded block. Its methods are safe for concurrent use.
type Block struct {
	*types.Block
	// JSON is the block with its transactions, and Receipts are its receipts, as a node gives them.
	JSON     json.RawMessage
	Receipts []json.RawMessage

	briefJSON json.RawMessage // with transaction hashes
	ancestors map[uint64]common.Hash

	mu            sync.Mutex
	before, after *state.StateDB
	traces        map[string]json.RawMessage
}

// LoadAll loads the blocks in a folder, the lowest first.
func LoadAll(dir string) ([]*Block, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.json.gz"))
	if err != nil || len(paths) == 0 {
		return nil, fmt.Errorf("%s has no blocks", dir)
	}
	blocks := make([]*Block, len(paths))
	for i, path := range paths {
		if blocks[i], err = Load(path); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(blocks, func(a, b *Block) int { return cmp.Compare(a.NumberU64(), b.NumberU64()) })
	return blocks, nil
}

// Load reads a gzipped {block, pre, blockHashes}, and checks that running it gives the header's receipts.
func Load(path string) (*Block, error) {
	b, err := read(path)
	if err == nil {
		err = b.makeReceipts()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return b, nil
}

func read(path string) (*Block, error) {
	packed, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer packed.Close()
	text, err := gzip.NewReader(packed)
	if err != nil {
		return nil, err
	}
	var file struct {
		Block       json.RawMessage
		Pre         types.GenesisAlloc
		BlockHashes map[uint64]common.Hash
	}
	if err := json.NewDecoder(text).Decode(&file); err != nil {
		return nil, err
	}
	var (
		header types.Header
		body   types.Body
		brief  map[string]any
	)
	lists := struct {
		Transactions *[]*types.Transaction
		Withdrawals  *[]*types.Withdrawal
	}{&body.Transactions, &body.Withdrawals}
	for _, part := range []any{&header, &lists, &brief} {
		if err := json.Unmarshal(file.Block, part); err != nil {
			return nil, err
		}
	}
	b := &Block{
		Block: types.NewBlockWithHeader(&header).WithBody(body), JSON: file.Block,
		ancestors: file.BlockHashes, traces: map[string]json.RawMessage{},
	}
	hashes := []common.Hash{}
	for _, tx := range body.Transactions {
		hashes = append(hashes, tx.Hash())
	}
	brief["transactions"] = hashes
	if b.briefJSON, err = json.Marshal(brief); err != nil {
		return nil, err
	}
	b.before, err = committed(file.Pre)
	return b, err
}

// committed returns a state that holds the accounts as a node's would between blocks.
func committed(accounts types.GenesisAlloc) (*state.StateDB, error) {
	db, err := state.New(types.EmptyRootHash, state.NewDatabaseForTesting())
	if err != nil {
		return nil, err
	}
	for address, account := range accounts {
		db.SetBalance(address, uint256.MustFromBig(account.Balance), tracing.BalanceChangeUnspecified)
		db.SetNonce(address, account.Nonce, tracing.NonceChangeUnspecified)
		db.SetCode(address, account.Code, tracing.CodeChangeUnspecified)
		for slot, value := range account.Storage {
			db.SetState(address, slot, value)
		}
	}
	root, err := db.Commit(params.Rules{IsEIP158: true}, 0)
	if err != nil {
		return nil, err
	}
	return state.New(root, db.Database())
}

// rulesOnly is as much of a chain as making a block's context needs.
type rulesOnly struct{ core.ChainContext }

func (rulesOnly) Config() *params.ChainConfig { return params.MainnetChainConfig }

// run executes the block on a copy of its parent's state. hooks gives each transaction's tracer, or nil.
func (b *Block) run(hooks func(i int) *tracing.Hooks) (*state.StateDB, types.Receipts, error) {
	var (
		ctx      = context.Background()
		config   = params.MainnetChainConfig
		header   = b.Header()
		db       = b.before.Copy()
		block    = core.NewEVMBlockContext(header, rulesOnly{}, &header.Coinbase)
		gas      = core.NewGasPool(header.GasLimit)
		receipts types.Receipts
	)
	block.GetHash = func(number uint64) common.Hash { return b.ancestors[number] }
	system := vm.NewEVM(block, db, config, vm.Config{})
	if root := b.BeaconRoot(); root != nil {
		core.ProcessBeaconBlockRoot(*root, system, nil)
	}
	if config.IsPrague(header.Number, header.Time) {
		core.ProcessParentBlockHash(header.ParentHash, system, nil)
	}
	for i, tx := range b.Transactions() {
		db.SetTxContext(tx.Hash(), i, uint32(i+1))
		evm := vm.NewEVM(block, db, config, vm.Config{Tracer: hooks(i)})
		receipt, _, err := core.ApplyTransaction(ctx, evm, gas, db, header, tx)
		evm.Release()
		if err != nil {
			return nil, nil, fmt.Errorf("transaction %d: %w", i, err)
		}
		receipts = append(receipts, receipt)
	}
	_, _, err := core.PostExecution(ctx, config, header.Number, header.Time, nil, b.Withdrawals(), system, uint32(len(receipts)+1))
	return db, receipts, err
}

func (b *Block) makeReceipts() error {
	after, receipts, err := b.run(func(int) *tracing.Hooks { return nil })
	if err != nil {
		return err
	}
	if root := types.DeriveSha(receipts, trie.NewStackTrie(nil)); root != b.ReceiptHash() {
		return fmt.Errorf("its receipts have root %s, and the header %s", root, b.ReceiptHash())
	}
	b.after = after
	signer := types.LatestSigner(params.MainnetChainConfig)
	for i, r := range receipts {
		tx := b.Transactions()[i]
		msg, err := core.TransactionToMessage(tx, signer, b.BaseFee())
		if err != nil {
			return err
		}
		fields := map[string]any{
			"blockHash": r.BlockHash, "blockNumber": (*hexutil.Big)(r.BlockNumber), "transactionHash": r.TxHash,
			"transactionIndex": hexutil.Uint(i), "from": msg.From, "to": msg.To, "contractAddress": nil,
			"type": hexutil.Uint(r.Type), "status": hexutil.Uint(r.Status), "gasUsed": hexutil.Uint64(r.GasUsed),
			"cumulativeGasUsed": hexutil.Uint64(r.CumulativeGasUsed), "effectiveGasPrice": msg.GasPrice.Hex(),
			"logs": append([]*types.Log{}, r.Logs...), "logsBloom": r.Bloom,
		}
		if msg.To == nil {
			fields["contractAddress"] = r.ContractAddress
		}
		if r.BlobGasPrice != nil {
			fields["blobGasUsed"], fields["blobGasPrice"] = hexutil.Uint64(r.BlobGasUsed), (*hexutil.Big)(r.BlobGasPrice)
		}
		raw, err := json.Marshal(fields)
		if err != nil {
			return err
		}
		b.Receipts = append(b.Receipts, raw)
	}
	return nil
}

// Trace returns geth's answer to debug_traceBlockByHash. It is worked out once for each tracer and configuration.
func (b *Block) Trace(name string, config json.RawMessage) (json.RawMessage, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := name + string(config)
	if done := b.traces[key]; done != nil {
		return done, nil
	}
	type item struct {
		TxHash common.Hash     `json:"txHash"`
		Result json.RawMessage `json:"result"`
	}
	items, each := make([]item, len(b.Transactions())), make([]*tracers.Tracer, len(b.Transactions()))
	var err error
	for i := range each {
		if tracers.DefaultDirectory.IsJS(name) {
			return nil, fmt.Errorf("tracer %q not found", name)
		}
		if each[i], err = tracers.DefaultDirectory.New(name, new(tracers.Context), config, params.MainnetChainConfig); err != nil {
			return nil, err
		}
	}
	if _, _, err = b.run(func(i int) *tracing.Hooks { return each[i].Hooks }); err != nil {
		return nil, err
	}
	for i, tx := range b.Transactions() {
		items[i].TxHash = tx.Hash()
		if items[i].Result, err = each[i].GetResult(); err != nil {
			return nil, err
		}
	}
	b.traces[key], err = json.Marshal(items)
	return b.traces[key], err
}

// Before returns a copy of as much of the parent's state as the block reads.
func (b *Block) Before() *state.StateDB { return b.copyOf(b.before) }

// After returns a copy of that state as the block leaves it.
func (b *Block) After() *state.StateDB { return b.copyOf(b.after) }

func (b *Block) copyOf(db *state.StateDB) *state.StateDB {
	b.mu.Lock()
	defer b.mu.Unlock()
	return db.Copy()
}

// Ancestor returns the hash of the parent, or of another block that this one asks for with BLOCKHASH.
func (b *Block) Ancestor(number uint64) (common.Hash, bool) {
	hash, known := b.ancestors[number]
	return hash, known
}
