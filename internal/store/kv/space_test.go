package kv

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ethpush/ethpush/internal/testkit"
)

func TestReclaimFreesAFileThatAnEarlierCutHasSplit(t *testing.T) {
	t.Parallel()
	kind := Kind{Name: "database", Format: 1, NotFound: errors.New("not found")}
	db := testkit.Must(Open(t.TempDir(), kind, Options{ManualCompaction: true}, func(*pebble.Batch) {}))
	defer db.Close()
	small, between, large := []byte("a"), []byte("b"), []byte("c")
	const size = 1 << 20
	testkit.OK(t, db.Write(pebble.Sync, func(batch *pebble.Batch) {
		Set(batch, small, nil)
		Set(batch, between, nil)
		Set(batch, large, make([]byte, size))
	}))
	testkit.OK(t, db.Flush())
	testkit.OK(t, db.Excise(t.Context(), between, large))
	for _, key := range [][]byte{small, large} { // a flush may part the two deletions, too
		testkit.OK(t, errors.Join(db.WriteInReserve(func(batch *pebble.Batch) { Delete(batch, key) }), db.Flush()))
	}

	testkit.OK(t, db.Reclaim(t.Context(), large, small))
	if held := db.Metrics().Table.BackingTableSize; held > 0 {
		t.Errorf("a file of %d bytes is still held by a part of it", held)
	}
}
