package follow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/upstream"
)

// complete asks for what b lacks of a valid receipt for each transaction: all at once while that may help, and then singly.
func (f *fetcher) complete(ctx context.Context, b *block) error {
	if b.absent {
		return nil
	}
	if len(b.missing()) > 0 && !b.singly && f.hasBlockReceipts() {
		one := []upstream.Request{blockReceipts(b.Hash)}
		one[0].Check = notNull
		if err := f.askWithReceipts(ctx, wholeRetries, one); err != nil {
			return err
		}
		f.takeAll(b, one[0])
	}
	for range 2 { // the header's bloom doesn't say which receipt is wrong, so all are then asked for again
		if err := f.fetchSingly(ctx, b); err != nil {
			return err
		}
		if err := f.dropElsewhere(ctx, b); err != nil {
			return err
		}
		if len(b.missing()) > 0 {
			break
		}
		if b.whole = !f.strict || explains(&b.covered, &b.bloom); b.whole {
			return nil
		}
		b.lastErr = errors.New("its bloom shows logs that no receipt has")
		b.receipts, b.covered, b.singly, b.size = nil, types.Bloom{}, true, len(b.headerJSON)
	}
	return fmt.Errorf("upstream %s: block %s lacks %d of its %d receipts: %w", f, b.Ref, len(b.missing()), len(b.txs), b.lastErr)
}

func notNull(result json.RawMessage) error {
	if string(result) == "null" {
		return errNull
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

// fetchSingly asks for each receipt that is missing.
func (f *fetcher) fetchSingly(ctx context.Context, b *block) error {
	var (
		batch  []upstream.Request
		blooms = newBloomer()
	)
	for _, index := range b.missing() {
		keep := func(result json.RawMessage) error {
			r, err := chain.ParseReceipt(compact(result))
			switch err = cmp.Or(notNull(result), err, b.check(&r, blooms)); {
			case err != nil:
				b.noteElsewhere(index, result)
				return err
			case r.TxHash != b.txs[index]:
				return fmt.Errorf("asked for the receipt of %s, got that of %s", b.txs[index], r.TxHash)
			}
			b.keep(index, r)
			return nil
		}
		batch = append(batch, upstream.Request{Method: "eth_getTransactionReceipt", Params: []any{b.txs[index]}, Check: keep})
	}
	err := f.Ask(ctx, retries, batch)
	for _, request := range batch {
		b.lastErr = cmp.Or(request.Err, b.lastErr)
	}
	return err
}

// takeAll keeps what is valid in an answer to eth_getBlockReceipts.
func (f *fetcher) takeAll(b *block, answer upstream.Request) {
	b.asked = true
	switch {
	case upstream.Unsupported(answer.Err):
		f.useSingles()
		fallthrough
	case answer.Err != nil:
		b.lastErr, b.singly = answer.Err, upstream.TooLarge(answer.Err)
		return
	case string(answer.Result) == "null":
		b.lastErr = errNull
		return
	}
	b.singly, b.lastErr = true, errors.New("the node's list leaves them out")
	b.receipts = make([]chain.Receipt, len(b.txs))
	var (
		unlisted []chain.Receipt
		blooms   = newBloomer()
		next     int
	)
	for r, err := range chain.ParseReceipts(compact(answer.Result)) {
		if err := cmp.Or(notNull(r.JSON), err, b.check(&r, blooms)); err != nil {
			b.lastErr = err
			continue
		}
		if next == len(b.txs) || b.txs[next] != r.TxHash {
			if next = slices.Index(b.txs, r.TxHash); next < 0 {
				unlisted, next = append(unlisted, r), 0
				continue
			}
		}
		if b.receipts[next].JSON == nil {
			b.keep(next, r)
		}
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

// check makes sure that a receipt is of this block and has its logs.
func (b *block) check(r *chain.Receipt, blooms *bloomer) error {
	switch {
	case r.BlockHash != b.Hash:
		return fmt.Errorf("the receipt of %s is from block %s", r.TxHash, r.BlockHash)
	case !blooms.agree(r, &b.covered):
		return fmt.Errorf("the bloom in the receipt of %s shows logs that it lacks", r.TxHash)
	}
	return nil
}

func (b *block) keep(index int, r chain.Receipt) {
	b.size += len(r.JSON)
	b.receipts[index] = r
}
