package follow

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/upstream"
)

// Some nodes, such as Hedera's, list a transaction again each time that it was
// sent: in the same block or in a later one. The journal has it once on a branch.

// dropRepeats takes out of blocks the receipts that they, or their ancestors, have already.
func dropRepeats(ancestors, blocks []*chain.Block) {
	if len(ancestors) == 0 && !shareHash(blocks) {
		return
	}
	seen := map[common.Hash][]*chain.Receipt{}
	for _, b := range ancestors {
		for i := range b.Receipts {
			r := &b.Receipts[i]
			seen[r.TxHash] = append(seen[r.TxHash], r)
		}
	}
	for _, b := range blocks {
		kept := make([]chain.Receipt, 0, len(b.Receipts))
		for i := range b.Receipts {
			r := &b.Receipts[i]
			earlier := seen[r.TxHash]
			earlier = earlier[max(len(earlier)-maxPlaces, 0):]
			if !slices.ContainsFunc(earlier, func(e *chain.Receipt) bool { return repeats(r, e) }) {
				kept, seen[r.TxHash] = append(kept, *r), append(earlier, r)
			}
		}
		b.Receipts = kept
	}
}

// shareHash reports whether any two of the blocks' receipts have the same transaction hash.
func shareHash(blocks []*chain.Block) bool {
	var hashes []*common.Hash
	for _, b := range blocks {
		for i := range b.Receipts {
			hashes = append(hashes, &b.Receipts[i].TxHash)
		}
	}
	slices.SortFunc(hashes, func(a, b *common.Hash) int { return bytes.Compare(a[:], b[:]) })
	return len(slices.CompactFunc(hashes, func(a, b *common.Hash) bool { return *a == *b })) < len(hashes)
}

// repeats reports whether r adds nothing to an earlier receipt with its hash. A
// transaction that its sender paid for takes effect once. A chain's own
// transactions are free, may have one hash, and take effect each time.
func repeats(r, earlier *chain.Receipt) bool {
	if bytes.Equal(r.JSON, earlier.JSON) {
		return true
	}
	first, err1 := query.ParseOutcome(earlier)
	again, err2 := query.ParseOutcome(r)
	if err1 != nil || err2 != nil {
		return false
	}
	isZero := func(q *upstream.Quantity) bool { return q != nil && q.IsZero() }
	free, nowSucceeds := isZero(first.GasUsed) || isZero(first.GasPrice), isZero(first.Status) && !isZero(again.Status)
	return r.From == earlier.From && !free && !nowSucceeds
}

// dropElsewhere is for a node that has one receipt for a transaction that two blocks list. If each
// receipt that b lacks is in another block of b's own chain, it takes those transactions out of b.
// A receipt from a block that a re-org has replaced proves nothing.
func (f *fetcher) dropElsewhere(ctx context.Context, b *block) error {
	missing := b.missing()
	if len(missing) == 0 || len(b.elsewhere) < len(missing) {
		return nil
	}
	canonical := func(ref chain.Ref, lists common.Hash) upstream.Request {
		request := byNumber(hexutil.Uint64(ref.Number))
		request.Check = func(result json.RawMessage) error {
			found, err := f.readBlock(result)
			if err == nil && (found.Ref != ref || !slices.Contains(found.txs, lists)) {
				return errNull
			}
			return err
		}
		return request
	}
	var batch []upstream.Request
	for _, i := range missing { // b comes before and after, in case of a re-org meanwhile
		batch = append(batch, canonical(b.Ref, b.txs[i]), canonical(b.elsewhere[i], b.txs[i]), canonical(b.Ref, b.txs[i]))
	}
	if err := f.Ask(ctx, once, batch); err != nil || slices.ContainsFunc(batch, func(r upstream.Request) bool { return r.Err != nil }) {
		return err
	}
	for _, i := range slices.Backward(missing) {
		b.txs, b.receipts = slices.Delete(b.txs, i, i+1), slices.Delete(b.receipts, i, i+1)
	}
	b.elsewhere = nil
	return nil
}

// noteElsewhere remembers the other block, if any, that an answer for one of b's receipts is from.
func (b *block) noteElsewhere(index int, answer json.RawMessage) {
	var stated struct {
		BlockNumber hexutil.Uint64
		BlockHash   common.Hash
	}
	if json.Unmarshal(answer, &stated) != nil || stated.BlockHash == b.Hash || stated.BlockHash == (common.Hash{}) {
		return
	}
	if b.elsewhere == nil {
		b.elsewhere = map[int]chain.Ref{}
	}
	b.elsewhere[index] = chain.Ref{Number: uint64(stated.BlockNumber), Hash: stated.BlockHash}
}
