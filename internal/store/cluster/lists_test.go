package cluster

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/store/kv"
	"github.com/ethpush/ethpush/internal/store/lists"
	"github.com/ethpush/ethpush/internal/testkit"
)

// listNode is a server that has only lists.
type listNode struct {
	w     *world
	store *lists.Store
	// maxBytes is NATS.ListBytes.
	maxBytes int64
	order    *Lists
	*lists.Lists
	stop func()
}

func (w *world) addListNode() *listNode {
	n := &listNode{w: w, store: testkit.Must(lists.Open("lists", time.Hour, kv.Options{FS: vfs.NewMem()})), stop: func() {}}
	w.t.Cleanup(func() {
		n.stop()
		n.store.Close()
	})
	return n.alone()
}

func (n *listNode) alone() *listNode {
	n.stop()
	n.Lists = lists.New(n.store, lists.Alone(n.store))
	return n
}

func (n *listNode) start() *listNode {
	client, err := dial(NATS{URLs: []string{n.w.broker.URL}}, 1, slog.New(slog.NewTextHandler(&n.w.log, nil)), func(error) {})
	testkit.OK(n.w.t, err)
	n.order = testkit.Must(openLists(client, n.store, n.maxBytes))
	n.Lists = lists.New(n.store, n.order)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { n.order.Run(ctx) })
	n.stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		client.close()
	})
	return n
}

var owner = lists.Owners{"me"}

func ascending(addresses ...[]common.Address) []common.Address {
	return slices.SortedFunc(slices.Values(slices.Concat(addresses...)), common.Address.Cmp)
}

func (n *listNode) try(op lists.Op, name string, addresses []common.Address) (changed int, err error) {
	_, changed, err = n.Edit(testkit.Context(n.w.t), lists.Edit{
		Op: op, Owners: owner, Name: name, Addresses: ascending(addresses), Admit: func(_, _, _ lists.Usage) error { return nil },
	})
	return changed, err
}

// edit goes on until it is acknowledged, as a client would.
func (n *listNode) edit(op lists.Op, name string, addresses []common.Address) {
	n.w.t.Helper()
	testkit.Await(n.w.t, func() error {
		_, err := n.try(op, name, addresses)
		return err
	})
}

// has wants the list to be right the very first time that the server says that it is up to date.
func (n *listNode) has(name string, want ...[]common.Address) {
	n.w.t.Helper()
	testkit.OK(n.w.t, n.Await(testkit.Context(n.w.t), time.Now()))
	if list := n.Find(owner, name); list == nil || !slices.Equal(list.After(nil, 1<<20), ascending(want...)) {
		n.w.t.Fatalf("%s is not as it should be: the server has %+v, and the list should have %d", name, n.store.Total(), len(ascending(want...)))
	}
}

const listStreamName = "ETHPUSH_1_LIST"

var few, more, others = testkit.Addresses(0, 3), testkit.Addresses(3, 3), testkit.Addresses(6, 3)

func TestEditsAtOnceAtEveryServerAreMadeInOneOrder(t *testing.T) {
	w := newWorld(t)
	nodes := []*listNode{w.addListNode().start(), w.addListNode().start(), w.addListNode().start()}
	large, changes := testkit.Addresses(100, 60_000), make([]int, len(nodes)) // which takes more than one message
	var editors sync.WaitGroup
	for i, n := range nodes {
		editors.Go(func() {
			for _, addresses := range append(slices.Collect(slices.Chunk(testkit.Addresses(0, 10), 1)), large) {
				changed, err := n.try(lists.Add, "a", addresses)
				if changes[i] += changed; err != nil {
					t.Error(err)
				}
			}
		})
	}
	editors.Wait()
	testkit.Equal(t, "all the changes", []int{changes[0] + changes[1] + changes[2]}, 10+len(large))
	for i, n := range nodes {
		n.edit(lists.Remove, "a", large[3000*i:3000*(i+1)])
		nodes[(i+1)%len(nodes)].has("a", testkit.Addresses(0, 10), large[3000*(i+1):])
	}
}

func TestTheServersPutBackWhatNATSLoses(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	for name, prepare := range map[string]func(*world) (lose func()){
		"its tail": func(w *world) func() { return w.broker.Backup() },
		"its stream": func(w *world) func() {
			return func() { testkit.OK(w.t, w.broker.JetStream().DeleteStream(w.t.Context(), listStreamName)) }
		},
		"its first message": func(w *world) func() {
			return func() {
				testkit.OK(w.t, testkit.Must(w.broker.JetStream().Stream(w.t.Context(), listStreamName)).DeleteMsg(w.t.Context(), 1))
			}
		},
		"a message in the middle": func(w *world) func() {
			return func() {
				testkit.OK(w.t, testkit.Must(w.broker.JetStream().Stream(w.t.Context(), listStreamName)).DeleteMsg(w.t.Context(), 3))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			editor, away := w.addListNode().start(), w.addListNode().start()
			editor.edit(lists.Add, "a", few)
			away.has("a", few)
			away.stop()
			lose := prepare(w)
			editor.edit(lists.Add, "a", more)
			editor.edit(lists.Remove, "a", few[:1])
			lose()
			for _, n := range []*listNode{away.start(), w.addListNode().start(), editor} {
				n.has("a", few[1:], more)
			}
			away.edit(lists.Add, "a", others)
			editor.has("a", few[1:], more, others)
		})
	}
}

