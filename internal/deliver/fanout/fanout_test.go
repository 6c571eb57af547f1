package fanout

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/streams"
	"github.com/ethpush/ethpush/internal/streams/accounts"
	"github.com/ethpush/ethpush/internal/streams/receipts"
	"github.com/ethpush/ethpush/internal/testkit/journaltest"
)

// rig runs in a bubble, so after synctest.Wait every hand-off that can happen has.
type rig struct {
	*journaltest.Journal
	t   *testing.T
	hub *Hub
}

func inBubble(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Journal: journaltest.New(t), t: t}
		r.hub = NewHub(r.Router(), metrics.New())
		t.Cleanup(r.hub.Wait)
		test(r)
	})
}

// client is a socket with one subscription.
type client struct {
	t       *testing.T
	session *Session
	sub     *Subscription

	mu      sync.Mutex
	results [][]byte
	ended   error
	stalled chan struct{} // nil while it is ready
	// afterSend, if set, runs at the end of the next Send.
	afterSend func()
}

// add makes a subscription that has yet to begin.
func (r *rig) add(s *streams.Stream, filter string) *client {
	r.t.Helper()
	w, err := journaltest.Start(r.hub.router, s, filter)
	if err != nil {
		r.t.Fatal(err)
	}
	c := &client{t: r.t}
	c.session = r.hub.NewSession(r.t.Context(), c, fair.NewClient(nil))
	r.t.Cleanup(c.session.Close)
	c.sub = c.session.Add(w)
	return c
}

func (c *client) begin() *client {
	c.sub.Begin()
	time.Sleep(startDelay)
	synctest.Wait()
	return c
}

func (r *rig) subscribe(s *streams.Stream, filter string) *client { return r.add(s, filter).begin() }

func (c *client) Ready() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stalled == nil
}

func (c *client) Takes(int, []byte) bool { return true }

func (c *client) WaitReady(ctx context.Context) error {
	c.mu.Lock()
	stalled := c.stalled
	c.mu.Unlock()
	if stalled != nil {
		select {
		case <-stalled:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (c *client) Send(_ []Recipient, results []walk.Result) {
	c.mu.Lock()
	then := c.afterSend
	c.results, c.afterSend = append(c.results, journaltest.Bytes(results)...), nil
	c.mu.Unlock()
	if then != nil {
		then()
	}
}

func (c *client) End(_ deliver.ID, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = cause
}

func (c *client) stall() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stalled = make(chan struct{})
}

func (c *client) resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.stalled)
	c.stalled = nil
}

// has checks what came since the last call, and who moves the subscription now.
func (c *client) has(want string, wantState state) {
	c.t.Helper()
	synctest.Wait()
	c.sub.group.mu.Lock()
	defer c.sub.group.mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if got := journaltest.Names(c.results); got != want || c.sub.state != wantState {
		c.t.Errorf("got %.200q in state %d; want %.200q in state %d", got, c.sub.state, want, wantState)
	}
	c.results = nil
}

// numbered returns the names of n receipts, from one index on by step.
func numbered(prefix string, from, n, step int) string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(prefix, from+i*step)
	}
	return strings.Join(names, " ")
}

func TestASubscriptionIsSilentUntilItBeginsThenCatchesUpAndGoesLive(t *testing.T) {
	inBubble(t, func(r *rig) {
		c := r.add(receipts.Stream, `{}`)
		a := r.Add(r.Root, "a", 2)
		c.has("", behind)
		c.sub.Begin()
		c.has("", behind)
		time.Sleep(startDelay)
		c.has("a0 a1", live)
		r.Add(a, "b", 1)
		c.has("b0", live)
	})
}

func TestAGroupReadsEachBlockOnceForAll(t *testing.T) {
	inBubble(t, func(r *rig) {
		clients := []*client{r.subscribe(receipts.Stream, `{}`), r.subscribe(receipts.Stream, `{"includeCursor":true}`)}
		var reads atomic.Int32
		r.BeforeRead(func(string) error { reads.Add(1); return nil })
		r.Add(r.Root, "a", 1)
		for _, c := range clients {
			c.has("a0", live)
		}
		if reads.Load() != 1 {
			r.t.Errorf("the block was read %d times", reads.Load())
		}
	})
}

func TestABlockThatComesBetweenArrivingAndJoiningIsNotMissed(t *testing.T) {
	inBubble(t, func(r *rig) {
		c, sent := r.add(receipts.Stream, `{}`), make(chan struct{})
		a := r.Add(r.Root, "a", 1)
		c.afterSend = func() { <-sent }
		c.begin().has("a0", behind) // it has arrived at a
		r.Add(a, "b", 1)
		c.has("", behind) // and the group has gone on
		close(sent)
		c.has("b0", live)
	})
}

