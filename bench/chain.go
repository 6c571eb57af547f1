package main

import (
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/big"
	"os"
	"path/filepath"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/rlp"
	"github.com/ethereum/go-ethereum/version"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit/load"
)

const (
	receiptsPerBlock = 200
	// warmUp blocks come before the measured ones in each series.
	warmUp = 5
)

var (
	tokenAddress  = common.HexToAddress("0x70ce000000000000000000000000000000000001")
	transferTopic = crypto.Keccak256Hash([]byte("Transfer(address,address,uint256)"))
)

// tokenCode does what a token transfer does to the chain: it writes the mapping
// slots of the caller and of the recipient in its input, and emits two logs.
func tokenCode() []byte {
	p := program.New()
	recipient := func() *program.Program { return p.Push(0).Op(vm.CALLDATALOAD) }
	caller := func() *program.Program { return p.Op(vm.CALLER) }
	for _, holder := range []func() *program.Program{caller, recipient} {
		holder().Push(0).Op(vm.MSTORE)
		p.Push(64).Push(0).Op(vm.KECCAK256, vm.DUP1, vm.SLOAD, vm.NUMBER, vm.ADD, vm.SWAP1, vm.SSTORE)
	}
	for _, topic := range []common.Hash{transferTopic, crypto.Keccak256Hash([]byte("Approval(address,address,uint256)"))} {
		recipient()
		caller().Push(topic).Push(32).Push(0).Op(vm.LOG3)
	}
	return p.Bytes()
}

func genesis() *core.Genesis {
	genesis := devnet.Genesis(devnet.MainnetRules())
	genesis.Alloc[tokenAddress] = types.Account{Code: tokenCode(), Nonce: 1, Balance: new(big.Int)}
	return genesis
}

func startNode(pruned bool) *devnet.Node {
	return must(devnet.Start(devnet.Config{Genesis: genesis(), Manual: true, Pruned: pruned}))
}

// addressOf returns an address that looks random, a different one for each n.
func addressOf(n int) common.Address {
	return common.BytesToAddress(crypto.Keccak256(binary.BigEndian.AppendUint64(nil, uint64(n))))
}

// recipients is how many addresses the blocks pay, in rotation.
const recipients = 5000

// recipient returns who is paid by a block's transaction.
func recipient(block, tx int) int { return (block*receiptsPerBlock + tx) % recipients }

// transfers pays the recipients of that block.
func transfers(block int) []load.Call {
	calls := make([]load.Call, receiptsPerBlock)
	for i := range calls {
		calls[i] = load.Call{To: &tokenAddress, Gas: 100_000, Data: common.LeftPadBytes(addressOf(recipient(block, i)).Bytes(), 32)}
	}
	return calls
}

// buildBlock makes the next block of token transfers, without moving the head.
func buildBlock(node *devnet.Node) *types.Block {
	return must(load.Build(node, transfers(int(node.Head().NumberU64())+1)))
}

// sampleChain is the blocks that every server is given, from number 1 on.
type sampleChain struct {
	file   string
	Blocks []sampleBlock
}

type sampleBlock struct {
	Hash     common.Hash
	Txs      []common.Hash
	RLP      []byte
	Receipts []json.RawMessage
}

//go:embed chain.go
var recipe []byte

// sample keeps the chain in the user's cache, under a name that changes with what makes it.
func (b *bench) sample() *sampleChain {
	if b.chain != nil {
		return b.chain
	}
	dir, blocks := filepath.Join(must(os.UserCacheDir()), "ethpush-bench"), warmUp+b.blocks
	made := crypto.Keccak256(recipe, must(json.Marshal(genesis())), fmt.Append(nil, version.Major, version.Minor, version.Patch))
	b.chain = &sampleChain{file: filepath.Join(dir, fmt.Sprintf("%d-%x.json", blocks, made[:8]))}
	if _, err := os.Stat(b.chain.file); err != nil {
		check(os.MkdirAll(dir, 0o700))
		partial := fmt.Sprint(b.chain.file, os.Getpid())
		saveJSON(partial, buildSample(blocks))
		check(os.Rename(partial, b.chain.file))
	}
	loadJSON(b.chain.file, b.chain)
	return b.chain
}

func buildSample(blocks int) (chain sampleChain) {
	node := startNode(false)
	defer node.Close()
	client := node.Attach()
	defer client.Close()
	for range blocks {
		block := buildBlock(node)
		check(node.SetHead(block))
		sample := sampleBlock{Hash: block.Hash(), RLP: must(rlp.EncodeToBytes(block))}
		for _, tx := range block.Transactions() {
			sample.Txs = append(sample.Txs, tx.Hash())
		}
		check(client.Call(&sample.Receipts, "eth_getBlockReceipts", block.Hash()))
		chain.Blocks = append(chain.Blocks, sample)
	}
	return chain
}
