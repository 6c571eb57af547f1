package fanout

import (
	"bytes"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/streams"
	"github.com/ethpush/ethpush/internal/streams/receipts"
	"github.com/ethpush/ethpush/internal/testkit/journaltest"
)

// counted is a stream of receipts that counts the work done for it. Each item has the keys 0 to 99,
// and its name as one more. A filter is {"name": NAME} for that item; with "common": true it is found by all the others too.
type counted struct {
	streams.ByIndex[countedItem]
	itemCost         int
	matches, encodes atomic.Int64
}

type countedItem struct {
	name string
	json []byte
}

type countedFilter struct {
	stream *counted
	name   string
	common bool
}

const commonKeys = 100

func newCounted(itemCost int) (*counted, *streams.Stream) {
	c := &counted{itemCost: itemCost}
	return c, streams.New[countedItem](streams.Spec{ID: 200, Name: "counted", Params: 1}, c)
}

func (c *counted) ParseFilter(p *streams.Parser, params []*jx.Decoder) (streams.Filter[countedItem], error) {
	f, d := &countedFilter{stream: c}, params[0]
	_, err := p.ObjectWithOptions(d, streams.Named("filter"), []string{"name", "common"}, func(at *streams.Path) (err error) {
		if at.Key() == "name" {
			f.name, err = d.Str()
		} else {
			f.common, err = d.Bool()
		}
		return err
	})
	return f, err
}

func (c *counted) Items(b streams.Block) (items []countedItem, _ error) {
	block, err := b.Journal.RawBlock(b.Ref)
	if err != nil {
		return nil, err
	}
	for _, raw := range block.Receipts {
		items = append(items, countedItem{journaltest.Names([][]byte{raw}), raw})
	}
	return items, nil
}

func (c *counted) Cost(*countedItem) int { return c.itemCost }

func (c *counted) Keys(item *countedItem, yield func(streams.Key)) {
	(&countedFilter{name: item.name, common: true}).Keys(yield)
}

func (c *counted) Encode(items []*countedItem, _ streams.Notification) []byte {
	c.encodes.Add(1)
	return bytes.Clone(items[0].json)
}

func (f *countedFilter) Match(item *countedItem, _ bool) bool {
	f.stream.matches.Add(1)
	return item.name == f.name
}

func (f *countedFilter) Keys(yield func(streams.Key)) {
	yield(streams.KeyOf(f.name))
	for i := 0; f.common && i < commonKeys; i++ {
		yield(streams.KeyOf(i))
	}
}

// crowd makes a socket of owner's with a subscription for each filter.
func (r *rig) crowd(owner *fair.Client, s *streams.Stream, n int, filter func(i int) string) *client {
	c := &client{t: r.t}
	c.session = r.hub.NewSession(r.t.Context(), c, owner)
	r.t.Cleanup(c.session.Close)
	for i := range n {
		w, err := journaltest.Start(r.hub.router, s, filter(i))
		if err != nil {
			r.t.Fatal(err)
		}
		if c.sub = c.session.Add(w); i < n-1 {
			c.sub.Begin()
		}
	}
	return c.begin()
}

// noCores takes every slot until the result is called, so that only the groups at the head can work.
func (r *rig) noCores() (release func()) {
	first, spare := r.hub.router.Cores.TryAcquire(fair.NewClient(nil)), r.hub.router.Cores.TryAcquire(fair.NewClient(nil))
	release = sync.OnceFunc(func() { first.Release(); spare.Release() })
	r.t.Cleanup(release)
	return release
}

func repeated(name string, n int) string { return strings.TrimSpace(strings.Repeat(name+" ", n)) }

func TestTheCheapestClientIsServedFirstAndACostlyOneWalksAlone(t *testing.T) {
	inBubble(t, func(r *rig) {
		const items, each, sockets = 10, 20, 8
		work, s := newCounted(socketCost / (3 * items * commonKeys)) // a socket's budget is for two such filters
		var crowds []*client
		for socket := range sockets {
			// The spaces keep them from being the same filter.
			crowds = append(crowds, r.crowd(fair.NewClient(nil), s, each, func(i int) string {
				return fmt.Sprintf(`{"name":"a1","common":true%s}`, strings.Repeat(" ", socket*each+i))
			}))
		}
		bystander, matchesBefore := r.subscribe(s, `{"name":"a2"}`), int64(0)
		bystander.afterSend = func() { matchesBefore = work.matches.Load() }
		release := r.noCores()
		r.Add(r.Root, "a", items)
		bystander.has("a2", live)
		if inGroup := work.matches.Load(); matchesBefore != 1 || inGroup != 1+sockets*2*items {
			r.t.Errorf("the group tried %d matches, %d of them before the bystander's write", inGroup, matchesBefore)
		}
		release()
		for _, c := range crowds {
			c.has(repeated("a1", each), live)
		}
	})
}