func TestAServerWaitsForOneThatHasWhatNATSLost(t *testing.T) {
	w := newWorld(t)
	ahead, behind := w.addListNode(), w.addListNode().start()
	ahead.edit(lists.Add, "a", few)
	testkit.OK(t, behind.Await(testkit.Context(t), time.Now()))

	// It is heard from, but has yet to put anything back.
	silent := testkit.Must(openLists(w.client(w.broker.URL), ahead.store, 0))
	ctx, cancel := context.WithCancel(t.Context())
	var reporting sync.WaitGroup
	reporting.Go(func() { silent.keepReporting(ctx) })
	testkit.Eventually(t, "it is not ready", func() bool { return errors.Is(behind.order.Ready(), errEditsLost) })
	cancel()
	reporting.Wait()
	ahead.start()
	behind.has("a", few)
}

func TestAServerThatWasAwayKeepsUpWithDeletionsAndRemovals(t *testing.T) {
	w := newWorld(t)
	editor, away := w.addListNode().start(), w.addListNode().start()
	for _, name := range []string{"kept", "gone", "again"} {
		editor.edit(lists.Add, name, few)
	}
	away.has("again", few)
	kept, again := away.Find(owner, "kept"), away.Find(owner, "again")
	away.stop()
	editor.edit(lists.Remove, "kept", few[:1])
	editor.edit(lists.Delete, "gone", nil)
	editor.edit(lists.Delete, "again", nil)
	editor.edit(lists.Add, "again", more)
	testkit.OK(t, editor.order.inStep(t.Context(), editor.order.writeSnapshot)) // so those edits are gone from the stream

	away.start().has("kept", few[1:])
	away.has("again", more)
	if away.Find(owner, "gone") != nil || !again.Deleted() || kept.Deleted() || !kept.Has(few[0], true) {
		t.Error("a deleted list is still there, or one that was kept has lost its subscribers or its removals")
	}
}

func TestServersThatEachHaveEditsOfTheirOwnKeepThemAll(t *testing.T) {
	w := newWorld(t)
	first, second := w.addListNode(), w.addListNode()
	first.edit(lists.Add, "a", few)
	second.edit(lists.Add, "a", more)
	second.edit(lists.Add, "b", others)
	first.start()
	second.start()
	for _, n := range []*listNode{first, second} {
		n.has("a", few, more)
		n.has("b", others)
	}
	if first.Find(owner, "a").ID() != second.Find(owner, "a").ID() {
		t.Error("the servers take the list for two")
	}
}

func TestAnEditWhoseWriterDiedHalfWayNeverCounts(t *testing.T) {
	testkit.SkipIfShort(t)
	w := newWorld(t)
	n := w.addListNode().start()
	n.edit(lists.Add, "a", few)
	s := newListStream(w.client(w.broker.URL), 0)
	testkit.OK(t, s.look(t.Context()))
	half := listMessage{Start: s.end.seq + 1, Before: s.end.After, After: lists.Version{{Writer: 1, Serial: 1}}, Base: s.end.Base, Piece: []byte{1, 2}, seq: s.end.seq}
	testkit.OK(t, s.append(t.Context(), &half))

	late := w.addListNode().start()
	late.has("a", few)
	n.edit(lists.Add, "a", more)
	late.has("a", few, more)
	w.addListNode().start().has("a", few, more)
}

func TestAFullStreamRefusesAnEditWholeAndTakesThoseThatMakeRoom(t *testing.T) {
	w := newWorld(t)
	n := w.addListNode()
	n.maxBytes = 64 << 10
	n.start().edit(lists.Add, "a", few)
	made := 0
	for _, size := range []int{1000, 0} { // to the last bytes
		for ; ; made++ {
			if _, err := n.try(lists.Add, fmt.Sprint(made), testkit.Addresses(0, size)); err != nil {
				wantError(t, "an edit too many", err, errListsFull)
				break
			}
		}
	}
	if n.has("a", few); n.Find(owner, fmt.Sprint(made)) != nil {
		t.Fatal("the refused edit was made")
	}
	for some := range slices.Chunk(testkit.Addresses(0, 1000), 10) { // more than the stream would hold without a snapshot
		testkit.Must(n.try(lists.Remove, "0", some))
	}
	for i := range made {
		n.edit(lists.Delete, fmt.Sprint(i), nil)
	}
	large := testkit.Addresses(10, 1000)
	n.edit(lists.Add, "a", large)
	w.addListNode().start().has("a", few, large)
}

// The fixture is what the first release with lists wrote: a snapshot, an edit in two pieces, and a report. It is never made again.
func TestListsOfFormat1(t *testing.T) {
	w := newWorld(t)
	s, n := newListStream(w.client(w.broker.URL), 0), w.addListNode()
	testkit.Must(s.findOrCreate(t.Context()))
	var report []byte
	for line := range strings.Lines(string(testkit.Must(os.ReadFile("testdata/lists1.txt")))) {
		subject, digits, _ := strings.Cut(strings.TrimSpace(line), " ")
		if message := testkit.Must(hex.DecodeString(digits)); subject == s.subject("lists") {
			report = message
		} else {
			testkit.Must(s.js.Publish(t.Context(), subject, message))
		}
	}
	n.start().has("a", few[1:], more)
	if !n.Find(owner, "a").Has(few[0], true) {
		t.Error("the removed address is lost")
	}
	testkit.OK(t, s.conn.Publish(s.subject("lists"), report))
	testkit.Eventually(t, "the report is understood", func() bool {
		return slices.ContainsFunc(n.order.peers.recent(), func(r receivedReport) bool { return r.Server == 7 && r.Version.Equal(n.store.Version()) })
	})

	testkit.Must(s.js.Publish(t.Context(), s.subject("list", "9"), []byte{format + 1}))
	testkit.Eventually(t, "a newer format is refused", func() bool { return errors.Is(n.order.Ready(), errNewer) })
}
