package upstream

import (
	"context"
	"encoding/json"
	"slices"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// anvilFork keeps an anvil that forks another chain from freezing.
//
// anvil reads the state of any block but its latest under one lock, and holds it
// while it fetches what it lacks from its provider. Other such reads wait for the
// lock on threads that the first one needs, and then none ever ends. So round trips
// that read state take turns. A client that asks anvil directly takes none, so our
// reads are also made at the latest block first: that needs no such lock, and
// leaves nothing to fetch under it.
type anvilFork struct {
	isAnvil, isFork atomic.Bool
	turn            slots
}

// blockParam is where a method that reads state names its block.
var blockParam = map[string]int{
	"eth_getBalance": 1, "eth_getTransactionCount": 1, "eth_getCode": 1, "eth_getStorageAt": 2, "eth_getProof": 2,
	"eth_getAccount": 1, "eth_getAccountInfo": 1, "eth_getStorageValues": 1,
	"eth_call": 1, "eth_estimateGas": 1, "eth_createAccessList": 1, "eth_simulateV1": 1, "debug_traceCall": 1,
}

func readsState(method string) bool {
	return blockParam[method] > 0 || isTrace(method) || method == "eth_sendTransaction" // which estimates gas
}

// detectFork finds out whether the node is such an anvil. One that doesn't say is taken not to be.
func (n *Node) detectFork(ctx context.Context) {
	one := []Request{{Method: "anvil_metadata"}}
	if n.send(ctx, one) != nil {
		return
	}
	var metadata struct{ ForkedNetwork *struct{} }
	n.fork.isAnvil.Store(json.Unmarshal(one[0].Result, &metadata) == nil)
	n.fork.isFork.Store(metadata.ForkedNetwork != nil)
}

// sendToFork is send for such an anvil.
func (n *Node) sendToFork(ctx context.Context, requests []Request) error {
	if !slices.ContainsFunc(requests, func(r Request) bool { return readsState(r.Method) }) {
		return n.send(ctx, requests)
	}
	var (
		slotReads []*Request
		nonces    []Request // of their accounts, at their blocks
	)
	for i, r := range requests {
		requests[i].Result, requests[i].Err = nil, nil
		if r.Method == "eth_getStorageAt" && len(r.Params) == 3 {
			slotReads = append(slotReads, &requests[i])
			nonces = append(nonces, Request{Method: "eth_getTransactionCount", Params: []any{r.Params[0], r.Params[2]}})
		}
	}
	if err := n.fork.turn.take(ctx); err != nil {
		return err
	}
	defer n.fork.turn.release()
	latest := append(atLatest(slices.Concat(nonces, requests)), emptyCall("latest"), Request{Method: "eth_blockNumber"})
	if err := n.send(ctx, latest); err != nil {
		return err
	}
	head := latest[len(latest)-1].Result
	if err := n.sendWhenUnlocked(ctx, head, pointersTo(nonces)); err != nil {
		return err
	}
	// A contract that was created after the block had only empty slots there. They are not
	// asked for: anvil would fetch them for that block, though it didn't for the latest one.
	for i, r := range slotReads {
		if now := latest[i].Result; string(nonces[i].Result) == `"0x0"` && now != nil && string(now) != `"0x0"` {
			r.Result = json.RawMessage(`"` + common.Hash{}.Hex() + `"`)
		}
	}
	return n.sendWhenUnlocked(ctx, head, slices.DeleteFunc(pointersTo(requests), hasResult))
}

// sendWhenUnlocked first waits for a client's fetch under the lock to end. One often follows a
// new block, which makes an older one of the block that an estimate had begun at. eth_call
// waits for the lock on a thread of its own, so it does no harm.
func (n *Node) sendWhenUnlocked(ctx context.Context, head json.RawMessage, requests []*Request) error {
	var number hexutil.Uint64
	if len(requests) > 0 && json.Unmarshal(head, &number) == nil && number > 0 {
		if err := n.send(ctx, []Request{emptyCall(number - 1)}); err != nil {
			return err
		}
	}
	return n.sendEach(ctx, requests)
}

func emptyCall(block any) Request {
	return Request{Method: "eth_call", Params: []any{map[string]any{"to": common.Address{}}, block}}
}

// atLatest returns the requests that name a block, with the latest block in its place.
func atLatest(requests []Request) (moved []Request) {
	for _, r := range requests {
		if i := blockParam[r.Method]; i > 0 && i < len(r.Params) {
			params := slices.Clone(r.Params)
			params[i] = "latest"
			moved = append(moved, Request{Method: r.Method, Params: params})
		}
	}
	return moved
}
