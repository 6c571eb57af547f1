package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/testkit"
)

func TestDeposedLeaderCannotWrite(t *testing.T) {
	w := newWorld(t)
	s, ctx := w.stream(), testkit.Context(t)
	write := func(p offset, term uint64) offset {
		t.Helper()
		p, err := s.append(ctx, p, term, &entry{Prev: p.entryID})
		testkit.OK(t, err)
		return p
	}
	refused := func(p offset, term uint64) {
		t.Helper()
		if _, err := s.append(ctx, p, term, &entry{Prev: p.entryID}); !errors.Is(err, errOvertaken) {
			t.Fatalf("term %d wrote after message %d: %v", term, p.through, err)
		}
	}
	old := write(write(offset{}, 1), 1)
	refused(offset{}, 2) // a claim by one who hasn't read everything
	write(old, 2)
	refused(old, 1)

	// The same sequence, in another history.
	testkit.OK(t, s.js.DeleteStream(ctx, s.config.Name))
	testkit.OK(t, s.ensure(ctx))
	if now := write(write(offset{}, 3), 3); now.through != old.through {
		t.Fatalf("the stream ends at %d, not %d", now.through, old.through)
	}
	refused(old, 1)
	if err := s.verify(ctx, old.entryID); !errors.Is(err, errDiverged) {
		t.Errorf("verifying the old mark gave %v", err)
	}
}

func TestLeaderIsDeposedInTheMiddleOfAnEntry(t *testing.T) {
	testkit.SkipIfShort(t)
	w := newWorld(t)
	n := w.add().start()
	had := w.agree()
	n.stop()

	// Were this entry applied, it would wipe the journal.
	line := newLine(t, w.broker.URL)
	s, err := openEntryStream(testkit.Context(t), w.client(line.url))
	testkit.OK(t, err)
	p := offset{entryID: decodeEntryID(n.journal.View().EntryID)}
	p.through = p.Seq
	p, err = s.append(testkit.Context(t), p, 1, &entry{Prev: p.entryID})
	testkit.OK(t, err)
	halted, resume := line.hold(`"seq"`)
	result := make(chan error)
	go func() {
		_, err := s.append(testkit.Context(t), p, 1, &entry{Prev: p.entryID, Reset: true, Source: chain.SourceInfo{Reason: strings.Repeat("x", 3*maxPart)}})
		result <- err
	}()
	<-halted
	// The successor is quicker than the old leader's requestTimeout.
	_, err = w.stream().append(testkit.Context(t), offset{p.entryID, p.through + 1}, 2, &entry{Prev: p.entryID})
	testkit.OK(t, err)
	resume()
	if err := <-result; !errors.Is(err, errOvertaken) && !errors.Is(err, nats.ErrTimeout) {
		t.Fatalf("the rest of the entry gave %v", err)
	}
	n.start()
	w.add().start()
	w.keeps(had)
	if strings.Contains(w.log.String(), errDiverged.Error()) {
		t.Error("the unfinished entry put a server out of step")
	}
}

func TestStrangeMessages(t *testing.T) {
	w := newWorld(t)
	servers := []*node{w.add().start(), w.add().start()}
	had := w.agree()
	s := w.stream()
	put := func(data []byte) {
		_, err := s.publish(testkit.Context(t), &nats.Msg{Subject: s.subject("journal", "0"), Data: data})
		testkit.OK(t, err)
	}
	part := (&entry{Reset: true}).split(1, maxPart)[0]
	put(nil)
	put(part[:len(part)-1])
	w.reorg(0, 1)
	w.keeps(had)

	put(append([]byte{format + 1}, part[1:]...))
	for _, n := range append(servers, w.add().start()) {
		testkit.Await(t, func() error {
			const want = "the cluster writes format 2, and this ethpush reads up to 1; upgrade ethpush on this server"
			if err := n.member.Ready(); err == nil || err.Error() != want || n.member.Leading() {
				return errors.Join(fmt.Errorf("%s should stop at the newer format", n.name), err)
			}
			return nil
		})
	}
}

func TestCaughtUpIsABarrier(t *testing.T) {
	w := newWorld(t)
	leader := w.add().start()
	w.agree()
	follower := w.add().start()
	w.agree()

	follower.journal.Hold() // its next update waits
	head := w.reorg(1, 1)
	testkit.Await(t, func() error {
		_, err := leader.journal.Header(head.Ref)
		return err
	})
	brief, cancel := context.WithTimeout(t.Context(), 2*tick)
	defer cancel()
	err := follower.member.CaughtUp(brief)
	follower.journal.Release()
	if err == nil {
		t.Fatal("a server that lacks the leader's block has caught up")
	}
	testkit.OK(t, follower.member.CaughtUp(testkit.Context(t)))
	if got := follower.journal.View(); got.Head != head {
		t.Fatalf("it has caught up at %s, not %s", got.Head.Ref, head.Ref)
	}
}

func TestLeaderWithAFullDiskGivesWay(t *testing.T) {
	w := newWorld(t)
	full := w.add().start()
	w.agree()
	other := w.add().start()
	w.agree()
	full.disk.full.Store(true)
	for range 2 {
		head := w.reorg(0, 1)
		testkit.Await(t, func() error {
			if v := other.journal.View(); v.Ready != head.Number || full.member.Ready() == nil {
				return fmt.Errorf("the other server has changes up to block %d of %d, or the full one is ready", v.Ready, head.Number)
			}
			return nil
		})
	}
	full.disk.full.Store(false)
	w.agree()
}

func TestIngestErrorStopsTheServer(t *testing.T) {
	w := newWorld(t)
	n, want := w.add(), errors.New("this upstream can't trace")
	m, err := Join(t.Context(), Config{
		NATS: NATS{URLs: []string{n.url}}, Journal: n.journal, Log: w.client(n.url).log,
		Ingest: func(func(context.Context, chain.Update) error) (func() error, func(context.Context) error) {
			return func() error { return want }, func(context.Context) error { return want }
		},
	})
	testkit.OK(t, err)
	defer m.Close()
	if err := m.Run(testkit.Context(t)); !errors.Is(err, want) {
		t.Fatalf("Run returned %v", err)
	}
}
