package journal

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
	"github.com/ethpush/ethpush/internal/store/kv"
)

// Apply makes an update, whole or not at all. It is on disk before any reader can see it.
func (j *Journal) Apply(ctx context.Context, u chain.Update) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	u = record.EncodeUpdate(u) // before the lock, so that a large record holds up no other writer
	j.writing.Lock()
	defer j.writing.Unlock()
	e := j.newEdit()
	defer j.db.Discard(e.batch)
	if err := e.apply(u); err != nil {
		return err
	}
	// The live subscribers are about to ask for these.
	if u.Reset || e.replaced {
		j.cache.clear()
	}
	for _, b := range u.Blocks {
		put(j.cache, cacheKey{receiptsKind, b.Ref}, b, blockSize(b))
	}
	for _, c := range e.derived {
		if !c.Derived.Missing() {
			put(j.cache, cacheKey{derivedKind, c.Block}, c.Derived, derivedSize(c.Derived))
		}
	}
	if err := e.commit(); err != nil {
		j.cache.clear()
		return err
	}
	if e.deletes {
		j.deletePruned(e.Oldest.Number)
	}
	if e.abandoned > 0 {
		j.opts.Metrics.ReorgDepth.Observe(float64(e.abandoned))
	}
	return nil
}

// edit is an update in the making: a batch, and the view that will go with it.
type edit struct {
	View
	j           *Journal
	batch       *pebble.Batch
	overwritten overwritten
	reset       bool
	deletes     bool // it is time to delete what has been pruned
	derived     []chain.BlockDerived
	replaced    bool
	abandoned   uint64

	summarizedFrom uint64
}

// newEdit needs j.writing. Its batch must be discarded.
func (j *Journal) newEdit() *edit {
	view := j.View()
	return &edit{
		View: *view, j: j, batch: j.db.NewIndexedBatch(), overwritten: overwritten{view, map[string]*chain.Header{}},
		summarizedFrom: j.summarizedFrom.Load(),
	}
}

func (e *edit) apply(u chain.Update) error {
	if u.Reset {
		for _, space := range blockSpaces {
			removeBelow(e.batch, space, math.MaxUint64)
		}
		e.View, e.reset, e.summarizedFrom = View{ChainID: e.ChainID, Empty: true, Source: e.Source}, true, 0
	}
	e.EntryID = u.EntryID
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
		if err := e.add(b, u.Encoded[i]); err != nil {
			return err
		}
	}
	if u.Head != nil {
		if err := e.setHead(*u.Head); err != nil {
			return err
		}
	}
	for _, c := range u.Derived {
		if err := e.addDerived(c); err != nil {
			return err
		}
	}
	return errors.Join(e.setPointer(&e.Safe, u.Safe), e.setPointer(&e.Finalized, u.Finalized), e.prune(), e.advanceReady())
}

func (e *edit) begin(first chain.Header) {
	e.Empty, e.Oldest, e.Head, e.deletedBelow = false, first, first, first.Number
	e.Ready = e.Base().Number
	kv.Set(e.batch, canonicalKey(first.Number), record.EncodeHeader(first))
}

func (e *edit) header(ref chain.Ref) (chain.Header, error) {
	if ref.Number < e.Oldest.Number {
		return chain.Header{}, ErrNotFound
	}
	return kv.Get(e.j.db, e.batch, blockKey(headerKind, ref), record.DecodeHeader)
}

func (e *edit) canonical(number uint64) (chain.Header, error) {
	h, err := kv.Get(e.j.db, e.batch, canonicalKey(number), record.DecodeHeader)
	return h, e.j.db.Required(err, fmt.Sprintf("block %d", number))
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
	e.overwritten.headers[string(blockKey(headerKind, b.Ref))] = nil
	kv.Set(e.batch, blockKey(headerKind, b.Ref), record.EncodeHeader(b.Header))
	kv.Set(e.batch, blockKey(receiptsKind, b.Ref), encoded)
	e.index(b)
	e.summarizeReceipts(b)
	if b.Number == 0 { // genesis has no updates
		kv.Set(e.batch, blockKey(derivedKind, b.Ref), record.EncodeDerived(&chain.Derived{}))
		e.summarizeDerived(b.Ref, &chain.Derived{})
	} else {
		kv.Set(e.batch, pendingKey(b.Ref), nil)
		e.summarizeDerived(b.Ref, nil)
	}
	return nil
}

