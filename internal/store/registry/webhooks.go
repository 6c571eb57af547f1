package registry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ethpush/ethpush/internal/store/kv"
)

// Record is one of a webhook's records. One that was never written has version zero, and one that is deleted no value.
type Record struct {
	Key string
	// Version counts its writes, at all servers.
	Version uint64
	Value   []byte
}

// Webhooks stores the records of webhooks: a single server's own, or its copy of a cluster's. It doesn't look inside them.
type Webhooks struct{ r *Registry }

// Webhooks returns the registry's webhooks.
func (r *Registry) Webhooks() Webhooks { return Webhooks{r} }

// OnChange has changed told of each write, in order for each key. It must be called before any.
func (w Webhooks) OnChange(changed func(Record)) { w.r.webhookChanged = changed }

func decodeRecord(key string, raw []byte) (Record, error) {
	if len(raw) < 8 {
		return Record{}, errors.New("a webhook's record is cut short")
	}
	return Record{key, binary.BigEndian.Uint64(raw), bytes.Clone(raw[8:])}, nil
}

// Get returns a record, whether it has been written or not.
func (w Webhooks) Get(key string) (Record, error) {
	r, err := kv.Get(w.r.db, w.r.db, recordKey(webhookSpace, key), func(raw []byte) (Record, error) { return decodeRecord(key, raw) })
	if errors.Is(err, ErrNotFound) {
		return Record{Key: key}, nil
	}
	return r, err
}

// Each visits every record that has been written, until visit fails.
func (w Webhooks) Each(visit func(Record) error) (err error) {
	scanErr := w.r.db.Scan([]byte{webhookSpace}, []byte{webhookSpace + 1}, func(key, raw []byte) bool {
		var r Record
		if r, err = decodeRecord(string(key[1:]), raw); err != nil {
			err = w.r.db.Damaged(err)
		} else {
			err = visit(r)
		}
		return err == nil
	})
	return cmp.Or(scanErr, err)
}

// Put writes a record durably, if it has the version after the stored one, and else gives ErrConflict. It is
// for a single server, which need not remember what it has deleted, and can delete on a full disk.
func (w Webhooks) Put(_ context.Context, r Record) error {
	return w.change(r, func(stored Record) error {
		switch {
		case r.Version != stored.Version+1:
			return ErrConflict
		case len(r.Value) == 0:
			return w.Forget(r.Key)
		}
		return w.write(r, pebble.Sync)
	})
}

// CatchUp does nothing: a single server's records are never behind.
func (Webhooks) CatchUp(context.Context) error { return nil }

// Copy stores a cluster's record, which is durable after Sync. It gives ErrConflict if the stored one is later.
func (w Webhooks) Copy(r Record) error {
	err := w.change(r, func(stored Record) error {
		switch {
		case r.Version < stored.Version:
			return ErrConflict
		case r.Version == stored.Version && bytes.Equal(r.Value, stored.Value):
			return errUnchanged
		}
		return w.write(r, pebble.NoSync)
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}

var errUnchanged = errors.New("the record is stored already")

// Sync makes every write so far durable.
func (w Webhooks) Sync() error { return w.r.Sync() }

// Forget drops a deleted record, version and all.
func (w Webhooks) Forget(key string) error {
	return w.r.db.WriteInReserve(func(batch *pebble.Batch) { kv.Delete(batch, recordKey(webhookSpace, key)) })
}

func (w Webhooks) change(r Record, write func(stored Record) error) error {
	mu := w.r.lock(r.Key)
	mu.Lock()
	defer mu.Unlock()
	stored, err := w.Get(r.Key)
	if err == nil {
		err = write(stored)
	}
	if err == nil {
		w.r.webhookChanged(r)
	}
	return err
}

func (w Webhooks) write(r Record, opts *pebble.WriteOptions) error {
	return w.r.db.Write(opts, func(batch *pebble.Batch) {
		kv.Set(batch, recordKey(webhookSpace, r.Key), withRevision(r.Value, r.Version))
	})
}
