package follow

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/upstream"
)

// wholeTries is how often to wait for a block's receipts as a whole, which a
// node may not have just after it announces the block, before asking singly.
const wholeTries = 2

// complete asks until b has a sound receipt for each transaction.
func (s *source) complete(ctx context.Context, b *block) error {
	for try := 0; !b.whole; try++ {
		missing := b.missing()
		if len(missing) == 0 {
			if b.whole = !s.strict || explains(&b.covered, &b.bloom); b.whole {
				break
			}
			b.fault = errors.New("its bloom shows logs that no receipt has")
			b.receipts, b.covered, b.singly, b.size = nil, types.Bloom{}, true, len(b.headerJSON)
			missing = b.missing()
		}
		if try == maxTries {
			return fmt.Errorf("upstream %s: block %s lacks %d of its %d receipts: %w", s.node, b.Ref, len(missing), len(b.txs), b.fault)
		}
		if err := pause(ctx, try); err != nil {
			return err
		}
		if !b.singly && try < wholeTries && s.hasBlockReceipts() {
			one := []upstream.Request{blockReceipts(b.Hash)}
			if err := s.batch(ctx, one); err != nil {
				return err
			}
			s.takeAll(b, one[0])
		} else if err := s.fetchSingly(ctx, b, missing); err != nil {
			return err
		}
	}
	return nil
}

// missing returns the indexes of the transactions that have no receipt yet.
func (b *block) missing() (indexes []int) {
	if b.receipts == nil {
		b.receipts = make([]chain.Receipt, len(b.txs))
	}
	for i := range b.txs {
		if b.receipts[i].JSON == nil {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (s *source) fetchSingly(ctx context.Context, b *block, missing []int) error {
	batch := make([]upstream.Request, len(missing))
	for i, index := range missing {
		batch[i] = upstream.Request{Method: "eth_getTransactionReceipt", Params: []any{b.txs[index]}}
	}
	if err := s.node.Batch(ctx, batch); err != nil {
		return err
	}
	blooms := newBloomer()
	for i, index := range missing {
		if batch[i].Err != nil {
			b.fault = batch[i].Err
		} else if r, ok := b.check(compact(batch[i].Result), blooms); ok && r.TxHash != b.txs[index] {
			b.fault = fmt.Errorf("asked for the receipt of %s, got that of %s", b.txs[index], r.TxHash)
		} else if ok {
			b.keep(index, r)
		}
	}
	return nil
}

// takeAll keeps what is sound in an answer to eth_getBlockReceipts.
func (s *source) takeAll(b *block, answer upstream.Request) {
	b.asked = true
	switch {
	case upstream.Unsupported(answer.Err):
		s.useSingles()
		fallthrough
	case answer.Err != nil:
		b.fault, b.singly = answer.Err, upstream.TooLarge(answer.Err)
		return
	case string(answer.Result) == "null":
		b.fault = errNull
		return
	}
	b.singly, b.fault = true, errors.New("the node's list leaves them out")
	b.receipts = make([]chain.Receipt, len(b.txs))
	var (
		unlisted []chain.Receipt
		blooms   = newBloomer()
		next     int
	)
	for raw := range chain.Elements(compact(answer.Result)) {
		r, ok := b.check(raw, blooms)
		if !ok {
			continue
		}
		if next == len(b.txs) || b.txs[next] != r.TxHash {
			if next = slices.Index(b.txs, r.TxHash); next < 0 {
				unlisted, next = append(unlisted, r), 0
				continue
			}
		}
		b.keep(next, r)
		next++
	}
	// Some nodes leave a system transaction, such as Polygon's state sync, out
	// of the block's list. Beside a gap, an unknown hash is more likely damage.
	if len(unlisted) > 0 && len(b.missing()) == 0 {
		seen := map[common.Hash]bool{}
		for _, r := range unlisted {
			if !seen[r.TxHash] {
				seen[r.TxHash], b.receipts, b.size = true, append(b.receipts, r), b.size+len(r.JSON)
			}
		}
	}
}

// check parses a receipt, and reports whether it is of this block and has its logs.
func (b *block) check(raw []byte, blooms *bloomer) (r chain.Receipt, ok bool) {
	var err error
	if string(raw) == "null" {
		err = errNull
	} else if r, err = chain.ParseReceipt(raw); err == nil && r.BlockHash != b.Hash {
		err = fmt.Errorf("the receipt of %s is from block %s", r.TxHash, r.BlockHash)
	} else if err == nil && !blooms.agree(&r, &b.covered) {
		err = fmt.Errorf("the bloom in the receipt of %s shows logs that it lacks", r.TxHash)
	}
	if err != nil {
		b.fault = err
	}
	return r, err == nil
}

func (b *block) keep(index int, r chain.Receipt) {
	b.size += len(r.JSON) - len(b.receipts[index].JSON)
	b.receipts[index] = r
}