// index adds a block's transactions in the order of their keys, so that Pebble finds each one's place from the last.
func (e *edit) index(b *chain.Block) {
	starts := make([]uint64, len(b.Receipts))
	for i := range b.Receipts {
		starts[i] = txStart(b.Receipts[i].TxHash)
	}
	slices.Sort(starts)
	for _, start := range starts {
		kv.Set(e.batch, txKey(b.Number>>eraBits, start, b.Number), nil)
	}
}

// setHead rewrites the canonical chain from the new head down to the fork.
func (e *edit) setHead(ref chain.Ref) error {
	head, err := e.header(ref)
	if err != nil {
		return fmt.Errorf("the new head %s: %w", ref, err)
	}
	joining, fork, err := Joining(e.Head.Ref, ref, e.header)
	if err != nil {
		return err
	}
	if fork != e.Head.Ref && fork != e.Base() {
		if _, err := e.header(fork); err != nil {
			return fmt.Errorf("block %s, an ancestor of the new head: %w", fork, err)
		}
	}
	for n := fork.Number + 1; n <= e.Head.Number; n++ {
		abandoned, err := e.canonical(n)
		if err != nil {
			return err
		}
		e.overwritten.headers[string(canonicalKey(n))] = &abandoned
	}
	for _, h := range joining {
		kv.Set(e.batch, canonicalKey(h.Number), record.EncodeHeader(h))
		if h.Number == e.Oldest.Number {
			e.Oldest = h
		}
		if err := errors.Join(e.join(h.Ref), e.ensureSummary(h.Ref)); err != nil {
			return err
		}
	}
	for n := head.Number + 1; n <= e.Head.Number; n++ {
		kv.Delete(e.batch, canonicalKey(n))
	}
	for _, pointer := range []**chain.Ref{&e.Safe, &e.Finalized} {
		if *pointer != nil && (*pointer).Number > fork.Number { // development chains abandon even these
			*pointer = &fork
		}
	}
	e.abandoned, e.Head, e.Ready = e.Head.Number-fork.Number, head, min(e.Ready, fork.Number)
	return nil
}

// derivedState gives ErrNotFound for a block that isn't stored.
func (e *edit) derivedState(ref chain.Ref) (_ DerivedState, lacks chain.Parts, err error) {
	if _, err := kv.Get(e.j.db, e.batch, pendingKey(ref), kv.Clone); !errors.Is(err, ErrNotFound) {
		return Pending, chain.AllParts, err
	}
	lacks, err = kv.Get(e.j.db, e.batch, blockKey(derivedKind, ref), record.DerivedLacks)
	return StateOf(lacks), lacks, err
}

func (e *edit) join(ref chain.Ref) error {
	state, _, err := e.derivedState(ref)
	if err == nil && state != Pending && state.Joined() == Pending {
		kv.Delete(e.batch, blockKey(derivedKind, ref)) // the summary of missing data is that of pending data too
		kv.Set(e.batch, pendingKey(ref), nil)
	}
	return err
}

func (e *edit) addDerived(d chain.BlockDerived) error {
	state, lacks, err := e.derivedState(d.Block)
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err == nil && d.Derived == nil {
		d.Derived, err = record.DecodeDerived(d.Encoded)
	}
	if err != nil || !d.Replace && !state.Takes(StateOf(d.Derived.Lacks)) && !AddsTransfers(lacks, d.Derived.Lacks) {
		return err
	}
	kv.Set(e.batch, blockKey(derivedKind, d.Block), d.Encoded)
	kv.Delete(e.batch, pendingKey(d.Block))
	e.summarizeDerived(d.Block, d.Derived)
	e.derived, e.replaced = append(e.derived, d), e.replaced || state == Stored
	return nil
}

func (e *edit) setPointer(pointer **chain.Ref, to *chain.Ref) error {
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
		if state, _, err := e.derivedState(next.Ref); state == Pending || err != nil {
			return err
		}
	}
	return nil
}
