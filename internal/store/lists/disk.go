package lists

import (
	"context"
	"encoding/binary"
	"errors"
	"iter"
	"math"
	"math/rand/v2"

	"github.com/cockroachdb/pebble/v2"
	"github.com/ethereum/go-ethereum/rlp"

	"github.com/ethpush/ethpush/internal/store/kv"
)

// On disk the lists are a snapshot and the edits since, so an edit of any size is one record, and no key is
// written twice. The keys of format 1, with numbers of 8 bytes, big-endian:
//
//	e number             an edit
//	s snapshot number    a piece of a snapshot
//	mmanifest            which of those count
//	mformat              the format
const (
	editSpace     = 'e'
	snapshotSpace = 's'
)

var manifestKey = []byte("mmanifest")

type manifest struct {
	// Writer stamps the edits that this server makes.
	Writer uint64
	// Snapshot is the one that was last finished, and FirstEdit is the first that it may lack.
	Snapshot, FirstEdit uint64
}

func (m manifest) store(batch *pebble.Batch) {
	raw, _ := rlp.EncodeToBytes(&m) // RLP takes every value of these types
	kv.Set(batch, manifestKey, raw)
}

var kind = kv.Kind{
	Name: "store of lists", Format: 1, NotFound: errors.New("no such record"),
	Repair: "move that folder away and restart; a cluster then gives the lists back, and otherwise `ethpush restore` does",
}

func key(space byte, numbers ...uint64) []byte {
	k := []byte{space}
	for _, n := range numbers {
		k = binary.BigEndian.AppendUint64(k, n)
	}
	return k
}

// disk is the stored records.
type disk struct {
	*kv.DB
	// These belong to whoever writes a snapshot.
	manifest
	// These belong to whoever edits. The weights are those of the snapshot, and of the edits since.
	nextEdit                   uint64
	snapshotWeight, editWeight int
}

// weight is what a record costs at a start, in bytes' worth.
func weight(raw []byte) int { return len(raw) + 256 }

// openDisk applies the stored records to state.
func openDisk(dir string, opts kv.Options, state *State) (*disk, error) {
	db, err := kv.Open(dir, kind, opts, manifest{Writer: rand.Uint64()}.store)
	if err != nil {
		return nil, err
	}
	d := &disk{DB: db}
	if err := d.load(state); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return d, nil
}

func (d *disk) load(state *State) (err error) {
	d.manifest, err = kv.Get(d.DB, d.DB, manifestKey, func(raw []byte) (m manifest, err error) {
		err = rlp.DecodeBytes(raw, &m)
		return m, err
	})
	if err != nil {
		return d.Required(err, "its manifest")
	}
	if _, d.snapshotWeight, err = d.replay(key(snapshotSpace, d.Snapshot), 0, state); err == nil {
		d.nextEdit, d.editWeight, err = d.replay(key(editSpace), d.FirstEdit, state)
	}
	return err
}

// replay applies the records under a prefix, whose numbers must run on from first.
func (d *disk) replay(prefix []byte, first uint64, state *State) (next uint64, sum int, err error) {
	numbered := func(n uint64) []byte { return binary.BigEndian.AppendUint64(prefix[:len(prefix):len(prefix)], n) }
	var damage error
	next = first
	err = d.Scan(numbered(first), numbered(math.MaxUint64), func(k, raw []byte) bool {
		var r *Record
		if r, damage = Decode(raw); damage == nil && string(k) != string(numbered(next)) {
			damage = errors.New("it has lost a record")
		}
		if damage == nil {
			state.Apply(r)
			next, sum = next+1, sum+weight(raw)
		}
		return damage == nil
	})
	if damage != nil {
		err = d.Damaged(damage)
	}
	return next, sum, err
}

// eachEdit visits the edits from first up to, but without, end.
func (d *disk) eachEdit(first, end uint64, visit func(raw []byte) error) error {
	for n := first; n < end; n++ {
		raw, err := kv.Get(d.DB, d.DB, key(editSpace, n), kv.Clone)
		if err != nil {
			return d.Required(err, "an edit")
		}
		if err := visit(raw); err != nil {
			return err
		}
	}
	return nil
}

// append makes an edit durable. A full disk doesn't refuse a deletion.
func (d *disk) append(r *Record) (err error) {
	raw := r.Encode()
	fill := func(batch *pebble.Batch) { kv.Set(batch, key(editSpace, d.nextEdit), raw) }
	if r.Op == Delete {
		err = d.WriteInReserve(fill)
	} else {
		err = d.Write(pebble.Sync, fill)
	}
	if err == nil {
		d.nextEdit, d.editWeight = d.nextEdit+1, d.editWeight+weight(raw)
	}
	return err
}

// writeSnapshot stores records in place of the last snapshot and of the edits before firstEdit, whole or not at all.
func (d *disk) writeSnapshot(ctx context.Context, records iter.Seq[*Record], firstEdit uint64) (sum int, err error) {
	next := manifest{d.Writer, d.Snapshot + 1, firstEdit}
	discard := func() error {
		return d.Excise(context.WithoutCancel(ctx), key(snapshotSpace, next.Snapshot), key(snapshotSpace+1))
	}
	if err := discard(); err != nil { // a crash may have left some pieces
		return 0, err
	}
	var n uint64
	for r := range records {
		raw := r.Encode()
		// Each is synced, or the kernel would gather them all, and the journal's next write would wait behind them.
		err := d.Write(pebble.Sync, func(batch *pebble.Batch) { kv.Set(batch, key(snapshotSpace, next.Snapshot, n), raw) })
		if err = errors.Join(err, ctx.Err()); err != nil {
			_ = discard() // or else the next try does it
			return 0, err
		}
		n, sum = n+1, sum+weight(raw)
	}
	err = d.WriteInReserve(func(batch *pebble.Batch) {
		next.store(batch)
		kv.DeleteRange(batch, key(snapshotSpace), key(snapshotSpace, next.Snapshot))
		kv.DeleteRange(batch, key(editSpace), key(editSpace, firstEdit))
	})
	if err != nil {
		return 0, err
	}
	d.Snapshot, d.FirstEdit = next.Snapshot, firstEdit
	// Pebble would keep their files for long. Whatever stays is deleted all the same, and goes with the next snapshot.
	_, _ = d.Excise(ctx, key(snapshotSpace), key(snapshotSpace, next.Snapshot)), d.Excise(ctx, key(editSpace), key(editSpace, firstEdit))
	return sum, nil
}

// worthCompacting reports whether a snapshot of that size would save much time at a start, or much space.
func (d *disk) worthCompacting(size int) bool {
	const slack = 16 << 20
	return max(d.editWeight, d.snapshotWeight+d.editWeight-size) > slack+size/4
}
