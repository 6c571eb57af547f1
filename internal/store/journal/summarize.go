package journal

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
	"github.com/ethpush/ethpush/internal/chain/summary"
	"github.com/ethpush/ethpush/internal/retry"
	"github.com/ethpush/ethpush/internal/store/kv"
)

// restFactor is how many times as long Summarize rests as it works.
const restFactor = 4

// unsummarized returns at how many heights the blocks are still to get their summaries.
func (j *Journal) unsummarized() uint64 {
	v, from := j.View(), j.summarizedFrom.Load()
	if j.opts.NoSummaries || v.Empty || from < v.Oldest.Number {
		return 0
	}
	return from - v.Oldest.Number
}

// Summarize gives summaries to the blocks that an earlier release stored, the newest first. It
// returns when all have one, or when ctx ends; after a restart it goes on from there.
func (j *Journal) Summarize(ctx context.Context) {
	if j.unsummarized() == 0 {
		return
	}
	j.opts.Log.Info("summarizing stored blocks in the background; until then, searching them is slower", "blocks", j.unsummarized())
	backoff := retry.NewBackoff(time.Second, 10*time.Minute)
	for j.unsummarized() > 0 {
		began := time.Now()
		err := j.summarizeHeight(j.summarizedFrom.Load() - 1)
		pause := restFactor * time.Since(began)
		if err != nil {
			j.opts.Log.Warn("cannot summarize a stored block; trying again", "err", err)
			pause = backoff.Next()
		}
		if retry.Sleep(ctx, pause) != nil {
			return
		}
	}
	j.opts.Log.Info("every stored block has its summary")
}

// lateSummary is the summary of a block that was stored without one.
type lateSummary struct {
	block             chain.Ref
	receipts, derived []byte
	// madeOf is the record of the derived data, or nil.
	madeOf []byte
}

// summarizeHeight decodes without the lock, so that a large block holds up no writer.
func (j *Journal) summarizeHeight(number uint64) error {
	headers, err := j.Siblings(number)
	summaries := make([]lateSummary, len(headers))
	for i := 0; i < len(headers) && err == nil; i++ {
		summaries[i], err = j.summarizeStored(headers[i].Ref)
	}
	j.writing.Lock()
	defer j.writing.Unlock()
	if j.unsummarized() == 0 { // it has been pruned meanwhile, or there has been a reset
		return nil
	}
	if err != nil {
		return j.db.Required(err, "a block's receipts")
	}
	return j.storeLate(number, summaries)
}

// summarizeStored goes around the cache, which is for what subscribers are reading.
func (j *Journal) summarizeStored(ref chain.Ref) (s lateSummary, _ error) {
	b, err := kv.Get(j.db, j.db, blockKey(receiptsKind, ref), record.DecodeBlock)
	if err != nil {
		return s, err
	}
	derived, err := kv.Get(j.db, j.db, blockKey(derivedKind, ref), func(encoded []byte) (*chain.Derived, error) {
		s.madeOf = bytes.Clone(encoded)
		return record.DecodeDerived(encoded)
	})
	if err != nil && !errors.Is(err, ErrNotFound) {
		return s, err
	}
	s.block, s.receipts, s.derived = ref, summary.OfReceipts(b), summary.OfDerived(ref.Hash, derived)
	return s, nil
}

// storeLate needs j.writing. If any derived data has changed since it was read, it stores nothing, and the height comes up again.
func (j *Journal) storeLate(number uint64, summaries []lateSummary) error {
	for _, s := range summaries {
		if current, err := j.EncodedDerived(s.block); err != nil || !bytes.Equal(current, s.madeOf) {
			return err
		}
	}
	err := j.db.Write(pebble.NoSync, func(batch *pebble.Batch) { // what a crash loses is done again
		for _, s := range summaries {
			kv.Set(batch, summaryKey(receiptsKind, s.block), s.receipts)
			kv.Set(batch, summaryKey(derivedKind, s.block), s.derived)
		}
		j.setSummarizedFrom(batch, j.View(), number)
	})
	if err == nil {
		j.summarizedFrom.Store(number)
	}
	return err
}
