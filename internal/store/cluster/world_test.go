package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/natstest"
)

// This file is the rig of the tests that compare journals. NATS and the
// journals are real. The chain is made up, so that it can be long, and each
// server signs the changes that it works out, so that a disagreement shows.

// firstBlock is where a journal starts unless it is told otherwise.
const firstBlock = 10

type world struct {
	t      *testing.T
	broker *natstest.Server
	nodes  []*node
	log    testkit.Log
	// maxBytes is NATS.MaxBytes.
	maxBytes int64

	mu     sync.Mutex
	blocks map[chain.Ref]*chain.Block
	head   chain.Header
	// underivable blocks get their changes marked missing.
	underivable map[chain.Ref]bool
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{t: t, broker: natstest.Start(t, "-js"), blocks: map[chain.Ref]*chain.Block{}, underivable: map[chain.Ref]bool{}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(w.log.Tail())
		}
	})
	w.reorg(0, firstBlock+3)
	return w
}

// reorg abandons depth blocks, adds length, and returns the new head.
func (w *world) reorg(depth, length int) chain.Header {
	w.mu.Lock()
	defer w.mu.Unlock()
	for range depth {
		w.head = w.blocks[w.head.ParentRef()].Header
	}
	for range length {
		ref := chain.Ref{Number: w.head.Number + 1, Hash: common.BytesToHash(fmt.Append(nil, len(w.blocks)))}
		w.head = chain.Header{Ref: ref, Parent: w.head.Hash, Time: 1000 + 12*ref.Number}
		w.blocks[ref] = &chain.Block{Header: w.head, HeaderJSON: []byte("{}")}
	}
	return w.head
}

func (w *world) set(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

type disk struct {
	vfs.FS
	full atomic.Bool
}

func (d *disk) GetDiskUsage(path string) (vfs.DiskUsage, error) {
	if d.full.Load() {
		return vfs.DiskUsage{}, nil
	}
	return d.FS.GetDiskUsage(path)
}

type node struct {
	w    *world
	name string
	url  string
	// first is where it starts an empty journal.
	first   uint64
	disk    disk
	journal *journal.Journal
	member  *Member
	stop    func()
}

// add returns a server with an empty journal, which has yet to be started.
func (w *world) add() *node { return w.addKeeping(time.Second) }

func (w *world) addKeeping(retain time.Duration) *node {
	n := &node{w: w, name: fmt.Sprint("server ", len(w.nodes)), url: w.broker.URL, first: firstBlock, stop: func() {}}
	var err error
	n.disk.FS = vfs.NewMem()
	n.journal, err = journal.Open("journal", journal.Options{FS: &n.disk, Retain: retain})
	testkit.OK(w.t, err)
	testkit.OK(w.t, n.journal.Bind(1))
	w.t.Cleanup(func() {
		n.stop()
		n.journal.Close()
	})
	w.nodes = append(w.nodes, n)
	return n
}

func (n *node) start() *node {
	t := n.w.t
	ctx, cancel := context.WithCancel(context.Background())
	var err error
	n.member, err = Join(ctx, Config{
		NATS: NATS{URLs: []string{n.url}, MaxBytes: n.w.maxBytes}, Journal: n.journal, Ingest: n.ingest,
		Log: slog.New(slog.NewTextHandler(&n.w.log, &slog.HandlerOptions{Level: slog.LevelDebug})).With("on", n.name),
	})
	testkit.OK(t, err)
	done := make(chan error)
	go func() { done <- n.member.Run(ctx) }()
	n.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
		n.member.Close()
		n.member = nil
	})
	return n
}

func (n *node) ingest(write func(context.Context, chain.Update) error) (func() error, func(context.Context) error) {
	ready := func() error {
		if n.due() != nil {
			return errors.New("behind the chain")
		}
		return nil
	}
	return ready, func(ctx context.Context) error {
		for ctx.Err() == nil {
			if u := n.due(); u == nil || write(ctx, *u) != nil {
				time.Sleep(2 * time.Millisecond)
			}
		}
		return nil
	}
}

// alone brings the journal to the head without a cluster.
func (n *node) alone() *node {
	for u := n.due(); u != nil; u = n.due() {
		testkit.OK(n.w.t, n.journal.Apply(context.Background(), *u))
	}
	return n
}

