package journal

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
)

const (
	// minBlocks are kept whatever Retain says, so that a deep re-org can be undone.
	minBlocks = 256
	// sweepEvery spaces out range deletions, each of which slows reads a little.
	sweepEvery = 64
)

// Apply makes an update, whole or not at all. It is on disk before any reader can see it.
func (j *Journal) Apply(ctx context.Context, u chain.Update) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	j.writing.Lock()
	defer j.writing.Unlock()
	e := &edit{j: j, batch: j.db.NewIndexedBatch(), View: *j.View()}
	defer e.batch.Close()
	if err := e.apply(u); err != nil {
		return err
	}
	// The live subscribers are about to ask for these.
	if u.Reset || e.replaced {
		j.cache.clear()
	}
	for _, b := range u.Blocks {
		j.cache.put(cacheKey{receiptsKind, b.Ref}, b, blockSize(b))
	}
	for _, c := range e.attached {
		if !c.Derived.Missing() {
			j.cache.put(cacheKey{changesKind, c.Block}, c.Derived, changesSize(c.Derived))
		}
	}
	if err := j.commitView(e.batch, &e.View); err != nil {
		j.cache.clear()
		return err
	}
	if e.abandoned > 0 {
		j.opts.Metrics.ReorgDepth.Observe(float64(e.abandoned))
	}
	return nil
}

// edit is an update in the making: a batch, and the view that will go with it.
type edit struct {
	View
	j         *Journal
	batch     *pebble.Batch
	attached  []chain.BlockDerived
	replaced  bool
	abandoned uint64
}

func (e *edit) apply(u chain.Update) error {
	if u.Reset {
		for _, space := range []byte{blockSpace, pendingSpace, txSpace} {
			removeBelow(e.batch, space, math.MaxUint64)
		}
		e.View = View{ChainID: e.ChainID, Empty: true, Source: e.Source}
	}
	e.Mark = u.Mark
	if u.Source != nil {
		e.Source = *u.Source
	}
	if e.Empty {
		if len(u.Blocks) == 0 && u.Head == nil {
			return nil
		}
		if len(u.Blocks) == 0 || u.Head == nil {
			return errors.New("an empty journal needs its first blocks and its head together")
		}
		e.begin(u.Blocks[0].Header)
	}
	for i, b := range u.Blocks {
		var encoded []byte
		if u.Encoded != nil {
			encoded = u.Encoded[i]
		}
		if err := e.add(b, encoded); err != nil {
			return err
		}
	}
	if u.Head != nil {
		if err := e.setHead(*u.Head); err != nil {
			return err
		}
	}
	for _, c := range u.Derived {
		if err := e.attach(c); err != nil {
			return err
		}
	}
	return errors.Join(e.point(&e.Safe, u.Safe), e.point(&e.Finalized, u.Finalized), e.prune(), e.advanceReady())
}

func (e *edit) begin(first chain.Header) {
	e.Empty, e.Oldest, e.Head, e.swept = false, first, first, first.Number
	e.Ready = e.Base().Number
	set(e.batch, canonicalKey(first.Number), record.EncodeHeader(first))
}

func (e *edit) header(ref chain.Ref) (chain.Header, error) {
	if ref.Number < e.Oldest.Number {
		return chain.Header{}, ErrNotFound
	}
	return get(e.j, e.batch, blockKey(headerKind, ref), record.DecodeHeader)
}

func (e *edit) canonical(number uint64) (chain.Header, error) {
	h, err := get(e.j, e.batch, canonicalKey(number), record.DecodeHeader)
	return h, e.j.required(err, fmt.Sprintf("block %d", number))
}

func (e *edit) add(b *chain.Block, encoded []byte) error {
	if _, err := e.header(b.Ref); !errors.Is(err, ErrNotFound) {
		return err
	}
	if b.Ref != e.Oldest.Ref && b.ParentRef() != e.Base() {
		if _, err := e.header(b.ParentRef()); err != nil {
			return fmt.Errorf("the parent of block %s: %w", b.Ref, err)
		}
	}
	if encoded == nil {
		encoded = record.EncodeBlock(b)
	}
	set(e.batch, blockKey(headerKind, b.Ref), record.EncodeHeader(b.Header))
	set(e.batch, blockKey(receiptsKind, b.Ref), encoded)
	for i := range b.Receipts {
		set(e.batch, txKey(b.Number>>eraBits, b.Receipts[i].TxHash, b.Number), nil)
	}
	if b.Number == 0 { // genesis has no updates
		set(e.batch, blockKey(changesKind, b.Ref), record.EncodeDerived(&chain.Derived{}))
	} else {
		set(e.batch, pendingKey(b.Ref), nil)
	}
	return nil
}

