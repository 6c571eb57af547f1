package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/follow"
	"github.com/ethpush/ethpush/internal/ingest/probe"
	"github.com/ethpush/ethpush/internal/upstream"
)

const (
	// sampleDepth is how far below the head a block with transactions is looked for.
	sampleDepth = 16
	// sampleBatch is about the number of receipts in a block.
	sampleBatch = 100

	enableEth = "enable the eth API (geth, reth, Erigon: add eth to --http.api or --ws.api)"
	sendOne   = "send a transaction, and run doctor again"
)

// checker is one node, and what the checks so far have learnt of it.
type checker struct {
	*upstream.Client
	genesis   *params.ChainConfig
	wantChain uint64

	head   *blockID
	report *probe.Report
	choice probe.Choice
	// derived is the data of the last block that was tried, if any source gave it, and derivedBy that source's name.
	derived   *chain.Derived
	derivedBy string
}

type blockID struct {
	Number, Timestamp hexutil.Uint64
	Hash              common.Hash
}

func found(v verdict, fix, format string, args ...any) *finding {
	return &finding{verdict: v, seen: fmt.Sprintf(format, args...), fix: fix}
}

func (c *checker) block(ctx context.Context, number any) (b *blockID, err error) {
	raw, err := c.Call(ctx, "eth_getBlockByNumber", number, false)
	if err == nil {
		err = json.Unmarshal(raw, &b)
	}
	if err == nil && b == nil {
		err = errors.New("the node has no such block")
	}
	return b, err
}

func (c *checker) identity(ctx context.Context) *finding {
	if c.ChainID() != c.wantChain {
		return found(broken, "give nodes of one chain", "on chain %d, but the first upstream is on chain %d", c.ChainID(), c.wantChain)
	}
	var version string
	if raw, err := c.Forward(ctx, "web3_clientVersion", nil); err == nil {
		_ = json.Unmarshal(raw, &version) // it is only a courtesy
	}
	return found(works, "", "%.100s, on chain %d", cmp.Or(version, "a node that doesn't give its version"), c.ChainID())
}

func (c *checker) latest(ctx context.Context) *finding {
	head, err := c.block(ctx, "latest")
	if err != nil {
		return found(broken, enableEth, "no latest block: %v", err)
	}
	c.head = head
	seen := fmt.Sprintf("block %d", head.Number)
	if age := time.Since(time.Unix(int64(head.Timestamp), 0)); head.Number > 0 && age >= time.Second {
		seen += fmt.Sprintf(", made %v ago", age.Round(time.Second))
	}
	if syncing, err := c.Call(ctx, "eth_syncing"); err == nil && head.Number > 0 && strings.HasPrefix(string(syncing), "{") {
		return found(limited, "wait for it; ethpush follows meanwhile", "%s; the node is still syncing or indexing", seen)
	}
	return found(works, "", "%s", seen)
}

func (c *checker) receipts(ctx context.Context) *finding {
	if c.head == nil {
		return nil
	}
	var (
		block  *chain.Block
		singly bool
	)
	for back := range min(uint64(c.head.Number)+1, sampleDepth) {
		older, olderSingly, err := follow.Fetch(ctx, c.Client, uint64(c.head.Number)-back)
		if back > 0 && errors.Is(err, follow.ErrNoBlock) { // a skipped height
			continue
		}
		if err != nil {
			return found(broken, "use a node that keeps receipts (reth: don't prune them)", "%v", err)
		}
		if block, singly = older, olderSingly; len(block.Receipts) > 0 {
			break
		}
	}
	v, checked := works, fmt.Sprintf("%d in block %d pass the checks", len(block.Receipts), block.Number)
	if len(block.Receipts) == 0 {
		v, checked = untried, "no recent block has any to check"
	}
	if singly {
		return found(limited, "use a node with eth_getBlockReceipts, to make fewer calls", "fetched one by one; %s", checked)
	}
	return found(v, "", "by eth_getBlockReceipts; %s", checked)
}

func (c *checker) announcements(ctx context.Context) *finding {
	states := make(chan error, 1)
	defer c.Heads(func(json.RawMessage) {}, func(err error) {
		select {
		case states <- err:
		default:
		}
	})()
	select {
	case <-ctx.Done():
		return nil
	case err := <-states:
		if err != nil {
			return found(limited, "give a WebSocket URL or an IPC path (geth, reth, Erigon: --ws)", "new blocks are found by polling: %v", err)
		}
	}
	return found(works, "", "the newHeads subscription is accepted")
}

func (c *checker) batches(ctx context.Context) *finding {
	const fix = "raise the limit (geth: --rpc.batch-request-limit; Erigon: --rpc.batch.limit)"
	batch := make([]upstream.Request, sampleBatch)
	for i := range batch {
		batch[i].Method = "eth_chainId"
	}
	if err := c.Batch(ctx, batch); err != nil {
		return found(limited, fix, "%d calls at once were not answered: %v", sampleBatch, err)
	}
	switch limit := c.Active().BatchLimit(); {
	case limit == 1:
		return found(limited, fix, "refused, so each call is a round trip")
	case limit < sampleBatch:
		return found(limited, fix, "%d calls at once are accepted, and %d are not", limit, sampleBatch)
	}
	return found(works, "", "%d calls at once are answered", sampleBatch)
}

func (c *checker) finality(ctx context.Context) *finding {
	if c.head == nil {
		return nil
	}
	var has, lacks []string
	for _, tag := range []string{"safe", "finalized"} {
		if b, err := c.block(ctx, tag); err != nil {
			lacks = append(lacks, tag)
		} else {
			has = append(has, fmt.Sprintf("%s is block %d", tag, b.Number))
		}
	}
	if len(lacks) > 0 {
		return found(limited, "connect the node to its consensus client, or subscribe with a number of blocks as finality",
			"no %s block, so subscribing to that gets -32004", strings.Join(lacks, " or "))
	}
	return found(works, "", "%s", strings.Join(has, ", "))
}

func (c *checker) pending(ctx context.Context) *finding {
	stop, err := c.Pending(ctx, false, func(json.RawMessage) {})
	if err != nil {
		return found(limited, "use a node that has a transaction pool", "newPendingTransactions can't be relayed: %v", err)
	}
	stop()
	return found(works, "", "newPendingTransactions can be relayed")
}

// limits comes last, since a limit shows only once the other rows' work has met it.
func (c *checker) limits(context.Context) *finding {
	var met []string
	limits := c.Active().Limits()
	for _, limit := range []struct {
		met  bool
		text string
	}{
		{limits.Traces > 0, fmt.Sprint("traces at once: ", limits.Traces)},
		{limits.TracesSingly, "no trace in a batch"},
		{limits.Connections > 0, fmt.Sprint("connections: ", limits.Connections)},
		{limits.ReadsInTurn, "one read of state at a time, or a forked anvil may freeze"},
	} {
		if limit.met {
			met = append(met, limit.text)
		}
	}
	if met == nil {
		return nil
	}
	return found(limited, "", "ethpush keeps to these: %s", strings.Join(met, "; "))
}
