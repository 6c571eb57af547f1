package journal

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
)

// The keys of format 1. Numbers are 8 bytes, big-endian.
//
//	b number n              the canonical block's header
//	b number h hash         a block's header
//	b number r hash         its receipts
//	b number u hash         its account changes
//	f id                    an HTTP filter's state
//	g id                    an HTTP filter's request
//	m name                  the format, and the pointers
//	p number hash           a block whose changes are pending
//	t era hash[:8] number   a transaction's block
//
// Blocks sort first and by number, so that compaction leaves old ones alone,
// and one range deletion prunes every branch.
const (
	blockSpace   = 'b'
	stateSpace   = 'f'
	requestSpace = 'g'
	pendingSpace = 'p'
	txSpace      = 't'

	canonicalKind = 'n'
	headerKind    = 'h'
	receiptsKind  = 'r'
	changesKind   = 'u'

	// eraBits groups the transaction index by 4,096 blocks, which lets it be
	// pruned by range too. A look-up tries each era.
	eraBits = 12
)

var (
	formatKey = []byte("mformat")
	viewKey   = []byte("mview")
)

func numberKey(space byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 48), space), number)
}

func canonicalKey(number uint64) []byte { return append(numberKey(blockSpace, number), canonicalKind) }

func blockKey(kind byte, ref chain.Ref) []byte {
	return append(append(numberKey(blockSpace, ref.Number), kind), ref.Hash[:]...)
}

func pendingKey(ref chain.Ref) []byte {
	return append(numberKey(pendingSpace, ref.Number), ref.Hash[:]...)
}

func txKey(era uint64, tx common.Hash, number uint64) []byte {
	return binary.BigEndian.AppendUint64(append(numberKey(txSpace, era), tx[:8]...), number)
}

// get reads and decodes one record. decode may not keep its argument.
func get[T any](j *Journal, from pebble.Reader, key []byte, decode func([]byte) (T, error)) (T, error) {
	var none T
	raw, closer, err := from.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return none, ErrNotFound
	}
	if err != nil {
		return none, j.unreadable(err)
	}
	defer closer.Close()
	value, err := decode(raw)
	if err != nil {
		return none, j.Damaged(err)
	}
	return value, nil
}

func (j *Journal) has(from pebble.Reader, key []byte) (bool, error) {
	found, err := get(j, from, key, func([]byte) (bool, error) { return true, nil })
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return found, err
}

// scan visits the keys from lower up to, but without, upper, until visit returns false.
func (j *Journal) scan(from pebble.Reader, lower, upper []byte, visit func(key, value []byte) bool) error {
	iter, err := from.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		return j.unreadable(err)
	}
	for ok := iter.First(); ok && visit(iter.Key(), iter.Value()); {
		ok = iter.Next()
	}
	if err := iter.Close(); err != nil {
		return j.unreadable(err)
	}
	return nil
}

// unreadable tells damage from trouble that may pass, such as too many open files.
func (j *Journal) unreadable(err error) error {
	if pebble.IsCorruptionError(err) {
		return j.Damaged(err)
	}
	return fmt.Errorf("reading the journal: %w", err)
}

// Adding to a batch fails only when it passes 4 GiB, or has been committed.

func set(batch *pebble.Batch, key, value []byte) { _ = batch.Set(key, value, nil) }

func remove(batch *pebble.Batch, key []byte) { _ = batch.Delete(key, nil) }

func removeBelow(batch *pebble.Batch, space byte, number uint64) {
	if number > 0 {
		_ = batch.DeleteRange([]byte{space}, numberKey(space, number), nil)
	}
}
