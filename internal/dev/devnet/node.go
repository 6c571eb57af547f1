// Package devnet runs go-ethereum in process, as the chain behind `ethpush dev`
// and the tests. It has no peers, listens on loopback only, and knows nothing
// of the rest of ethpush.
package devnet

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"os"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/eth"
	"github.com/ethereum/go-ethereum/eth/ethconfig"
	"github.com/ethereum/go-ethereum/eth/filters"
	"github.com/ethereum/go-ethereum/eth/tracers"
	_ "github.com/ethereum/go-ethereum/eth/tracers/native" // registers prestateTracer and the rest
	"github.com/ethereum/go-ethereum/node"
	"github.com/ethereum/go-ethereum/p2p"
	"github.com/ethereum/go-ethereum/rpc"
)

// Config describes a node. The zero value is a development chain in memory
// that mines on each transaction.
type Config struct {
	// DataDir keeps the chain across restarts. Without it nothing is written to disk.
	DataDir string
	// BlockTime mines at that interval instead of on each transaction.
	BlockTime time.Duration
	// FinalityDepth is how many blocks "finalized" trails the head by, and "safe"
	// by half as many. It defaults to DefaultFinalityDepth.
	FinalityDepth *uint64
	// Genesis defaults to Genesis(MainnetRules()).
	Genesis *core.Genesis
	// Manual leaves all mining, and the safe and finalized blocks, to the caller.
	Manual bool
	// Pruned keeps the state of the last 128 blocks, as a default geth does,
	// instead of the state of every block on every branch.
	Pruned bool
	// NoDebug leaves out the debug namespace, and so all tracing.
	NoDebug bool
	// Port serves both HTTP and WebSocket. Zero picks a free one.
	Port int
	// IPCPath, if set, is the absolute path of a socket to serve as well.
	IPCPath string
}

