package journal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
	"github.com/ethpush/ethpush/internal/store/kv"
)

// Canonical returns the header of the canonical block with that number.
func (j *Journal) Canonical(number uint64) (chain.Header, error) {
	switch view := j.View(); {
	case !view.spans(number):
		return chain.Header{}, ErrNotFound
	case number == view.Head.Number:
		return view.Head, nil
	case j.db.Stuck(): // the failed write may have been a re-org, which the view doesn't have
		return chain.Header{}, j.Health()
	}
	return j.readHeader(canonicalKey(number))
}

// Header returns the header of a block on any branch.
func (j *Journal) Header(ref chain.Ref) (chain.Header, error) {
	if ref.Number < j.View().Oldest.Number {
		return chain.Header{}, ErrNotFound
	}
	return j.readHeader(blockKey(headerKind, ref))
}

// Has reports whether a block is stored, on any branch.
func (j *Journal) Has(ref chain.Ref) (bool, error) {
	_, err := j.Header(ref)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// CanExtend reports whether a child of that block could be added.
func (j *Journal) CanExtend(ref chain.Ref) (bool, error) {
	if j.View().isBase(ref) {
		return true, nil
	}
	return j.Has(ref)
}

// IsCanonical reports whether a block is on the canonical chain, which begins with the view's Base.
func (j *Journal) IsCanonical(ref chain.Ref) (bool, error) {
	if j.View().isBase(ref) {
		return true, nil
	}
	header, err := j.Canonical(ref.Number)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil && header.Ref == ref, err
}

// Block returns a block on any branch. Readers share it, and may not modify it.
func (j *Journal) Block(ref chain.Ref) (*chain.Block, error) {
	return readBlock(j, cacheKey{receiptsKind, ref}, record.DecodeBlock, func(b *chain.Block) (chain.Ref, int) { return b.Ref, blockSize(b) })
}

// BlockSize returns the bytes of a block's JSON, without decoding it.
func (j *Journal) BlockSize(ref chain.Ref) (int, error) {
	return kv.Get(j.db, j.db, blockKey(receiptsKind, ref), func(data []byte) (int, error) { return record.Size(data), nil })
}

// RawBlock is Block for a reader that only passes the JSON on.
func (j *Journal) RawBlock(ref chain.Ref) (*chain.RawBlock, error) {
	if _, parsed := j.cache.get(cacheKey{receiptsKind, ref}); !parsed {
		return readBlock(j, cacheKey{rawKind, ref}, record.DecodeRawBlock, func(b *chain.RawBlock) (chain.Ref, int) { return b.Ref, rawBlockSize(b) })
	}
	b, err := j.Block(ref)
	if err != nil {
		return nil, err
	}
	return b.Raw(), nil
}

func readBlock[B any](j *Journal, key cacheKey, decode func([]byte) (*B, error), describe func(*B) (ref chain.Ref, size int)) (*B, error) {
	if key.ref.Number < j.View().Oldest.Number {
		return nil, ErrNotFound
	}
	return cached(j.cache, key, func() (*B, int, error) {
		b, err := kv.Get(j.db, j.db, blockKey(receiptsKind, key.ref), decode)
		if err != nil {
			return nil, 0, err
		}
		ref, size := describe(b)
		if ref != key.ref {
			return nil, 0, j.Damaged(fmt.Errorf("the record of block %s holds block %s", key.ref, ref))
		}
		return b, size, nil
	})
}

// Derived returns a block's derived data, or ErrNotFound while that is
// pending. Readers share it, and may not modify it.
func (j *Journal) Derived(ref chain.Ref) (*chain.Derived, error) {
	if ref.Number < j.View().Oldest.Number {
		return nil, ErrNotFound
	}
	return cached(j.cache, cacheKey{derivedKind, ref}, func() (*chain.Derived, int, error) {
		c, err := kv.Get(j.db, j.db, blockKey(derivedKind, ref), record.DecodeDerived)
		if err != nil || c.Missing() { // it may yet be had
			return c, 0, err
		}
		return c, derivedSize(c), nil
	})
}

// CanonicalLacks returns the canonical block with that number and what its derived
// data lacks, or ErrNotFound while that is pending. It decodes no changes.
func (j *Journal) CanonicalLacks(number uint64) (chain.Ref, chain.Parts, error) {
	header, err := j.Canonical(number)
	if err != nil {
		return chain.Ref{}, 0, err
	}
	lacks, err := kv.Get(j.db, j.db, blockKey(derivedKind, header.Ref), record.DerivedLacks)
	return header.Ref, lacks, err
}

// Shortfall returns what the source should have provided for the newest ready block, and did not.
func (j *Journal) Shortfall() chain.Parts {
	view := j.View()
	if view.Ready <= view.Oldest.Number { // a journal may have to begin with a block that no source can work on
		return 0
	}
	_, lacks, _ := j.CanonicalLacks(view.Ready) // a damaged record shows when it is read
	return view.Source.Shortfall(lacks)
}

// Pending returns up to limit blocks, of any branch, that have no derived
// data yet. The lowest comes first.
func (j *Journal) Pending(limit int) (refs []chain.Ref, err error) {
	lower := numberKey(pendingSpace, j.View().Oldest.Number)
	err = j.db.Scan(lower, []byte{pendingSpace + 1}, func(key, _ []byte) bool {
		refs = append(refs, chain.Ref{Number: binary.BigEndian.Uint64(key[1:]), Hash: common.BytesToHash(key[9:])})
		return len(refs) < limit
	})
	return refs, err
}

// maxEras bounds the cost of looking for a transaction that isn't there, in a
// journal of millions of blocks. It reaches back half a million of them.
const maxEras = 128

// Receipt returns the JSON of a transaction's receipt on the canonical chain.
func (j *Journal) Receipt(tx common.Hash) ([]byte, error) {
	view := j.View()
	var numbers []uint64
	newest := view.Head.Number >> eraBits
	for back := range min(newest-view.Oldest.Number>>eraBits+1, maxEras) {
		era := newest - back
		err := j.db.Scan(txKey(era, txStart(tx), 0), txKey(era, txStart(tx), math.MaxUint64), func(key, _ []byte) bool {
			numbers = append(numbers, binary.BigEndian.Uint64(key[len(key)-8:]))
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	// The index holds abandoned blocks too, and only the start of each hash.
	for _, number := range numbers {
		receipt, err := j.receiptIn(number, tx)
		if !errors.Is(err, ErrNotFound) {
			return receipt, err
		}
	}
	return nil, ErrNotFound
}

func (j *Journal) receiptIn(number uint64, tx common.Hash) ([]byte, error) {
	h, err := j.Canonical(number)
	if err != nil {
		return nil, err
	}
	b, err := j.Block(h.Ref)
	if err != nil {
		return nil, err
	}
	for i := range b.Receipts {
		if b.Receipts[i].TxHash == tx {
			return b.Receipts[i].JSON, nil
		}
	}
	return nil, ErrNotFound
}
