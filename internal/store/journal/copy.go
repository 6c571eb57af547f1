package journal

import (
	"errors"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
	"github.com/ethpush/ethpush/internal/store/kv"
)

// This file is what it takes to copy a journal, or to compare it with a copy.

// Siblings returns the headers of the blocks of every branch that have that number.
func (j *Journal) Siblings(number uint64) (headers []chain.Header, err error) {
	if number < j.View().Oldest.Number {
		return nil, nil
	}
	var damage error
	lower, upper := append(numberKey(blockSpace, number), headerKind), append(numberKey(blockSpace, number), headerKind+1)
	err = j.db.Scan(lower, upper, func(_, value []byte) bool {
		var h chain.Header
		h, damage = record.DecodeHeader(value)
		headers = append(headers, h)
		return damage == nil
	})
	if damage != nil {
		return nil, j.Damaged(damage)
	}
	return headers, err
}

// EncodedBlock returns a block's record as it is stored.
func (j *Journal) EncodedBlock(ref chain.Ref) ([]byte, error) {
	return kv.Get(j.db, j.db, blockKey(receiptsKind, ref), kv.Clone)
}

// EncodedDerived returns the record of a block's derived data, or nil if it has none.
func (j *Journal) EncodedDerived(ref chain.Ref) ([]byte, error) {
	encoded, err := kv.Get(j.db, j.db, blockKey(derivedKind, ref), kv.Clone)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return encoded, err
}