func TestAWalkerThatGetsAheadOfItsGroupWaitsAndHearsNothingTwice(t *testing.T) {
	inBubble(t, func(r *rig) {
		old, c, disk := r.subscribe(receipts.Stream, `{}`), r.add(receipts.Stream, `{}`), make(chan struct{})
		var readsAlone atomic.Int32
		r.BeforeRead(func(method string) error {
			if method == "Block" { // the group's way to read; one without a filter takes the raw block
				<-disk
			} else {
				readsAlone.Add(1)
			}
			return nil
		})
		b := r.Add(r.Add(r.Root, "a", 1), "b", 1)
		c.begin().has("a0 b0", waiting)
		r.Add(b, "c", 1)
		close(disk)
		c.has("c0", live)
		if old.has("a0 b0 c0", live); readsAlone.Load() != 2 {
			r.t.Errorf("it read %d blocks alone, instead of joining as the group passed", readsAlone.Load())
		}
	})
}

func TestAWaitingSubscriptionIsWokenByAViewThatLetsItMove(t *testing.T) {
	inBubble(t, func(r *rig) {
		c := r.subscribe(receipts.Stream, `{"fromBlock":12}`)
		c.has("", waiting)
		a := r.Add(r.Root, "a", 1)
		c.has("", live)
		r.Add(a, "b", 1)
		c.has("b0", live)
	})
}

func TestASocketThatStallsWithinABlockDelaysNobodyAndLosesNothing(t *testing.T) {
	inBubble(t, func(r *rig) {
		slow, quick := r.subscribe(receipts.Stream, `{}`), r.subscribe(receipts.Stream, `{}`)
		slow.afterSend = slow.stall
		r.Add(r.Add(r.Root, "a", writeItems+2), "b", 1)
		quick.has(numbered("a", 0, writeItems+2, 1)+" b0", live)
		slow.has(numbered("a", 0, writeItems, 1), behind)
		slow.resume()
		slow.has(numbered("a", writeItems, 2, 1)+" b0", live)
	})
}

func TestAStalledSocketTakesBackOnlyWhatItWasSent(t *testing.T) {
	inBubble(t, func(r *rig) {
		c := r.subscribe(receipts.Stream, `{"includeRemoved":true}`)
		c.afterSend = c.stall
		r.Add(r.Root, "a", writeItems+2)
		c.has(numbered("a", 0, writeItems, 1), behind)
		r.Add(r.Root, "b", 1)
		c.resume()
		c.has(numbered("-a", writeItems-1, writeItems, -1)+" b0", live)
	})
}

func TestAGapEndsOnlyThoseWhoNeedWhatIsLacking(t *testing.T) {
	inBubble(t, func(r *rig) {
		plain := r.subscribe(accounts.Stream, `{"balance":true}`)
		byKey := r.subscribe(accounts.Stream, `{"balance":true,"preKeccak256StorageKey":["0x01"]}`)
		a := r.Add(r.Root, "a", 0)
		r.Derive(r.Add(a, "b", 0), chain.Preimages)
		r.Derive(a, 0)
		plain.has("change11 change12", live)
		byKey.has("change11", behind)
		if plain.ended != nil || byKey.ended == nil || !strings.Contains(byKey.ended.Error(), "block 12 lacks its preimages") {
			r.t.Errorf("they ended with %v and %v", plain.ended, byKey.ended)
		}
	})
}

func TestAGroupThatCannotReadHandsItsMembersBack(t *testing.T) {
	inBubble(t, func(r *rig) {
		c, failures := r.subscribe(receipts.Stream, `{}`), make(chan error, 2)
		r.BeforeRead(func(string) (err error) {
			if len(failures) > 0 {
				err = <-failures
			}
			return err
		})
		failures <- syscall.EMFILE
		a := r.Add(r.Root, "a", 1)
		c.has("a0", live)

		failures <- syscall.EMFILE
		failures <- syscall.EIO
		r.Add(a, "b", 1)
		if c.has("", behind); !errors.Is(c.ended, syscall.EIO) {
			r.t.Errorf("it ended with %v, not with its own walk's error", c.ended)
		}
	})
}

func TestNothingIsSentAfterRemoveEvenByAWalkUnderWay(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.Add(r.Root, "a", 1)
		disk := make(chan struct{})
		r.BeforeRead(func(string) error { <-disk; return nil })
		c := r.subscribe(receipts.Stream, `{"fromBlock":11}`)
		c.session.Remove(c.sub.ID)
		close(disk)
		if c.has("", closed); c.ended != nil || len(r.hub.groups) > 0 {
			r.t.Errorf("it ended with %v, and left %d groups", c.ended, len(r.hub.groups))
		}
	})
}

func TestAMarkerThatOnlyTimeHoldsBackComesWithoutABlock(t *testing.T) {
	inBubble(t, func(r *rig) {
		c := r.subscribe(receipts.Stream, `{"progress":10}`)
		c.has("@10", live)
		a := r.Add(r.Root, "a", 0)
		time.Sleep(9 * time.Second)
		c.has("", live)
		time.Sleep(time.Second + markerSlack)
		c.has("@11", live)
		time.Sleep(time.Minute)
		c.has("", live)
		r.Add(a, "b", 1)
		c.has("b0 @12", live)
	})
}

func TestASubscriptionStaysSmall(t *testing.T) {
	if size := unsafe.Sizeof(Subscription{}); size > 96 {
		t.Errorf("it has %d bytes", size)
	}
}
