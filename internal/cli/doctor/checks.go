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
	"github.com/ethpush/ethpush/internal/ingest/statediff"
	"github.com/ethpush/ethpush/internal/upstream"
)

const (
	// sampleDepth is how far below the head a block with transactions is looked for.
	sampleDepth = 8
	// sampleBatch is about the number of receipts in a block.
	sampleBatch = 100

	enableEth   = "enable the eth API (geth, reth, Erigon: add eth to --http.api or --ws.api)"
	enableDebug = "enable the debug API (geth, reth, Erigon: add debug to --http.api or --ws.api)"
)

// patient is one node, and what the checks so far have learnt of it.
type patient struct {
	*upstream.Client
	genesis   *params.ChainConfig
	wantChain uint64

	head   *blockID
	report *statediff.Report
	source chain.SourceInfo
}

type blockID struct {
	Number, Timestamp hexutil.Uint64
	Hash              common.Hash
}

func found(v verdict, fix, format string, args ...any) *finding {
	return &finding{verdict: v, seen: fmt.Sprintf(format, args...), fix: fix}
}

func (p *patient) block(ctx context.Context, number any) (b *blockID, err error) {
	raw, err := p.Call(ctx, "eth_getBlockByNumber", number, false)
	if err == nil {
		err = json.Unmarshal(raw, &b)
	}
	if err == nil && b == nil {
		err = errors.New("the node has no such block")
	}
	return b, err
}

func (p *patient) identity(ctx context.Context) *finding {
	if p.ChainID() != p.wantChain {
		return found(broken, "give nodes of one chain", "on chain %d, but the first upstream is on chain %d", p.ChainID(), p.wantChain)
	}
	var version string
	if raw, err := p.Forward(ctx, "web3_clientVersion", nil); err == nil {
		_ = json.Unmarshal(raw, &version) // it is only a courtesy
	}
	return found(works, "", "%.100s, on chain %d", cmp.Or(version, "a node that doesn't give its version"), p.ChainID())
}

func (p *patient) latest(ctx context.Context) *finding {
	head, err := p.block(ctx, "latest")
	if err != nil {
		return found(broken, enableEth, "no latest block: %v", err)
	}
	p.head = head
	seen := fmt.Sprintf("block %d", head.Number)
	if age := time.Since(time.Unix(int64(head.Timestamp), 0)); head.Number > 0 && age >= time.Second {
		seen += fmt.Sprintf(", made %v ago", age.Round(time.Second))
	}
	if syncing, err := p.Call(ctx, "eth_syncing"); err == nil && head.Number > 0 && strings.HasPrefix(string(syncing), "{") {
		return found(limited, "wait for it; ethpush follows meanwhile", "%s; the node is still syncing or indexing", seen)
	}
	return found(works, "", "%s", seen)
}

func (p *patient) receipts(ctx context.Context) *finding {
	if p.head == nil {
		return nil
	}
	var (
		block  *chain.Block
		singly bool
		err    error
	)
	for back := range min(uint64(p.head.Number)+1, sampleDepth) {
		if block, singly, err = follow.Fetch(ctx, p.Client, uint64(p.head.Number)-back); err != nil {
			return found(broken, "use a node that keeps receipts (reth: don't prune them)", "%v", err)
		}
		if len(block.Receipts) > 0 {
			break
		}
	}
	checked := fmt.Sprintf("%d in block %d pass the checks", len(block.Receipts), block.Number)
	if len(block.Receipts) == 0 {
		checked = "no recent block has any to check"
	}
	if singly {
		return found(limited, "use a node with eth_getBlockReceipts, to make fewer calls", "fetched one by one; %s", checked)
	}
	return found(works, "", "by eth_getBlockReceipts; %s", checked)
}

func (p *patient) announcements(ctx context.Context) *finding {
	states := make(chan error, 1)
	defer p.Heads(func(json.RawMessage) {}, func(err error) {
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

func (p *patient) batches(ctx context.Context) *finding {
	const fix = "raise the limit (geth: --rpc.batch-request-limit; Erigon: --rpc.batch.limit)"
	batch := make([]upstream.Request, sampleBatch)
	for i := range batch {
		batch[i].Method = "eth_chainId"
	}
	if err := p.Batch(ctx, batch); err != nil {
		return found(limited, fix, "%d calls at once were not answered: %v", sampleBatch, err)
	}
	switch limit := p.Active().BatchLimit(); {
	case limit == 1:
		return found(limited, fix, "refused, so each call is a round trip")
	case limit < sampleBatch:
		return found(limited, fix, "%d calls at once are accepted, and %d are not", limit, sampleBatch)
	}
	return found(works, "", "%d calls at once are answered", sampleBatch)
}

func (p *patient) finality(ctx context.Context) *finding {
	if p.head == nil {
		return nil
	}
	var has, lacks []string
	for _, tag := range []string{"safe", "finalized"} {
		if b, err := p.block(ctx, tag); err != nil {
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

func (p *patient) pending(ctx context.Context) *finding {
	stop, err := p.Pending(ctx, false, func(json.RawMessage) {})
	if err != nil {
		return found(limited, "use a node that has a transaction pool", "newPendingTransactions can't be relayed: %v", err)
	}
	stop()
	return found(works, "", "newPendingTransactions can be relayed")
}

func (p *patient) accountUpdates(ctx context.Context) *finding {
	if p.head == nil {
		return nil
	}
	report, err := statediff.Probe(ctx, p.Client, p.genesis)
	if err == nil {
		p.source, err = report.Choose(statediff.ModeAuto)
	}
	switch {
	case errors.Is(err, statediff.ErrWrongGenesis):
		return found(broken, "", "%v", err)
	case err != nil:
		return found(limited, "", "the probe failed: %v", err)
	}
	p.report = report
	if p.source.Name == statediff.ModeReplay {
		return found(works, "", "%s", p.source.Reason)
	}
	return found(limited, "", "%s: %s", p.source.Name, p.source.Reason) // which names the fix
}

func (p *patient) tracer(context.Context) *finding {
	switch {
	case p.report == nil:
		return nil
	case !p.report.Tracer:
		return found(limited, enableDebug+", if the node has this tracer", "no prestateTracer")
	case !p.report.Diffs:
		return found(limited, "upgrade the node", "prestateTracer has no diff mode, which the trace source needs")
	}
	return found(works, "", "prestateTracer, with its diff mode")
}

func (p *patient) preimages(context.Context) *finding {
	switch {
	case p.report == nil || p.source.Name == chain.SourceOff:
		return nil
	case p.source.Name == statediff.ModeReplay:
		return found(works, "", "from replay")
	case p.source.Preimages:
		return found(works, "", "from %s", p.report.PreimageTracer)
	}
	return found(limited, "give the chain's rules with --genesis, or use a node with keccak256PreimageTracer",
		"none, so preKeccak256StorageKey gets -32004")
}

// olderState asks for the state that the first block of an empty journal needs.
func (p *patient) olderState(ctx context.Context) *finding {
	if p.report == nil || p.source.Name == chain.SourceOff {
		return nil
	}
	depth := min(p.head.Number, follow.StartDepth+1)
	b, err := p.block(ctx, p.head.Number-depth)
	if err == nil {
		_, err = p.Call(ctx, "eth_getBalance", common.Address{}, map[string]any{"blockHash": b.Hash})
	}
	if err != nil {
		return found(limited, "start nearer the head with --start-block, or keep more state (geth: --gcmode archive)",
			"none %d blocks back, so older blocks will lack account updates: %v", depth, err)
	}
	return found(works, "", "can be read at block %d, where a new journal needs it", b.Number)
}
