package nodes

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"
)

// need is something of a block's that a call can't be answered without.
type need struct {
	history History
	// block is a number, tag or hash, as in a call's parameters.
	block json.RawMessage
	// back is 1 if it is the parent's.
	back uint64
}

// needs lists what a call needs, in the order in which a node would miss it. The call has geth's answer.
func (p *Profile) needs(c *Call) []need {
	param := func(i int) json.RawMessage {
		if list := c.params(); i < len(list) {
			return list[i]
		}
		return nil
	}
	switch c.Method {
	case "eth_getBalance", "eth_getTransactionCount", "eth_getCode", "eth_call", "debug_traceCall":
		return []need{{p.States, param(1), 0}}
	case "eth_getStorageAt":
		return []need{{p.States, param(2), 0}}
	case "eth_getProof":
		return []need{{p.Proofs, param(2), 0}, {p.States, param(2), 0}}
	case "debug_traceBlockByHash", "debug_traceBlockByNumber":
		return []need{{p.Blocks, param(0), 0}, {p.States, param(0), 1}}
	case "eth_getBlockByHash", "eth_getBlockByNumber":
		return []need{{p.Blocks, param(0), 0}}
	case "eth_getBlockReceipts":
		return []need{{p.Blocks, param(0), 0}, {p.Receipts, param(0), 0}}
	case "eth_getTransactionReceipt":
		var receipt struct{ BlockHash json.RawMessage }
		_ = json.Unmarshal(c.Result, &receipt) // without a receipt there is nothing to forget
		return []need{{p.Receipts, receipt.BlockHash, 0}, {p.Blocks, receipt.BlockHash, 0}}
	}
	return nil
}

// forget replaces the answers that need more history than the profile keeps, and counts them.
func (p *Profile) forget(ctx context.Context, ask backend, calls []*Call) (gone int, err error) {
	if p.States.Keeps == 0 && p.Blocks.Keeps == 0 && p.Receipts.Keeps == 0 && p.Proofs.Keeps == 0 {
		return 0, nil
	}
	headers := headerCache{ask: ask, known: map[string]*header{}}
	for _, c := range calls {
		for _, n := range p.needs(c) {
			if n.history.Keeps == 0 {
				continue
			}
			block, head := headers.get(ctx, n.block), headers.get(ctx, json.RawMessage(`"latest"`))
			if block == nil || head == nil || uint64(block.Number)+n.history.Keeps > uint64(head.Number)+n.back {
				continue
			}
			if block.Number == 0 && c.hasPrefix("eth_getBlockBy") { // every node keeps its genesis
				continue
			}
			reply := cmp.Or(n.history.ByMethod[c.Method], n.history.Gone)
			reply.give(c, "{number}", strconv.FormatUint(uint64(block.Number), 10), "{hash}", block.Hash)
			gone++
			break
		}
	}
	return gone, headers.err
}

type header struct {
	Number hexutil.Uint64
	Hash   string
}

// headerCache asks the node for each block of one round trip once.
type headerCache struct {
	ask   backend
	known map[string]*header
	err   error
}

// get returns nil for a block that the node doesn't have.
func (h *headerCache) get(ctx context.Context, block json.RawMessage) *header {
	found, asked := h.known[string(block)]
	var ref rpc.BlockNumberOrHash
	if asked || h.err != nil || json.Unmarshal(block, &ref) != nil {
		return found
	}
	c := &Call{Method: "eth_getBlockByNumber", Params: mustMarshal([]any{ref.BlockNumber, false})}
	if ref.BlockHash != nil {
		c = &Call{Method: "eth_getBlockByHash", Params: mustMarshal([]any{ref.BlockHash, false})}
	}
	h.err = h.ask(ctx, []*Call{c})
	_ = json.Unmarshal(c.Result, &found)
	h.known[string(block)] = found
	return found
}
