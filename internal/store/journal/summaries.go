package journal

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/cespare/xxhash/v2"
	"github.com/cockroachdb/pebble/v2"
	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/summary"
	"github.com/ethpush/ethpush/internal/store/kv"
)

// From the number summarizedFrom on, each block of each branch has the two records of a summary, and each
// is written in one batch with what it sums up. Summaries below that number may be stale, and are never read.
//
// An earlier release changes blocks and leaves their summaries alone. But it also writes the view. So the
// number is stored with a checksum of the view, and counts only while that fits.

// PassOver returns the first number, from first up to end, at which a block of any branch
// has no summary, or one of which wanted is true. wanted may not keep the summary.
func (j *Journal) PassOver(first, end uint64, wanted func(*summary.Block) bool) (stop uint64, err error) {
	if j.opts.NoSummaries || first < j.summarizedFrom.Load() {
		return first, nil
	}
	var (
		receipts []byte
		block    summary.Block
	)
	stop = first
	err = j.db.Scan(numberKey(summarySpace, first), numberKey(summarySpace, end), func(key, value []byte) bool {
		ref, kind := parseSummaryKey(key)
		switch {
		case ref.Number > stop: // those between have just been pruned
			return false
		case kind == receiptsKind:
			receipts = append(receipts[:0], value...)
			return true
		}
		block, receipts = summary.Read(ref.Hash, receipts, value), receipts[:0]
		if stop = ref.Number; !wanted(&block) {
			stop++
		}
		return stop > ref.Number
	})
	return stop, err
}

func summaryKey(kind byte, ref chain.Ref) []byte {
	return append(append(numberKey(summarySpace, ref.Number), ref.Hash[:]...), kind)
}

func parseSummaryKey(key []byte) (_ chain.Ref, kind byte) {
	return chain.Ref{Number: binary.BigEndian.Uint64(key[1:]), Hash: common.Hash(key[9:])}, key[len(key)-1]
}

func (e *edit) summarizeReceipts(b *chain.Block) {
	if !e.j.opts.NoSummaries {
		kv.Set(e.batch, summaryKey(receiptsKind, b.Ref), summary.OfReceipts(b))
	}
}

// summarizeDerived takes nil for data that is pending.
func (e *edit) summarizeDerived(ref chain.Ref, d *chain.Derived) {
	if !e.j.opts.NoSummaries {
		kv.Set(e.batch, summaryKey(derivedKind, ref), summary.OfDerived(ref.Hash, d))
	}
}

// ensureSummary is for a block that joins the canonical chain. An earlier release may have stored it on a
// branch, and left the view as it was. It then gets records that say nothing, or its siblings' would speak for it.
func (e *edit) ensureSummary(ref chain.Ref) error {
	_, err := kv.Get(e.j.db, e.batch, summaryKey(receiptsKind, ref), kv.Clone)
	if !errors.Is(err, ErrNotFound) {
		return err
	}
	if !e.j.opts.NoSummaries {
		kv.Set(e.batch, summaryKey(receiptsKind, ref), nil)
		kv.Set(e.batch, summaryKey(derivedKind, ref), nil)
	}
	return nil
}

// setView adds a view to a batch, with the number from which its blocks have summaries.
func (j *Journal) setView(batch *pebble.Batch, v *View, summarizedFrom uint64) {
	kv.Set(batch, viewKey, encodeView(v))
	j.setSummarizedFrom(batch, v, summarizedFrom)
}

func (j *Journal) setSummarizedFrom(batch *pebble.Batch, v *View, number uint64) {
	if v.Empty {
		kv.Delete(batch, summarizedKey)
	} else if !j.opts.NoSummaries {
		kv.Set(batch, summarizedKey, binary.BigEndian.AppendUint64(summarizedPrefix(v), number))
	}
}

func summarizedPrefix(v *View) []byte {
	return binary.BigEndian.AppendUint64([]byte{summary.Version}, xxhash.Sum64(encodeView(v)))
}

// findSummarizedFrom returns the stored number if it counts, or else that after the highest block's.
func (j *Journal) findSummarizedFrom() (uint64, error) {
	v := j.View()
	if v.Empty {
		return 0, nil
	}
	stored, err := kv.Get(j.db, j.db, summarizedKey, kv.Clone)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return 0, err
	}
	if number, fits := bytes.CutPrefix(stored, summarizedPrefix(v)); fits && len(number) == 8 {
		return binary.BigEndian.Uint64(number), nil
	}
	for number := v.Head.Number + 1; ; number++ { // an abandoned branch may be the longest
		if blocks, err := j.Siblings(number); len(blocks) == 0 {
			return number, err
		}
	}
}
