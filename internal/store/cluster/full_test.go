package cluster

import (
	"errors"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/registry"
	"github.com/ethpush/ethpush/internal/testkit"
)

func TestAFullFilterStreamRefusesWritesAndKeepsItsFilters(t *testing.T) {
	w, ctx := newWorld(t), testkit.Context(t)
	// As an operator would limit the stream of an earlier release.
	s := w.filters(w.broker.URL).stream
	s.config.MaxBytes, s.config.Discard = 16<<10, jetstream.DiscardOld
	testkit.Must(s.js.UpdateStream(ctx, s.config))

	f, ids := w.filters(w.broker.URL), []string{}
	for _, size := range []int{4000, 0} {
		for len(ids) < 1000 {
			id := fmt.Sprint(len(ids))
			if err := f.Create(ctx, id, make([]byte, size), []byte("new")); err != nil {
				wantError(t, "a filter too many", err, errStreamFull)
				_, _, err := f.State(ctx, id)
				wantError(t, "the refused filter", err, registry.ErrNotFound)
				break
			}
			ids = append(ids, id)
		}
	}
	moved := make([]byte, 200)
	var err error
	for _, id := range ids { // the last bytes
		if err = f.Move(ctx, id, []byte("new"), wantState(t, f, id, "new"), true); err != nil {
			break
		}
	}
	wantError(t, "a move", err, errStreamFull)
	visited := map[string]bool{}
	wantError(t, "a sweep", f.Each(ctx, func(id string, _ []byte, _ uint64) { visited[id] = true }), errStreamFull)
	for _, id := range ids {
		if _, err := f.Request(ctx, id); err != nil || !visited[id] {
			t.Fatalf("filter %s is lost: %v", id, err)
		}
	}

	revision := wantState(t, f, "0", "new")
	wantError(t, "a stale delete", f.Delete(ctx, "0", revision-1), registry.ErrConflict)
	testkit.OK(t, f.Delete(ctx, "0", revision))
	testkit.OK(t, errors.Join(f.Move(ctx, "1", moved, wantState(t, f, "1", "new"), true), f.Each(ctx, func(string, []byte, uint64) {})))
}

func TestAFullJournalStreamOnlyReachesLessFarBack(t *testing.T) {
	testkit.SkipIfShort(t)
	w := newWorld(t)
	w.maxBytes = 32 << 10
	first, second := w.add().start(), w.add().start()
	for range 80 {
		w.reorg(0, 1)
		w.agree()
	}
	had := w.wander(3)
	if state := testkit.Must(w.stream().state(testkit.Context(t))); state.FirstSeq < 10 {
		t.Fatalf("the stream never filled: %+v", state)
	}
	w.leader().stop() // another can claim it
	w.reorg(1, 2)
	w.keeps(had)
	late := w.add().start()
	w.wander(2)
	first.wantOldest(firstBlock)
	second.wantOldest(firstBlock)
	if late.journal.View().Oldest.Number == firstBlock {
		t.Error("a new server has blocks that the stream dropped")
	}
}

// Subscribers get an error at such a block. They would wait forever at one that stayed pending.
func TestChangesThatAFullStreamHasDroppedAreMissing(t *testing.T) {
	testkit.SkipIfShort(t)
	w := newWorld(t)
	w.add().start()
	w.agree()
	away := w.add().start()
	w.agree()
	away.stop()
	lacking := w.reorg(0, 1)
	w.agree()
	testkit.OK(t, away.journal.Apply(t.Context(), chain.Update{Blocks: []*chain.Block{w.blocks[lacking.Ref]}, Head: &lacking.Ref}))

	s, ctx := w.stream(), testkit.Context(t)
	dropped := testkit.Must(s.state(ctx)).LastSeq
	head := w.reorg(0, 1)
	w.agree()
	testkit.OK(t, s.purge(ctx, jetstream.WithPurgeSequence(dropped+1)))
	away.start()
	testkit.Eventually(t, "no block is pending", func() bool { return away.journal.View().Ready == head.Number })
	testkit.Equal(t, "the block's changes", []string{away.contents(lacking.Number)[lacking.Ref]}, "missing")
}
