package mainnet

import (
	"context"
	"encoding/json"
	"errors"
	"math/big"
	"net/http"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/event"
	"github.com/ethereum/go-ethereum/rpc"
)

// Node serves recorded blocks at their own numbers, as chain 1, over HTTP and
// WebSocket. An ancestor that is known only by its hash is served as an empty
// stand-in, so that a follower can start at a block's parent and see it arrive.
type Node struct {
	blocks    []*Block
	ancestors map[uint64]common.Hash
	head      atomic.Uint64
	twin      atomic.Pointer[Block] // stands in for the block of its number
	heads     event.FeedOf[json.RawMessage]
	server    *rpc.Server
	sockets   http.Handler
}

// NewNode returns a node whose head is the last of blocks. Serve it with net/http.
func NewNode(blocks ...*Block) *Node {
	n := &Node{blocks: blocks, ancestors: map[uint64]common.Hash{}, server: rpc.NewServer()}
	for _, b := range blocks {
		for number, hash := range b.ancestors {
			n.ancestors[number] = hash
		}
		n.head.Store(b.NumberU64())
	}
	// These fail only for a type with no methods.
	if err := errors.Join(n.server.RegisterName("eth", ethAPI{n}), n.server.RegisterName("debug", debugAPI{n})); err != nil {
		panic(err)
	}
	n.sockets = n.server.WebsocketHandler([]string{"*"})
	return n
}

func (n *Node) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") != "" {
		n.sockets.ServeHTTP(w, r)
	} else {
		n.server.ServeHTTP(w, r)
	}
}

// Close drops the node's sockets.
func (n *Node) Close() { n.server.Stop() }

// SetHead makes a block, or a block's parent, the head, and announces it.
func (n *Node) SetHead(number uint64) {
	n.head.Store(number)
	n.heads.Send(n.blockJSON(rpc.BlockNumberOrHashWithNumber(rpc.LatestBlockNumber), false))
}

// find returns a block's number, and the block unless it is a stand-in.
func (n *Node) find(at rpc.BlockNumberOrHash) (number uint64, block *Block, ok bool) {
	matches := func(number uint64, hash common.Hash) bool {
		if want, byHash := at.Hash(); byHash {
			return hash == want
		}
		want, _ := at.Number()
		head := n.head.Load()
		return want == rpc.LatestBlockNumber && number == head || want >= 0 && number == uint64(want) && number <= head
	}
	if b := n.twin.Load(); b != nil && matches(b.NumberU64(), b.Hash()) {
		return b.NumberU64(), b, true
	}
	for _, b := range n.blocks {
		if matches(b.NumberU64(), b.Hash()) {
			return b.NumberU64(), b, true
		}
	}
	for number, hash := range n.ancestors {
		if matches(number, hash) {
			return number, nil, true
		}
	}
	return 0, nil, false
}

func (n *Node) blockJSON(at rpc.BlockNumberOrHash, full bool) json.RawMessage {
	number, block, ok := n.find(at)
	switch {
	case !ok:
		return json.RawMessage("null")
	case block != nil && full:
		return block.JSON
	case block != nil:
		return block.briefJSON
	}
	parent, known := n.ancestors[number-1]
	if !known {
		parent = common.BigToHash(new(big.Int).SetUint64(number - 1))
	}
	raw, _ := json.Marshal(map[string]any{ // these types always marshal
		"number": hexutil.Uint64(number), "hash": n.ancestors[number], "parentHash": parent, "timestamp": "0x0",
		"gasUsed": "0x0", "logsBloom": types.Bloom{}, "transactions": []any{},
	})
	return raw
}

// readState reads the state after a block: what its child was recorded to read, if we have the child.
func readState[T any](n *Node, at rpc.BlockNumberOrHash, get func(*state.StateDB) T) (value T, err error) {
	number, block, ok := n.find(at)
	var db *state.StateDB
	if block != nil {
		db = block.after
	}
	for _, child := range n.blocks {
		if ok && child.NumberU64() == number+1 {
			block, db = child, child.before
		}
	}
	if db == nil {
		return value, errors.New("historical state is not available")
	}
	block.mu.Lock()
	defer block.mu.Unlock()
	return get(db), nil
}

type ethAPI struct{ n *Node }

func (ethAPI) ChainId() hexutil.Uint64 { return 1 }

func (e ethAPI) BlockNumber() hexutil.Uint64 { return hexutil.Uint64(e.n.head.Load()) }

func (e ethAPI) GetBlockByNumber(number rpc.BlockNumber, full bool) json.RawMessage {
	return e.n.blockJSON(rpc.BlockNumberOrHashWithNumber(number), full)
}

func (e ethAPI) GetBlockByHash(hash common.Hash, full bool) json.RawMessage {
	return e.n.blockJSON(rpc.BlockNumberOrHashWithHash(hash, false), full)
}

func (e ethAPI) GetBlockReceipts(at rpc.BlockNumberOrHash) []json.RawMessage {
	switch _, block, ok := e.n.find(at); {
	case block != nil:
		return block.Receipts
	case ok:
		return []json.RawMessage{}
	}
	return nil
}

func (e ethAPI) GetBalance(address common.Address, at rpc.BlockNumberOrHash) (string, error) {
	return readState(e.n, at, func(db *state.StateDB) string { return db.GetBalance(address).Hex() })
}

func (e ethAPI) GetTransactionCount(address common.Address, at rpc.BlockNumberOrHash) (hexutil.Uint64, error) {
	return readState(e.n, at, func(db *state.StateDB) hexutil.Uint64 { return hexutil.Uint64(db.GetNonce(address)) })
}

func (e ethAPI) GetCode(address common.Address, at rpc.BlockNumberOrHash) (hexutil.Bytes, error) {
	return readState(e.n, at, func(db *state.StateDB) hexutil.Bytes { return db.GetCode(address) })
}

func (e ethAPI) GetStorageAt(address common.Address, slot common.Hash, at rpc.BlockNumberOrHash) (common.Hash, error) {
	return readState(e.n, at, func(db *state.StateDB) common.Hash { return db.GetState(address, slot) })
}

func (e ethAPI) NewHeads(ctx context.Context) (*rpc.Subscription, error) {
	notifier, ok := rpc.NotifierFromContext(ctx)
	if !ok {
		return nil, rpc.ErrNotificationsUnsupported
	}
	subscription, heads := notifier.CreateSubscription(), make(chan json.RawMessage)
	feed := e.n.heads.Subscribe(heads)
	go func() {
		defer feed.Unsubscribe()
		for {
			select {
			case head := <-heads:
				if notifier.Notify(subscription.ID, head) != nil {
					return
				}
			case <-subscription.Err(): //nolint:errcheck // whatever the cause, the subscriber has left
				return
			}
		}
	}()
	return subscription, nil
}

type debugAPI struct{ n *Node }

type traceOptions struct {
	Tracer       string
	TracerConfig json.RawMessage
}

func (d debugAPI) TraceBlockByHash(hash common.Hash, how traceOptions) (json.RawMessage, error) {
	switch _, block, ok := d.n.find(rpc.BlockNumberOrHashWithHash(hash, false)); {
	case block != nil:
		return block.Trace(how.Tracer, how.TracerConfig)
	case ok:
		return json.RawMessage("[]"), nil
	}
	return nil, errors.New("block not found")
}
