package journal

import (
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/ethereum/go-ethereum/rlp"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
	"github.com/ethpush/ethpush/internal/store/kv"
)

// View is the journal's pointers at one moment. It never changes.
type View struct {
	ChainID uint64
	// Empty says that there are no blocks, and so no pointers.
	Empty bool
	// Oldest and Head are the ends of the canonical chain.
	Oldest, Head chain.Header
	// Safe and Finalized are canonical or older than Oldest; nil where unknown.
	Safe, Finalized *chain.Ref
	// Ready is the highest canonical block up to which none is waiting for its
	// derived data. It is Oldest's parent if the oldest block is.
	Ready  uint64
	Source chain.SourceInfo
	// EntryID is the last update's.
	EntryID []byte
	// At is when the view was published.
	At time.Time

	deletedBelow uint64 // the records of blocks below this one are deleted
	changed      chan struct{}
}

// Changed returns a channel that is closed once there is a newer view.
func (v *View) Changed() <-chan struct{} { return v.changed }

// Base is the earliest block at whose end a subscriber can stand: the parent
// of the oldest block, or genesis.
func (v *View) Base() chain.Ref {
	if v.Oldest.Number == 0 {
		return v.Oldest.Ref
	}
	return v.Oldest.ParentRef()
}

func (v *View) isBase(ref chain.Ref) bool { return !v.Empty && ref == v.Base() }

func (v *View) spans(number uint64) bool {
	return !v.Empty && v.Oldest.Number <= number && number <= v.Head.Number
}

// View returns the current view.
func (j *Journal) View() *View { return j.view.Load() }

// Hold returns the current view, and keeps it current until Release, so that
// several reads agree with it and with each other. It holds up the writer:
// read only headers meanwhile, and don't nest it.
func (j *Journal) Hold() *View {
	j.canon.RLock()
	return j.View()
}

// Release ends a Hold.
func (j *Journal) Release() { j.canon.RUnlock() }

// overwritten is the headers that a commit changes, as view has them. Pebble shows a write before it is on
// disk, and a block chooses how long that takes. With these, readers neither wait for it nor see it.
type overwritten struct {
	view *View
	// headers are by their keys, and nil where there was none.
	headers map[string]*chain.Header
}

// readHeader reads a header's record, as the current view has it.
func (j *Journal) readHeader(key []byte) (chain.Header, error) {
	h, err := kv.Get(j.db, j.db, key, record.DecodeHeader)
	if o := j.overwritten.Load(); o != nil && o.view == j.View() {
		if old, changed := o.headers[string(key)]; old != nil {
			return *old, nil
		} else if changed {
			return chain.Header{}, ErrNotFound
		}
	}
	return h, err
}

// commit makes the batch durable together with the view, and then publishes the view.
func (e *edit) commit() error {
	j := e.j
	j.setView(e.batch, &e.View, e.summarizedFrom)
	if e.reset { // it overwrites everything, so readers must wait
		j.canon.Lock()
		defer j.canon.Unlock()
		clear(e.overwritten.headers)
	}
	j.overwritten.Store(new(e.overwritten))
	if err := j.db.Commit(e.batch, pebble.Sync); err != nil {
		return err
	}
	if !e.reset {
		j.canon.Lock()
		defer j.canon.Unlock()
	}
	j.summarizedFrom.Store(e.summarizedFrom)
	j.publish(new(e.View)) // a copy, or it would keep the edit and its data alive
	return nil
}

func (j *Journal) publish(view *View) {
	view.At, view.changed = time.Now(), make(chan struct{})
	if old := j.view.Swap(view); old != nil {
		close(old.changed)
	}
}

type storedView struct {
	ChainID                  uint64
	Empty                    bool
	Oldest, Head             []byte
	Safe                     *chain.Ref `rlp:"nil"`
	Finalized                *chain.Ref `rlp:"nil"`
	Ready, DeletedBelow      uint64
	SourceName, SourceReason string
	Preimages, SystemCalls   bool
	EntryID                  []byte `rlp:"optional"`
}

func encodeView(v *View) []byte {
	raw, _ := rlp.EncodeToBytes(&storedView{ // RLP takes every value of these types
		v.ChainID, v.Empty, record.EncodeHeader(v.Oldest), record.EncodeHeader(v.Head), v.Safe, v.Finalized,
		v.Ready, v.deletedBelow, v.Source.Name, v.Source.Reason, v.Source.Preimages, v.Source.SystemCalls, v.EntryID,
	})
	return raw
}

func decodeView(raw []byte) (_ *View, err error) {
	var s storedView
	if err := rlp.DecodeBytes(raw, &s); err != nil {
		return nil, err
	}
	v := &View{
		ChainID: s.ChainID, Empty: s.Empty, Safe: s.Safe, Finalized: s.Finalized, Ready: s.Ready, deletedBelow: s.DeletedBelow, EntryID: s.EntryID,
		Source: chain.SourceInfo{Name: s.SourceName, Reason: s.SourceReason, Preimages: s.Preimages, SystemCalls: s.SystemCalls},
	}
	if v.Oldest, err = record.DecodeHeader(s.Oldest); err != nil {
		return nil, err
	}
	v.Head, err = record.DecodeHeader(s.Head)
	return v, err
}
