package kv

import (
	"bytes"
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2"
)

// Reader is a DB, or an indexed batch of one.
type Reader interface {
	Get(key []byte) ([]byte, io.Closer, error)
}

// Get reads and decodes one record. decode may not keep its argument, and its error counts as damage.
func Get[T any](db *DB, from Reader, key []byte, decode func([]byte) (T, error)) (T, error) {
	var none T
	raw, closer, err := from.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return none, db.kind.NotFound
	}
	if err != nil {
		return none, db.unreadable(err)
	}
	defer closer.Close()
	value, err := decode(raw)
	if err != nil {
		return none, db.Damaged(err)
	}
	return value, nil
}

// Clone is the decode of a record that is wanted as it is.
func Clone(b []byte) ([]byte, error) { return bytes.Clone(b), nil }

// Scan visits the keys from lower up to, but without, upper, until visit returns false.
func (db *DB) Scan(lower, upper []byte, visit func(key, value []byte) bool) error {
	iter, err := db.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		return db.unreadable(err)
	}
	for ok := iter.First(); ok && visit(iter.Key(), iter.Value()); {
		ok = iter.Next()
	}
	if err := iter.Close(); err != nil {
		return db.unreadable(err)
	}
	return nil
}

// unreadable tells damage from a failure that may pass, such as too many open files.
func (db *DB) unreadable(err error) error {
	if isDamage(err) {
		return db.Damaged(err)
	}
	return db.cannot("read", err)
}

// Write commits the batch that fill makes.
func (db *DB) Write(opts *pebble.WriteOptions, fill func(*pebble.Batch)) error {
	batch := db.NewBatch()
	defer db.Discard(batch)
	fill(batch)
	return db.Commit(batch, opts)
}

// Set adds a record to a batch. That fails only when the batch passes 4 GiB, or has been committed.
func Set(batch *pebble.Batch, key, value []byte) { _ = batch.Set(key, value, nil) }

// Delete is Set's opposite.
func Delete(batch *pebble.Batch, key []byte) { _ = batch.Delete(key, nil) }

// DeleteRange deletes the keys from lower up to, but without, upper.
func DeleteRange(batch *pebble.Batch, lower, upper []byte) { _ = batch.DeleteRange(lower, upper, nil) }