func TestAClientWithTooManyCommonKeysIsNotEvenGathered(t *testing.T) {
	inBubble(t, func(r *rig) {
		const each = maxVisits/2/commonKeys + 10
		work, s := newCounted(1)
		crowd := r.crowd(fair.NewClient(nil), s, each, func(int) string { return `{"name":"a0","common":true}` })
		bystander := r.subscribe(s, `{"name":"a0","common":true}`)
		release := r.noCores()
		r.Add(r.Root, "a", 1)
		bystander.has("a0", live)
		if crowd.has("", behind); work.matches.Load() != 1 {
			r.t.Errorf("the group tried %d matches", work.matches.Load())
		}
		release()
		crowd.has(repeated("a0", each), live)
	})
}

func TestThoseWhoAskTheSameShareItsMatchingAndItsBytes(t *testing.T) {
	for name, filter := range map[string]string{
		"live":        `{"name":"a0","common":true,"includeCursor":%t}`,
		"catching up": `{"name":"a0","common":true,"includeCursor":%t,"fromBlock":11}`,
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				const items, each = 1, 20
				work, s := newCounted(16 << 10)
				if name != "live" {
					r.Add(r.Root, "a", items)
					// Somebody is always at a busy block. Without that its items would be let go.
					route, _ := r.hub.router.Route(walk.Target{Stream: s}, chain.EndOf(r.Root.Ref))
					d, _ := r.hub.router.Read(s, route)
					r.t.Cleanup(func() { _ = d.Items.Len() })
				}
				c := r.crowd(fair.NewClient(nil), s, each, func(i int) string { return fmt.Sprintf(filter, i%2 == 0) })
				if name == "live" {
					r.Add(r.Root, "a", items)
				}
				c.has(repeated("a0", each), live)
				if work.matches.Load() != 2*items || work.encodes.Load() != 1 {
					t.Errorf("two filters took %d matches and %d encodings", work.matches.Load(), work.encodes.Load())
				}
			})
		})
	}
}

func TestPastItsTimeAGroupWritesOnlyInTurnsThatAreFree(t *testing.T) {
	for _, free := range []bool{true, false} {
		inBubble(t, func(r *rig) {
			first, second := r.subscribe(receipts.Stream, `{}`), r.crowd(fair.NewClient(nil), receipts.Stream, 2, func(int) string { return `{}` })
			first.afterSend = func() { time.Sleep(groupTime) }
			var reads atomic.Int32
			r.BeforeRead(func(string) error { reads.Add(1); return nil })
			release := func() {}
			if !free {
				release = r.noCores()
			}
			r.Add(r.Root, "a", 1)
			time.Sleep(2 * groupTime)
			if first.has("a0", live); !free {
				second.has("", behind)
			}
			release()
			if second.has("a0 a0", live); free && reads.Load() != 1 {
				r.t.Errorf("with the cores free, the block was read %d times", reads.Load())
			}
		})
	}
}

func TestAGroupThatIsWritingTakesNewMembers(t *testing.T) {
	inBubble(t, func(r *rig) {
		slow, written := r.subscribe(receipts.Stream, `{}`), make(chan struct{})
		slow.afterSend = func() { <-written }
		a := r.Add(r.Root, "a", 1)
		synctest.Wait()
		if !slow.sub.group.mu.TryLock() {
			close(written)
			r.t.Fatal("the group holds its lock while it writes")
		}
		slow.sub.group.mu.Unlock()
		late := r.subscribe(receipts.Stream, `{"fromBlock":11}`)
		late.has("a0", waiting)
		close(written)
		r.Add(a, "b", 1)
		late.has("b0", live)
		slow.has("a0 b0", live)
	})
}

func TestOneClientsManyDepthsDoNotHoldUpAnothersOne(t *testing.T) {
	inBubble(t, func(r *rig) {
		const depths = 40
		head := r.Root
		for i := range depths {
			head = r.Add(head, fmt.Sprint("b", i, "-"), 1)
		}
		crowd := r.crowd(fair.NewClient(nil), receipts.Stream, depths, func(i int) string { return fmt.Sprintf(`{"finality":%d}`, i+1) })
		bystander := r.crowd(fair.NewClient(nil), receipts.Stream, 3, func(i int) string { return fmt.Sprintf(`{"finality":%d}`, 10*(i+1)) })
		r.BeforeRead(func(string) error { time.Sleep(50 * time.Millisecond); return nil })
		for round, want := range []string{"", "b11-0 b21-0 b31-0", "b12-0 b22-0 b32-0"} { // in the first they are equals
			runtime.GC() // or each group would find its block where the last round left it
			head = r.Add(head, fmt.Sprint("c", round), 1)
			time.Sleep(4*50*time.Millisecond + time.Millisecond)
			synctest.Wait()
			got := strings.Fields(journaltest.Names(bystander.results))
			if slices.Sort(got); round > 0 && strings.Join(got, " ") != want {
				r.t.Errorf("after the time of four reads the bystander has %q; want %q", got, want)
			}
			time.Sleep(3 * time.Second)
			synctest.Wait()
			bystander.results = nil
		}
		if len(crowd.results) != 3*depths {
			r.t.Errorf("the crowd got %d items", len(crowd.results))
		}
	})
}

