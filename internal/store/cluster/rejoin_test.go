package cluster

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/testkit"
)

func (n *node) wantOldest(want uint64) {
	n.w.t.Helper()
	if got := n.journal.View().Oldest.Number; got != want {
		n.w.t.Fatalf("%s starts at block %d, not %d", n.name, got, want)
	}
}

// trim has a new term trim the stream, and waits for that.
func (w *world) trim() {
	w.t.Helper()
	w.agree()
	leader, s := w.leader(), w.stream()
	leader.stop()
	leader.start()
	testkit.Await(w.t, func() error {
		if state, err := s.state(testkit.Context(w.t)); err != nil || state.FirstSeq > 10 {
			return err
		}
		return errors.New("the stream is still whole")
	})
}

func TestNewServerIsReadyOnlyWithEverything(t *testing.T) {
	testkit.SkipIfShort(t)
	w := newWorld(t)
	first := w.add().start()
	w.wander(3)
	// One block's changes stay missing. Another's are missing only until it returns to the chain.
	for _, returns := range []bool{false, true} {
		first.stop()
		lacking := w.reorg(0, 1)
		w.set(func() { w.underivable[lacking.Ref] = true })
		first.start()
		w.agree()
		if returns {
			w.reorg(1, 2)
			w.agree()
			w.set(func() { w.underivable[lacking.Ref], w.head = false, lacking })
		}
		if got := w.agree()[lacking.Ref]; (got == "missing") == returns {
			t.Fatalf("block %s has %q", lacking.Ref, got)
		}
	}
	had := w.wander(1)

	fresh := w.add().start()
	testkit.Await(t, fresh.member.Ready)
	if got := fresh.contents(firstBlock); fmt.Sprint(got) != fmt.Sprint(had) {
		t.Fatalf("it is ready with\n%v\nof\n%v", got, had)
	}
	if got, want := fresh.journal.View().Finalized, first.journal.View().Finalized; got == nil || *got != *want {
		t.Errorf("its finalized block is %v, not %v", got, want)
	}
}

func TestTrimmedStream(t *testing.T) {
	testkit.SkipIfShort(t)
	w := newWorld(t)
	leader := w.add().start()
	w.agree()
	away, hoarder := w.add().start(), w.addKeeping(time.Hour*100).start()
	w.wander(3)
	away.stop()
	for range 12 {
		w.reorg(0, 30)
		w.wander(3)
	}
	hoarder.stop() // so that it is not the one to say what is kept
	w.trim()
	hoarder.start()
	had := leader.contents(leader.journal.View().Oldest.Number)

	// Neither has a block in common with the stream.
	fresh := w.add().start()
	away.start()
	w.keeps(had)
	for _, n := range []*node{fresh, away} {
		n.wantOldest(leader.journal.View().Oldest.Number)
	}
	hoarder.wantOldest(firstBlock)
}

// An operator's purge may cut a record, or the branch that the chain later returns to.
func TestStreamMayStartAnywhere(t *testing.T) {
	testkit.SkipIfShort(t)
	w := newWorld(t)
	w.add().start()
	left := w.reorg(0, 2)
	w.agree()
	w.reorg(3, 4)
	w.wander(3)
	w.set(func() { w.head = left })
	w.agree()

	s, ctx := w.stream(), testkit.Context(t)
	state, err := s.state(ctx)
	testkit.OK(t, err)
	for seq := state.FirstSeq + 1; seq <= state.LastSeq+1; seq++ {
		testkit.OK(t, s.purge(ctx, jetstream.WithPurgeSequence(seq)))
		fresh := w.add().start()
		w.agree()
		fresh.stop()
	}
}

func TestStreamIsTrimmedDuringAFill(t *testing.T) {
	w := newWorld(t)
	leader := w.add().start()
	w.agree()
	cut := decodeEntryID(leader.journal.View().EntryID).Seq + 1
	next := w.reorg(0, 3).Number - 2
	w.agree()

	s, ctx, fresh := w.stream(), testkit.Context(t), w.add()
	found, err := s.buildIndex(ctx)
	testkit.OK(t, err)
	testkit.OK(t, s.purge(ctx, jetstream.WithPurgeSequence(cut)))
	m := &Member{cfg: Config{Journal: fresh.journal, Log: s.log}, stream: s}
	_, err = m.mergeWhatIsLeft(ctx, found)
	testkit.OK(t, err)
	fresh.wantOldest(next)
	same(t, fresh.contents(next), leader.contents(next))
}

func TestStreamIsPutBack(t *testing.T) {
	testkit.SkipIfShort(t)
	for name, prepare := range map[string]func(*world) (lose func()){
		"after its tail is lost": func(w *world) func() { return w.broker.Backup() },
		"after it is deleted": func(w *world) func() {
			return func() { testkit.OK(w.t, w.broker.JetStream().DeleteStream(testkit.Context(w.t), "ETHPUSH_1_JOURNAL")) }
		},
		"after it is purged": func(w *world) func() {
			return func() { testkit.OK(w.t, w.stream().purge(testkit.Context(w.t), jetstream.WithPurgeKeep(0))) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.add().start()
			w.add().start()
			away := w.add().start()
			w.wander(3)
			lose := prepare(w)
			w.wander(2)
			away.stop() // its sequence is about to be given out again
			had := w.wander(4)
			lose()
			w.reorg(0, 1)
			w.keeps(had)
			had = w.wander(12)
			away.start()
			w.add().start()
			w.keeps(had)
		})
	}
}

