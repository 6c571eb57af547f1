package follow

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"golang.org/x/sync/errgroup"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/upstream"
)

const (
	// One fetch stops at maxRun blocks, or soon after runBytes. That bounds the
	// memory of a catch-up, and makes one journal write of many blocks.
	maxRun   = 256
	runBytes = 16 << 20
	// Small blocks are asked for several at a time, up to about groupBytes a reply.
	maxGroup   = 8
	groupBytes = 1 << 20
	// fetchers hides a hosted node's latency without using up its allowance at once.
	fetchers = 8
	// maxTries is how often one round asks for something that the node should
	// have, over about 0.6 s. The next round sees whether it is still wanted.
	maxTries = 6
	// recheck is how long a node is taken to lack eth_getBlockReceipts.
	recheck = 10 * time.Minute
)

// source reads blocks from one node.
type source struct {
	node *upstream.Node
	// strict says that the chain's headers are known to agree with its receipts as Ethereum's do.
	strict       bool
	singlesUntil atomic.Int64 // Unix time until which receipts are asked for one by one
}

func (f *Follower) source(node *upstream.Node) *source {
	if f.sources[node] == nil {
		f.sources[node] = &source{node: node, strict: hasStrictHeaders(f.cfg.Upstream.ChainID())}
	}
	return f.sources[node]
}

// Fetch reads one block from the active node, and checks it as following does.
// singly says that its receipts had to be asked for one by one.
func Fetch(ctx context.Context, client *upstream.Client, number uint64) (_ *chain.Block, singly bool, err error) {
	s := &source{node: client.Active(), strict: hasStrictHeaders(client.ChainID())}
	one := []*block{{Header: chain.Header{Ref: chain.Ref{Number: number}}}}
	if err := s.fillGroup(ctx, one); err != nil {
		return nil, false, err
	}
	return sealed(one)[0], !s.hasBlockReceipts(), nil
}

func (s *source) hasBlockReceipts() bool { return time.Now().Unix() >= s.singlesUntil.Load() }

func (s *source) useSingles() { s.singlesUntil.Store(time.Now().Add(recheck).Unix()) }

// tip is a node's latest block, with its pointers; nil where it has none.
type tip struct {
	*block
	safe, finalized *chain.Ref
}

// look asks for the tip. Given a hint it asks for that block's receipts too, so
// that an announced block takes one round trip.
func (s *source) look(ctx context.Context, hint *chain.Ref) (*tip, error) {
	// The pointers come first, so that a node that answers in order has none beyond its latest block.
	batch := []upstream.Request{byNumber("finalized"), byNumber("safe"), byNumber("latest")}
	if hint != nil && s.hasBlockReceipts() {
		batch = append(batch, blockReceipts(hint.Hash))
	}
	if err := s.batch(ctx, batch); err != nil {
		return nil, err
	}
	latest, err := s.readBlock(batch[2])
	if err != nil {
		return nil, fmt.Errorf("upstream %s: the latest block: %w", s.node, err)
	}
	if len(batch) > 3 && latest.Ref == *hint {
		s.takeAll(latest, batch[3])
	}
	pointer := func(r upstream.Request) *chain.Ref {
		// Nodes say "none yet" with null or with any error. One beyond the
		// latest block may be on another branch, and can wait for the next look.
		if ref, err := parseRef(r.Result); err == nil && (ref.Number < latest.Number || ref == latest.Ref) {
			return &ref
		}
		return nil
	}
	return &tip{block: latest, finalized: pointer(batch[0]), safe: pointer(batch[1])}, nil
}

func (s *source) batch(ctx context.Context, batch []upstream.Request) error {
	err := s.node.Batch(ctx, batch)
	if upstream.TooLarge(err) {
		s.useSingles()
	}
	return err
}