// Node is a running geth. Its methods are safe for concurrent use.
type Node struct {
	cfg   Config
	stack *node.Node
	eth   *eth.Ethereum
	chain *core.BlockChain

	mu          sync.Mutex // held while mining
	withdrawals []*types.Withdrawal
	syncing     sync.Mutex // taken after mu; geth's pool would forget the first of two who wait for it
	sends       *sendAPI   // nil in manual mode

	wake    chan struct{}
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Start starts a node, and returns once it answers requests.
func Start(cfg Config) (*Node, error) {
	if cfg.BlockTime < 0 {
		return nil, fmt.Errorf("the block time is %s: it can't be negative", cfg.BlockTime)
	}
	if cfg.Genesis == nil {
		cfg.Genesis = Genesis(MainnetRules())
	}
	if cfg.FinalityDepth == nil {
		cfg.FinalityDepth = new(uint64(DefaultFinalityDepth))
	}
	stack, err := node.New(stackConfig(cfg))
	if errors.Is(err, node.ErrDatadirUsed) {
		return nil, fmt.Errorf("another development chain is using %s: stop it, or choose another --data-dir", cfg.DataDir)
	} else if err != nil {
		return nil, fmt.Errorf("preparing the development chain: %w", err)
	}
	n := &Node{cfg: cfg, stack: stack, wake: make(chan struct{}, 1)}
	if err := n.start(); err != nil {
		stack.Close()
		return nil, fmt.Errorf("starting the development chain: %w", err)
	}
	return n, nil
}

func (n *Node) start() (err error) {
	if n.eth, err = eth.New(n.stack, ethConfig(n.cfg)); err != nil {
		return err
	}
	n.chain = n.eth.BlockChain()
	n.stack.AccountManager().AddBackend(wallet{})
	n.stack.RegisterAPIs(append(tracers.APIs(n.eth.APIBackend),
		rpc.API{Namespace: "eth", Service: filters.NewFilterAPI(filters.NewFilterSystem(n.eth.APIBackend, filters.Config{}))},
		rpc.API{Namespace: "dev", Service: devAPI{n}},
	))
	if !n.cfg.Manual {
		if err := n.prepareMining(); err != nil {
			return err
		}
	}
	if err := n.stack.Start(); err != nil {
		return err
	}
	var ctx context.Context
	ctx, n.stop = context.WithCancel(context.Background())
	switch {
	case n.cfg.Manual:
	case n.cfg.BlockTime > 0:
		n.workers.Go(func() { n.mineOnTime(ctx) })
	default:
		n.mineOnDemand(ctx)
	}
	return nil
}

func (n *Node) prepareMining() (err error) {
	// The last step keeps a crash from bringing back the block of finishIndexing.
	for _, step := range []func() error{n.recoverHead, n.finishIndexing, n.eth.ChainDb().SyncKeyValue} {
		if err := step(); err != nil {
			return err
		}
	}
	n.moveTags(n.Head())
	if n.sends, err = newSendAPI(n); err != nil {
		return err
	}
	n.stack.RegisterAPIs([]rpc.API{{Namespace: "eth", Service: n.sends}})
	return nil
}

// finishIndexing makes geth answer null for an unknown transaction. It answers
// "indexing is in progress" until it has had a block above genesis, which
// fails the first client that waits for a receipt; so it is briefly shown one.
func (n *Node) finishIndexing() error {
	if head := n.Head(); head.NumberU64() == 0 {
		block, err := n.Build(BlockSpec{})
		if err != nil {
			return err
		}
		if err := n.SetHead(block); err != nil {
			return err
		}
		for deadline := time.Now().Add(10 * time.Second); !n.chain.TxIndexDone() && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
		return n.SetHead(head)
	}
	return nil
}

func stackConfig(cfg Config) *node.Config {
	modules := []string{"eth", "net", "web3", "txpool", "dev"}
	if !cfg.NoDebug {
		modules = append(modules, "debug")
	}
	c := node.DefaultConfig
	c.Name, c.Version = "geth", "ethpush-dev"
	c.DataDir = cfg.DataDir
	// No key store is opened, but geth creates its folder unless it is given one.
	c.KeyStoreDir = os.TempDir()
	c.P2P = p2p.Config{NoDiscovery: true, NoDial: true}
	c.IPCPath = cfg.IPCPath
	c.HTTPHost, c.HTTPPort, c.HTTPModules = "127.0.0.1", cfg.Port, modules
	c.WSHost, c.WSPort, c.WSModules = "127.0.0.1", cfg.Port, modules
	c.AllowUnprotectedTxs = true
	return &c
}

func ethConfig(cfg Config) *ethconfig.Config {
	c := ethconfig.Defaults
	c.Genesis = cfg.Genesis
	c.SyncMode = ethconfig.FullSync
	c.StateScheme, c.NoPruning, c.SnapshotCache = rawdb.HashScheme, true, 0
	c.DatabaseCache, c.TrieCleanCache, c.TrieDirtyCache = 16, 0, 0 // MB; the least trie cache takes 32
	if cfg.Pruned {
		c.StateScheme, c.NoPruning, c.SnapshotCache = rawdb.PathScheme, false, 8
		c.TrieCleanCache, c.TrieDirtyCache = 8, 8
	}
	c.NoPrefetch = true
	c.TransactionHistory = 0
	c.LogNoHistory = true
	c.RPCTxFeeCap = 0
	c.TxPool.NoLocals = true
	c.Miner.GasPrice = big.NewInt(1)
	c.Miner.GasCeil = cfg.Genesis.GasLimit
	c.Miner.PendingFeeRecipient = Coinbase
	return &c
}

// HTTPURL returns the node's HTTP endpoint.
func (n *Node) HTTPURL() string { return n.stack.HTTPEndpoint() }

// WSURL returns the node's WebSocket endpoint.
func (n *Node) WSURL() string { return n.stack.WSEndpoint() }

// Attach returns a client that calls the node in process. The caller closes it.
func (n *Node) Attach() *rpc.Client { return n.stack.Attach() }

// Chain returns geth's own view of the chain, for tests to use as their oracle.
func (n *Node) Chain() *core.BlockChain { return n.chain }

// Close stops the node. Calls after the first do nothing.
func (n *Node) Close() error {
	n.stop()
	n.workers.Wait()
	if n.sends != nil {
		defer n.sends.geth.Close()
	}
	if err := n.stack.Close(); !errors.Is(err, node.ErrNodeStopped) {
		return err
	}
	return nil
}
