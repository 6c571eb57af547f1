package follow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/upstream"
)

// singlesFor is how long a node is taken to lack eth_getBlockReceipts.
const singlesFor = 10 * time.Minute

var (
	// once is for a first batch, whose wrong answers are then dealt with one by one.
	once = upstream.Retries{Tries: 1}
	// retries is for what the node should have, and takes about 0.6 s. The next round sees whether it is still wanted.
	retries = upstream.Retries{Tries: 6, FirstPause: 20 * time.Millisecond}
	// wholeRetries is for a block's receipts as a whole, which a node may not have just after it announces the block.
	wholeRetries = upstream.Retries{Tries: 2, FirstPause: 20 * time.Millisecond}
)

// fetcher reads blocks from one node.
type fetcher struct {
	*upstream.Node
	// strict says that the chain's headers are known to agree with its receipts as Ethereum's do.
	strict       bool
	singlesUntil atomic.Int64 // Unix time until which receipts are asked for one by one

	fork            *uint64 // the last block that it has taken from a provider, if any
	askedForFork    bool
	safe, finalized tag
	head            uint64 // the latest block's number, when it was last asked for
	stall           stall
}

func newFetcher(client *upstream.Client, node *upstream.Node) *fetcher {
	return &fetcher{Node: node, strict: hasStrictHeaders(client.ChainID()), safe: tag{name: "safe"}, finalized: tag{name: "finalized"}}
}

func (f *Follower) fetcherFor(node *upstream.Node) *fetcher {
	if f.fetchers[node] == nil {
		f.fetchers[node] = newFetcher(f.cfg.Upstream, node)
	}
	return f.fetchers[node]
}

// ErrNoBlock says that the node gave no block for a number. It may have pruned it, or the chain may have skipped that height.
var ErrNoBlock = errors.New("no block")

// Fetch reads one block from the active node, and checks it as following does.
// singly says that its receipts had to be asked for one by one.
func Fetch(ctx context.Context, client *upstream.Client, number uint64) (_ *chain.Block, singly bool, err error) {
	f := newFetcher(client, client.Active())
	b, err := f.find(ctx, chain.Ref{Number: number}, byNumber(hexutil.Uint64(number)))
	if err != nil {
		return nil, false, fmt.Errorf("%w: %w", ErrNoBlock, err)
	}
	if err := f.fillGroup(ctx, []*block{b}); err != nil {
		return nil, false, err
	}
	one := toChainBlocks([]*block{b})
	dropRepeats(nil, one)
	return one[0], !f.hasBlockReceipts(), nil
}

func (f *fetcher) hasBlockReceipts() bool { return time.Now().Unix() >= f.singlesUntil.Load() }

func (f *fetcher) useSingles() { f.singlesUntil.Store(time.Now().Add(singlesFor).Unix()) }

// tip is a node's latest block, with its pointers; nil where it has none.
type tip struct {
	*block
	safe, finalized *chain.Ref
}

// fetchTip asks for the tip. Given a hint it asks for that block's receipts too, so
// that an announced block takes one round trip.
func (f *fetcher) fetchTip(ctx context.Context, hint *chain.Ref) (*tip, error) {
	// The tags come first, so that a node that answers in order has none beyond its latest block.
	var batch []upstream.Request
	tags := slices.DeleteFunc([]*tag{&f.finalized, &f.safe}, func(t *tag) bool { return t.behindFork(f.fork, f.head) })
	for _, t := range tags {
		batch = append(batch, byNumber(t.name))
	}
	batch = append(batch, byNumber("latest"))
	if hint != nil && f.hasBlockReceipts() {
		batch = append(batch, blockReceipts(hint.Hash))
	}
	if err := f.askWithReceipts(ctx, once, batch); err != nil {
		return nil, err
	}
	rest := batch[len(tags):]
	latest, err := f.readBlock(rest[0].Result)
	if err := cmp.Or(rest[0].Err, err); err != nil {
		return nil, fmt.Errorf("upstream %s: the latest block: %w", f, err)
	}
	if len(rest) > 1 && latest.Ref == *hint {
		f.takeAll(latest, rest[1])
	}
	for i, t := range tags {
		t.take(batch[i], latest.Ref)
	}
	f.head = latest.Number
	return &tip{block: latest, finalized: f.finalized.ref, safe: f.safe.ref}, nil
}

// askWithReceipts sends requests that include eth_getBlockReceipts, which is given up for a while if its reply is too large.
func (f *fetcher) askWithReceipts(ctx context.Context, retries upstream.Retries, batch []upstream.Request) error {
	err := f.Ask(ctx, retries, batch)
	if upstream.TooLarge(err) {
		f.useSingles()
	}
	return err
}

// parent fetches, without its receipts, what a block names as its parent: that block or, if it lies lower
// than ref says, a skipped height. known may be that block, which spares the call.
func (f *fetcher) parent(ctx context.Context, ref chain.Ref, known *block) (b *block, err error) {
	if b = known; b == nil || b.Hash != ref.Hash {
		if b, err = f.find(ctx, ref, byHash(ref.Hash)); err != nil {
			return nil, err
		}
	}
	if b.Number < ref.Number {
		return skipped(ref.Number, b), nil
	}
	return b, f.link(ctx, b)
}

// link finds the parent of a block that names none, as those of hardhat_mine do.
func (f *fetcher) link(ctx context.Context, b *block) error {
	if !b.lacksParent() {
		return nil
	}
	parent, err := f.find(ctx, chain.Ref{Number: b.Number - 1}, byNumber(hexutil.Uint64(b.Number-1)))
	if err == nil {
		b.Parent = parent.Hash
	}
	return err
}

// find asks for a block that the node should have. With no hash, any of that number will do. With one, its number may be lower.
func (f *fetcher) find(ctx context.Context, want chain.Ref, request upstream.Request) (b *block, err error) {
	request.Check = func(result json.RawMessage) (err error) {
		if b, err = f.readBlock(result); err == nil && want != (chain.Ref{Number: b.Number}) && (b.Hash != want.Hash || b.Number > want.Number) {
			err = fmt.Errorf("got block %s instead", b.Ref)
		}
		return err
	}
	one := []upstream.Request{request}
	if err := f.Ask(ctx, retries, one); err != nil {
		return nil, err
	}
	if one[0].Err != nil {
		return nil, fmt.Errorf("upstream %s: block %d: %w", f, want.Number, one[0].Err)
	}
	return b, nil
}

func byNumber(number any) upstream.Request {
	return upstream.Request{Method: "eth_getBlockByNumber", Params: []any{number, false}}
}

func byHash(hash common.Hash) upstream.Request {
	return upstream.Request{Method: "eth_getBlockByHash", Params: []any{hash, false}}
}

func blockReceipts(block any) upstream.Request {
	return upstream.Request{Method: "eth_getBlockReceipts", Params: []any{block}}
}