func TestServerThatReturnsBringsWhatWasLost(t *testing.T) {
	testkit.SkipIfShort(t)
	w := newWorld(t)
	witness := w.add().start()
	w.agree()
	rollBack := w.broker.Backup()
	witness.stop()
	witness.start()
	w.reorg(0, 1)
	w.agree()
	abandoned := w.head.Ref
	w.reorg(1, 2)
	w.agree()
	witness.stop()
	rollBack()

	// Another takes the same blocks from the chain, and works out other changes for them.
	other := w.add().start()
	had := w.wander(1)
	witness.start()
	had[abandoned] = witness.name
	w.keeps(had)
	if had[w.head.ParentRef()] != other.name {
		t.Fatalf("the test needs a block that both servers worked out: %v", had)
	}
}

func TestJournalThatWasUsedAlone(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Run("starts the cluster", func(t *testing.T) {
		w := newWorld(t)
		old := w.add().alone()
		w.reorg(2, 3)
		had := old.alone().contents(firstBlock)
		old.start()
		w.add().start()
		w.keeps(had)
	})
	t.Run("adds its branch, and takes the cluster's changes", func(t *testing.T) {
		w := newWorld(t)
		old, own := w.add().alone(), w.head.Ref
		w.reorg(1, 2)
		w.add().start()
		had := w.agree()
		old.start()
		had[own] = old.name
		w.keeps(had)
	})
	t.Run("is filled from where the cluster starts", func(t *testing.T) {
		w := newWorld(t)
		w.add().start()
		had, late := w.wander(6), w.add()
		late.first = w.head.Number - 1
		late.alone().start()
		w.keeps(had)
		late.wantOldest(firstBlock)
	})
	t.Run("replaces a stream that nobody has led since", func(t *testing.T) {
		w := newWorld(t)
		stale := w.add().start()
		w.agree()
		stale.stop()
		newer := w.add()
		newer.first = w.reorg(0, 20).Number - 5
		had := newer.alone().contents(newer.first)
		newer.start()
		w.agree()
		stale.start()
		w.keeps(had)
	})
	t.Run("is not made the newer by one odd timestamp", func(t *testing.T) {
		w := newWorld(t)
		odd := w.reorg(0, 8)
		w.head.Time *= 1000
		w.blocks[odd.Ref].Header = w.head
		stale, newer := w.add().alone(), w.add()
		newer.first = w.reorg(0, 20).Number - 5
		newer.start()
		had := w.agree()
		newer.stop()
		stale.start()
		w.keeps(had)
	})
}

func TestResetReachesEveryServer(t *testing.T) {
	w := newWorld(t)
	w.add().start()
	w.add().start()
	away := w.add().start()
	w.wander(3)
	away.stop()
	w.reorg(int(w.head.Number)-1, 20)
	w.agree()
	away.start()
	w.add().start()
	w.agree()
	for _, n := range w.nodes {
		n.wantOldest(1) // the whole of the other chain
	}
}

func TestHeadDoesNotGoBackWithTheStream(t *testing.T) {
	testkit.SkipIfShort(t)
	w := newWorld(t)
	w.add().start()
	w.add().start()
	w.agree()
	rollBack := w.broker.Backup()
	w.reorg(2, 3)
	w.agree()
	views := make(chan []chain.Header, len(w.nodes))
	last := w.head.Number + 1
	for _, n := range w.nodes {
		v := n.journal.View()
		go func() {
			var heads []chain.Header
			for ; v.Head.Number != last && t.Context().Err() == nil; v = n.journal.View() {
				heads = append(heads, v.Head)
				select {
				case <-v.Changed():
				case <-t.Context().Done():
				}
			}
			views <- heads
		}()
	}
	want := w.head
	rollBack()
	w.wander(1)
	for range w.nodes {
		for _, head := range <-views {
			if head != want {
				t.Fatalf("a journal went from %s to %s", want.Ref, head.Ref)
			}
		}
	}
}

// Faults come while the chain moves, and without waiting for the last to be repaired.
func TestRandomFaults(t *testing.T) {
	testkit.SkipIfShort(t)
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w, random := newWorld(t), rand.New(rand.NewPCG(seed, 0))
			servers := []*node{w.add().start(), w.add().start(), w.add().start()}
			w.agree()
			rollBack := w.broker.Backup()
			for range 25 {
				depth := random.IntN(3)
				w.reorg(depth, depth+1+random.IntN(2))
				switch i := random.IntN(len(servers)); random.IntN(8) {
				case 0:
					servers[i].stop()
					servers[i].start()
				case 1:
					servers[i].stop()
					servers[i] = w.add().start()
				case 2:
					servers[i].stop()
					servers[i].alone().start()
				case 3:
					rollBack()
				case 4: // it may be gone already
					_ = w.broker.JetStream().DeleteStream(testkit.Context(t), "ETHPUSH_1_JOURNAL")
				case 5:
					w.agree()
				}
				time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
			}
			w.wander(1)
			w.add().start()
			w.agree()
		})
	}
}