// setHead rewrites the canonical chain from the new head down to the fork.
func (e *edit) setHead(ref chain.Ref) error {
	head, err := e.header(ref)
	if err != nil {
		return fmt.Errorf("the new head %s: %w", ref, err)
	}
	base, oldest := e.Base(), e.Oldest
	for ; ref != base; ref = oldest.ParentRef() {
		if e.spans(ref.Number) {
			current, err := e.canonical(ref.Number)
			if err != nil {
				return err
			}
			if current.Ref == ref {
				break
			}
		}
		if oldest, err = e.header(ref); err != nil {
			return fmt.Errorf("block %s, an ancestor of the new head: %w", ref, err)
		}
		set(e.batch, canonicalKey(ref.Number), record.EncodeHeader(oldest))
		if err := e.retryMissing(ref); err != nil {
			return err
		}
	}
	fork := ref.Number
	for n := head.Number + 1; n <= e.Head.Number; n++ {
		remove(e.batch, canonicalKey(n))
	}
	if oldest.Number == e.Oldest.Number {
		e.Oldest = oldest
	}
	for _, pointer := range []**chain.Ref{&e.Safe, &e.Finalized} {
		if *pointer != nil && (*pointer).Number > fork { // development chains abandon even these
			*pointer = &ref
		}
	}
	e.abandoned, e.Head, e.Ready = e.Head.Number-fork, head, min(e.Ready, fork)
	return nil
}

// retryMissing gives a block that returns to the canonical chain another
// chance: nodes forget abandoned blocks, but this one has it again.
func (e *edit) retryMissing(ref chain.Ref) error {
	changes, err := get(e.j, e.batch, blockKey(changesKind, ref), record.DecodeDerived)
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err == nil && changes.Missing() {
		remove(e.batch, blockKey(changesKind, ref))
		set(e.batch, pendingKey(ref), nil)
	}
	return err
}

// attach stores a pending block's changes. Once stored they are not
// replaced unasked, since a removal must undo exactly what was sent.
func (e *edit) attach(c chain.BlockDerived) error {
	pending, err := e.j.has(e.batch, pendingKey(c.Block))
	replace := false
	if err == nil && !pending && c.Replace {
		replace, err = e.j.has(e.batch, blockKey(changesKind, c.Block))
	}
	if !pending && !replace {
		return err
	}
	if c.Encoded == nil {
		c.Encoded = record.EncodeDerived(c.Derived)
	}
	set(e.batch, blockKey(changesKind, c.Block), c.Encoded)
	remove(e.batch, pendingKey(c.Block))
	e.attached, e.replaced = append(e.attached, c), e.replaced || replace
	return nil
}

func (e *edit) point(pointer **chain.Ref, to *chain.Ref) error {
	if to == nil || to.Number > e.Head.Number {
		return nil
	}
	if e.spans(to.Number) {
		if h, err := e.canonical(to.Number); err != nil || h.Ref != *to {
			return err
		}
	}
	ref := *to
	*pointer = &ref
	return nil
}

func (e *edit) advanceReady() error {
	for e.Ready = max(e.Ready, e.Base().Number); e.Ready < e.Head.Number; e.Ready++ {
		next, err := e.canonical(e.Ready + 1)
		if err != nil {
			return err
		}
		if pending, err := e.j.has(e.batch, pendingKey(next.Ref)); pending || err != nil {
			return err
		}
	}
	return nil
}

func (e *edit) prune() (err error) {
	retain := uint64(max(e.j.opts.Retain, 0) / time.Second)
	for e.Head.Number-e.Oldest.Number >= minBlocks && e.Oldest.Time+retain < e.Head.Time {
		if e.Oldest, err = e.canonical(e.Oldest.Number + 1); err != nil {
			return err
		}
	}
	if e.Oldest.Number >= e.swept+sweepEvery {
		removeBelow(e.batch, blockSpace, e.Oldest.Number)
		removeBelow(e.batch, pendingSpace, e.Oldest.Number)
		if era := e.Oldest.Number >> eraBits; era > e.swept>>eraBits {
			removeBelow(e.batch, txSpace, era)
		}
		e.swept = e.Oldest.Number
	}
	return nil
}