// header fetches a block without its receipts.
func (s *source) header(ctx context.Context, ref chain.Ref) (*block, error) {
	b, err := s.find(ctx, ref, upstream.Request{Method: "eth_getBlockByHash", Params: []any{ref.Hash, false}})
	if err != nil {
		return nil, err
	}
	return b, s.link(ctx, b)
}

// link finds the parent of a block that names none, as those of hardhat_mine do.
func (s *source) link(ctx context.Context, b *block) error {
	if !b.orphaned() {
		return nil
	}
	parent, err := s.find(ctx, chain.Ref{Number: b.Number - 1}, byNumber(hexutil.Uint64(b.Number-1)))
	if err == nil {
		b.Parent = parent.Hash
	}
	return err
}

// find asks until it gets the block. With no hash, any of that number will do.
func (s *source) find(ctx context.Context, want chain.Ref, request upstream.Request) (*block, error) {
	var fault error
	for try := range maxTries {
		if err := pause(ctx, try); err != nil {
			return nil, err
		}
		one := []upstream.Request{request}
		if err := s.node.Batch(ctx, one); err != nil {
			return nil, err
		}
		var b *block
		if b, fault = s.readBlock(one[0]); fault != nil {
			continue
		}
		if b.Ref == want || want == (chain.Ref{Number: b.Number}) {
			return b, nil
		}
		fault = fmt.Errorf("got block %s instead", b.Ref)
	}
	return nil, fmt.Errorf("upstream %s: block %d: %w", s.node, want.Number, fault)
}

// fill makes the first of blocks whole, in parallel, and returns how many: at
// least one of any, unless it fails. A block may be no more than a number.
func (s *source) fill(ctx context.Context, blocks []*block, groupSize int) (int, error) {
	var (
		running errgroup.Group
		size    atomic.Int64
		failed  atomic.Bool // the groups under way go on: those before the failure are of use
	)
	running.SetLimit(fetchers)
	for group := range slices.Chunk(blocks, groupSize) {
		if failed.Load() || size.Load() >= runBytes {
			break
		}
		running.Go(func() error {
			err := s.fillGroup(ctx, group)
			if err != nil {
				failed.Store(true)
			}
			for _, b := range group {
				size.Add(int64(b.size))
			}
			return err
		})
	}
	err := running.Wait()
	switch whole := slices.IndexFunc(blocks, func(b *block) bool { return !b.whole }); {
	case whole < 0:
		return len(blocks), nil
	case whole > 0:
		return whole, nil
	}
	return 0, err
}

// fillGroup asks for all that the blocks lack in one batch, and then mends what is wrong with the answers.
func (s *source) fillGroup(ctx context.Context, group []*block) error {
	var batch []upstream.Request
	withReceipts := s.hasBlockReceipts()
	for _, b := range group {
		var name any = b.Hash
		if b.headerJSON == nil {
			name = hexutil.Uint64(b.Number)
			batch = append(batch, byNumber(name))
		}
		if withReceipts && !b.asked {
			batch = append(batch, blockReceipts(name))
		}
	}
	if len(batch) > 0 {
		if err := s.batch(ctx, batch); err != nil {
			return err
		}
	}
	for _, b := range group {
		if b.headerJSON == nil {
			found, err := s.readBlock(batch[0])
			if err != nil || found.Number != b.Number {
				if found, err = s.find(ctx, b.Ref, batch[0]); err != nil {
					return err
				}
			}
			*b, batch = *found, batch[1:]
		}
		if withReceipts && !b.asked {
			s.takeAll(b, batch[0])
			batch = batch[1:]
		}
		if err := s.complete(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

func byNumber(number any) upstream.Request {
	return upstream.Request{Method: "eth_getBlockByNumber", Params: []any{number, false}}
}

func blockReceipts(block any) upstream.Request {
	return upstream.Request{Method: "eth_getBlockReceipts", Params: []any{block}}
}

// pause waits before each try but the first.
func pause(ctx context.Context, try int) error {
	if try == 0 {
		return nil
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(10 * time.Millisecond << try):
		return nil
	}
}
