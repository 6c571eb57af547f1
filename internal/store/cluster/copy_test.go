package cluster

import (
	"testing"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
	"github.com/ethpush/ethpush/internal/testkit"
)

// A server that keeps more than the leader must not wait for changes that nobody will work out.
func TestChangesBelowTheLeadersOldestBlockAreMissing(t *testing.T) {
	w := newWorld(t)
	n := w.add()
	testkit.OK(t, n.journal.Apply(t.Context(), *n.due()))
	m, head := &Member{cfg: Config{Journal: n.journal}}, w.head.Ref
	apply := func(e entry) {
		t.Helper()
		e.Head, e.Source, e.Oldest = &head, chain.SourceInfo{Name: "replay"}, head.Number
		testkit.OK(t, m.apply(t.Context(), entryID{}, &storedEntry{entry: e}))
	}
	apply(entry{})
	for ref, got := range n.contents(firstBlock) {
		if want := map[bool]string{true: "pending", false: "missing"}[ref == head]; got != want {
			t.Errorf("block %s is %s, not %s", ref, got, want)
		}
	}
	same(t, n.journal.View().Ready, head.Number-1)

	// A later leader may have that block after all.
	parent := w.head.ParentRef()
	apply(entry{Derived: []entryDerived{{parent, false, record.EncodeDerived(sampleChanges)}}})
	got, err := n.journal.Derived(parent)
	testkit.OK(t, err)
	same(t, got, sampleChanges)
}
