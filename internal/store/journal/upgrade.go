package journal

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/kv"
	"github.com/ethpush/ethpush/internal/store/registry"
)

// Format 1 also held the HTTP filters, under their IDs.
const (
	oldStateSpace   = 'f' // a revision, in 8 bytes, big-endian, and the state
	oldRequestSpace = 'g'
)

// Upgrade brings the journal to the current format, by moving its HTTP filters
// to the registry. They are durable there before they are deleted here, so after
// a crash at any point it is enough to call it again.
func (j *Journal) Upgrade(ctx context.Context, to *registry.Registry) error {
	if j.db.Found == kind.Format {
		return nil
	}
	var failure error
	err := j.db.Scan([]byte{oldStateSpace}, []byte{oldStateSpace + 1}, func(key, value []byte) bool {
		failure = j.exportFilter(ctx, to.Filters(), string(key[1:]), value)
		return failure == nil
	})
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	if err := to.Sync(); err != nil {
		return err
	}
	return j.db.Write(pebble.Sync, func(batch *pebble.Batch) {
		kv.DeleteRange(batch, []byte{oldStateSpace}, []byte{oldRequestSpace + 1})
		j.db.SetFormat(batch)
	})
}

func (j *Journal) exportFilter(ctx context.Context, to registry.Filters, id string, value []byte) error {
	if len(value) < 8 {
		return j.Damaged(errors.New("a filter's record is cut short"))
	}
	request, err := kv.Get(j.db, j.db, append([]byte{oldRequestSpace}, id...), kv.Clone)
	if err != nil {
		return j.db.Required(err, "a filter's request")
	}
	return to.Import(ctx, id, request, value[8:], binary.BigEndian.Uint64(value))
}

// CopyTo makes a durable copy of the journal in dir, which must not exist. It links files where it can.
func (j *Journal) CopyTo(dir string) error {
	// Until Pebble has flushed something since it opened, its checkpoint has an empty manifest.
	if err := j.db.Write(pebble.Sync, j.db.SetFormat); err != nil {
		return err
	}
	if err := j.db.Flush(); err != nil {
		return err
	}
	return j.db.Checkpoint(dir)
}

// Erase forgets every block, and gives their disk space back without reading them.
func (j *Journal) Erase(ctx context.Context) error {
	for _, space := range blockSpaces {
		if err := j.db.Excise(ctx, []byte{space}, []byte{space + 1}); err != nil {
			return err
		}
	}
	if err := j.Apply(ctx, chain.Update{Reset: true}); err != nil {
		return err
	}
	return j.db.Compact(ctx, kv.FormatKey, viewKey) // a file stays whole for as long as it has a key that does
}