// due returns the next update that packages follow and derive would write, if any.
func (n *node) due() *chain.Update {
	w, v := n.w, n.journal.View()
	w.mu.Lock()
	defer w.mu.Unlock()
	u := &chain.Update{Source: &chain.SourceInfo{Name: "replay"}}
	pending, _ := n.journal.Pending(16)
	for _, ref := range pending {
		changes := &chain.Derived{Changes: []chain.Change{{Step: chain.Step{Phase: chain.Rewards}, Field: chain.Code, Value: []byte(n.name)}}}
		if w.underivable[ref] {
			changes = &chain.Derived{Lacks: chain.AllParts}
		}
		u.Derived = append(u.Derived, chain.BlockDerived{Block: ref, Derived: changes})
	}
	if len(pending) > 0 {
		return u
	}
	if v.Head == w.head {
		return nil
	}
	head := w.head.Ref
	for b := w.blocks[head]; b != nil && (!v.Empty || b.Number >= n.first); b = w.blocks[b.ParentRef()] {
		if _, err := n.journal.Header(b.Ref); err == nil || b.Ref == v.Base() {
			break
		}
		u.Blocks = append(u.Blocks, b)
	}
	slices.Reverse(u.Blocks)
	if u.Reset = len(u.Blocks) > 0 && u.Blocks[0].Number < v.Oldest.Number; len(u.Blocks) > 16 {
		u.Blocks, head = u.Blocks[:16], u.Blocks[15].Ref
	}
	u.Head = &head
	if !v.Empty && !u.Reset {
		u.Finalized = &v.Oldest.Ref
	}
	return u
}

// contents returns who worked out the changes of each block, of every branch, from a number up.
func (n *node) contents(from uint64) map[chain.Ref]string {
	found := map[chain.Ref]string{}
	for number := from; ; number++ {
		headers, err := n.journal.Siblings(number)
		testkit.OK(n.w.t, err)
		if len(headers) == 0 {
			return found
		}
		for _, h := range headers {
			switch changes, err := n.journal.Derived(h.Ref); {
			case err != nil:
				found[h.Ref] = "pending"
			case changes.Missing():
				found[h.Ref] = "missing"
			default:
				found[h.Ref] = string(changes.Changes[0].Value)
			}
		}
	}
}

// agree waits until the running servers are ready at the head, and have the
// same as far back as all of them reach. It returns that.
func (w *world) agree() (contents map[chain.Ref]string) {
	w.t.Helper()
	running := slices.DeleteFunc(slices.Clone(w.nodes), func(n *node) bool { return n.member == nil })
	testkit.Await(w.t, func() error {
		var from uint64
		for _, n := range running {
			v := n.journal.View()
			if err := n.member.Ready(); err != nil || v.Head != w.head || v.Ready != v.Head.Number || v.Source.Name != "replay" {
				return fmt.Errorf("%s is at %s of %s, with changes from %q to %d: %v", n.name, v.Head.Ref, w.head.Ref, v.Source.Name, v.Ready, err) //nolint:errorlint // it may be nil
			}
			from = max(from, v.Oldest.Number)
		}
		contents = running[0].contents(from)
		for _, n := range running[1:] {
			if other := n.contents(from); !maps.Equal(other, contents) {
				return fmt.Errorf("%s has\n%v\nbut %s has\n%v", running[0].name, contents, n.name, other)
			}
		}
		if slices.Contains(slices.Collect(maps.Values(contents)), "pending") {
			return errors.New("some changes are pending")
		}
		return nil
	})
	return contents
}

// wander makes re-orgs that every running server sees, and returns what they have then.
func (w *world) wander(rounds int) (contents map[chain.Ref]string) {
	w.t.Helper()
	for i := range rounds {
		w.reorg(i%3, i%3+1)
		contents = w.agree()
	}
	return contents
}

// keeps fails the test unless the servers agree, and still have all that they had.
func (w *world) keeps(had map[chain.Ref]string) {
	w.t.Helper()
	has := w.agree()
	for ref, by := range had {
		if has[ref] != by {
			w.t.Fatalf("block %s had changes from %q, and now has %q", ref, by, has[ref])
		}
	}
}

func (w *world) leader() (leader *node) {
	w.t.Helper()
	testkit.Await(w.t, func() error {
		for _, leader = range w.nodes {
			if leader.member != nil && leader.member.Leading() {
				return nil
			}
		}
		return errors.New("nobody leads")
	})
	return leader
}

// client returns a connection of the test's own.
func (w *world) client(url string) *natsClient {
	l, err := dial(NATS{URLs: []string{url}, MaxBytes: w.maxBytes}, 1, slog.New(slog.DiscardHandler), func(error) {})
	testkit.OK(w.t, err)
	w.t.Cleanup(l.close)
	return l
}

func (w *world) stream() *entryStream {
	s, err := openEntryStream(testkit.Context(w.t), w.client(w.broker.URL))
	testkit.OK(w.t, err)
	return s
}