func TestMarkersThatAreNotDueCostNothing(t *testing.T) {
	inBubble(t, func(r *rig) {
		const each = 2 * markersAtOnce
		c := r.crowd(fair.NewClient(nil), receipts.Stream, each, func(i int) string { return fmt.Sprintf(`{"transactionHashes":"0x%064x","progress":60}`, i) })
		head := r.Add(r.Root, "a", 1)
		c.has(repeated("@10", each), live)
		steps := func() int {
			c.sub.group.mu.Lock()
			defer c.sub.group.mu.Unlock()
			return c.sub.group.steps
		}
		before := steps()
		for _, name := range []string{"b", "c", "d"} {
			head = r.Add(head, name, 1)
		}
		if c.has("", live); steps() != before {
			r.t.Errorf("three blocks took %d steps", steps()-before)
		}
		time.Sleep(time.Minute + markerSlack)
		c.has(repeated("@14", each), live)
	})
}

func TestAMarkerComesOnCatchingUpAndThenNoSoonerThanItIsDue(t *testing.T) {
	inBubble(t, func(r *rig) {
		b := r.Add(r.Add(r.Root, "a", 1), "b", 0)
		c := r.subscribe(receipts.Stream, `{"fromBlock":11,"progress":60}`)
		c.has("@10 a0 @11 @12", live)
		r.BeforeRead(func(method string) error {
			if method == "Block" { // the group's way to read, so it walks alone
				return io.ErrUnexpectedEOF
			}
			return nil
		})
		r.Add(b, "c", 0)
		c.has("", live)
		time.Sleep(time.Minute + markerSlack)
		c.has("@13", live)
	})
}

func TestAMarkerFollowsRemovalsWhereTheBranchesPart(t *testing.T) {
	inBubble(t, func(r *rig) {
		a := r.Add(r.Root, "a", 0)
		only := journaltest.TxHash(journaltest.Child(a, "b"), 0)
		c := r.subscribe(receipts.Stream, fmt.Sprintf(`{"transactionHashes":%q,"includeRemoved":true,"progress":60}`, only))
		r.Add(a, "b", 1)
		c.has("@11 b0 @12", live)
		r.Add(r.Root, "c", 0)
		c.has("-b0 @10", live)
	})
}

func TestALongListIsIndexedInItsClientsTurn(t *testing.T) {
	inBubble(t, func(r *rig) {
		list := strings.Join(slices.Repeat([]string{fmt.Sprintf(`"0x%040x"`, 1)}, fewEntries+1), ",")
		long, err := journaltest.Start(r.hub.router, receipts.Stream, `{"addresses":[`+list+`]}`)
		if err != nil {
			r.t.Fatal(err)
		}
		release, added := r.noCores(), make(chan struct{})
		c := r.add(receipts.Stream, `{}`)
		go func() { c.session.Add(long); close(added) }()
		if synctest.Wait(); isClosed(added) {
			r.t.Error("it did not wait")
		}
		release()
		<-added
	})
}

func TestAVeryLongListIsLookedUpAndNotIndexed(t *testing.T) {
	inBubble(t, func(r *rig) {
		hashes := []string{fmt.Sprintf("%q", journaltest.TxHash(journaltest.Child(r.Root, "a"), 1))}
		for i := range mostIndexed {
			hashes = append(hashes, fmt.Sprintf(`"0x%064x"`, i))
		}
		c := r.subscribe(receipts.Stream, `{"includeRemoved":true,"transactionHashes":[`+strings.Join(hashes, ",")+`]}`)
		r.Add(r.Root, "a", 3)
		if c.has("a1", live); c.sub.group.index.keys != 1 {
			r.t.Errorf("the index has %d keys", c.sub.group.index.keys)
		}
	})
}

func TestWhoeverIsHandedBackWithMuchToDoWaitsBehindOneWithLittle(t *testing.T) {
	inBubble(t, func(r *rig) {
		_, s := newCounted(socketCost + 1)
		costly, other := fair.NewClient(nil), fair.NewClient(nil)
		crowd := r.crowd(costly, s, 1, func(int) string { return `{"name":"a0"}` })
		cores := r.hub.router.Cores
		cores.Charge(other, time.Millisecond)
		r.Add(r.Root, "a", 1)
		if crowd.has("a0", live); cores.Soonest([]*fair.Client{costly, other}) != other {
			r.t.Error("what it had to do was not counted against it")
		}
	})
}
