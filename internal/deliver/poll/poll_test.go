package poll

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/store/kv"
	"github.com/ethpush/ethpush/internal/store/registry"
	"github.com/ethpush/ethpush/internal/streams"
	"github.com/ethpush/ethpush/internal/streams/receipts"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/journaltest"
)

const timeout = 16 * time.Minute

// store is the real registry, with a hook before each write of a poll's.
type store struct {
	registry.Filters
	beforeMove func() error
	moves      int
	// beforeCreate may hold a new filter up.
	beforeCreate func()
	reads        int // of requests
}

func (s *store) Create(ctx context.Context, id string, request, state []byte) error {
	if s.beforeCreate != nil {
		s.beforeCreate()
	}
	return s.Filters.Create(ctx, id, request, state)
}

func (s *store) Request(ctx context.Context, id string) ([]byte, error) {
	s.reads++
	return s.Filters.Request(ctx, id)
}

func (s *store) Move(ctx context.Context, id string, state []byte, revision uint64, durable bool) error {
	if hook := s.beforeMove; hook != nil {
		s.beforeMove = nil
		if err := hook(); err != nil {
			return err
		}
	}
	s.moves++
	return s.Filters.Move(ctx, id, state, revision, durable)
}

// tally is a Quota, and its one Client, with room for two filters.
type tally struct{ filters, entries, expired int }

var errFull = errors.New("full")

func (q *tally) Tag() Tag { return 0 }

func (q *tally) TakeFilter(m Maker, entries int) error {
	if q.filters == 2 {
		return errFull
	}
	q.AddFilter(m, entries)
	return nil
}

func (q *tally) AddFilter(_ Maker, n int)     { q.filters, q.entries = q.filters+1, q.entries+n }
func (q *tally) ReleaseFilter(_ Maker, n int) { q.filters, q.entries = q.filters-1, q.entries-n }
func (q *tally) FilterExpired(Maker)          { q.expired++ }

type rig struct {
	*Filters
	t       *testing.T
	journal *journaltest.Journal
	store   *store
	tally   *tally
}

func inBubble(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		opened, err := registry.Open("data", kv.Options{FS: vfs.NewMem()})
		if err != nil {
			t.Fatal(err)
		}
		defer opened.Close()
		test((&rig{t: t, journal: journaltest.New(t), store: &store{Filters: opened.Filters()}}).another())
	})
}

// another returns a server that has just started on the same stores.
func (r *rig) another() *rig {
	next := &rig{t: r.t, journal: r.journal, store: r.store, tally: &tally{}}
	next.Filters = New(Config{Store: r.store, Router: r.journal.Router(), Quota: next.tally, Timeout: timeout, MaxItems: 2, MaxBytes: 1 << 20})
	next.Sweep(r.t.Context())
	return next
}

func (r *rig) tryCreate(filter string) (deliver.ID, error) {
	w, err := journaltest.Start(r.Router, receipts.Stream, filter)
	if err != nil {
		r.t.Fatal(err)
	}
	return r.Create(r.t.Context(), r.tally, "alice", w, [][]byte{[]byte(filter)})
}

func (r *rig) create(filter string) deliver.ID {
	r.t.Helper()
	id, err := r.tryCreate(filter)
	if err != nil {
		r.t.Fatal(err)
	}
	return id
}

func (r *rig) gets(id deliver.ID, want string) [][]byte {
	r.t.Helper()
	results, err := r.Poll(r.t.Context(), poller("alice"), id, nil, nil)
	if got := journaltest.Names(journaltest.Bytes(results)); err != nil || got != want {
		r.t.Fatalf("got %q, %v; want %q", got, err, want)
	}
	return journaltest.Bytes(results)
}

func (r *rig) fails(id deliver.ID, text string) {
	r.t.Helper()
	if _, err := r.Poll(r.t.Context(), poller("alice"), id, nil, nil); err == nil || !strings.Contains(err.Error(), text) {
		r.t.Fatalf("got %v; want %q", err, text)
	}
}

func (r *rig) counts(want tally) {
	r.t.Helper()
	if *r.tally != want {
		r.t.Errorf("counts %+v; want %+v", *r.tally, want)
	}
}

func TestAPollGoesOnWhereTheLastStoppedAtAnyServerOrFromACursor(t *testing.T) {
	inBubble(t, func(r *rig) {
		id := r.create(`{"includeCursor":true}`)
		r.journal.Add(r.journal.Root, "a", 3)
		var first struct{ Cursor string }
		if err := json.Unmarshal(r.gets(id, "a0 a1")[0], &first); err != nil {
			r.t.Fatal(err)
		}
		r.another().gets(id, "a2")
		r.gets(id, "")
		if results, err := r.Poll(r.t.Context(), poller("alice"), id, &first.Cursor, nil); err != nil || journaltest.Names(journaltest.Bytes(results)) != "a1 a2" {
			r.t.Errorf("got %s, %v", results, err)
		}
	})
}

func TestOfTwoPollsAtOnceTheSecondStartsAgainAfterTheFirst(t *testing.T) {
	inBubble(t, func(r *rig) {
		id := r.create(`{}`)
		r.journal.Add(r.journal.Root, "a", 3)
		r.store.beforeMove = func() error {
			r.gets(id, "a0 a1")
			return nil
		}
		r.gets(id, "a2")
	})
}

func TestAFilterIsItsOwnersAlone(t *testing.T) {
	inBubble(t, func(r *rig) {
		id := r.create(`{}`)
		_, pollErr := r.Poll(r.t.Context(), poller("bob"), id, nil, nil)
		if removeErr := r.Remove(r.t.Context(), "bob", id); !errors.Is(pollErr, ErrNotFound) || !errors.Is(removeErr, ErrNotFound) {
			r.t.Errorf("another's poll got %v, and its removal %v", pollErr, removeErr)
		}
		if err := r.Remove(r.t.Context(), "alice", id); err != nil {
			r.t.Error(err)
		}
		r.fails(id, "filter not found")
	})
}

func TestOnlyAFilterThatGoesUnpolledExpires(t *testing.T) {
	inBubble(t, func(r *rig) {
		idle, polled := r.create(`{}`), r.create(`{}`)
		ctx, stop := context.WithCancel(r.t.Context())
		var sweeper sync.WaitGroup
		sweeper.Go(func() { r.Run(ctx) })
		const polls = 200
		for range polls {
			time.Sleep(timeout / 100)
			synctest.Wait()
			r.gets(polled, "")
		}
		stop()
		sweeper.Wait()
		r.counts(tally{filters: 1, expired: 1})
		r.fails(idle, "filter not found")
		if r.store.moves > polls/4 {
			r.t.Errorf("%d polls that found nothing made %d writes", polls, r.store.moves)
		}
	})
}

func TestTimeInWhichNobodyCouldPollIsNotIdle(t *testing.T) {
	inBubble(t, func(r *rig) {
		id := r.create(`{}`)
		time.Sleep(10 * timeout)
		r = r.another()
		r.journal.Add(r.journal.Root, "a", 1)

		time.Sleep(timeout - time.Second)
		r.store.beforeMove = func() error { return errors.New("the store is away") }
		r.fails(id, "the store is away")
		time.Sleep(timeout - time.Second)
		r.gets(id, "a0")
	})
}

// run runs the sweeper for a while.
func (r *rig) run(d time.Duration) {
	ctx, stop := context.WithTimeout(r.t.Context(), d)
	defer stop()
	r.Run(ctx)
}

func TestTimeInWhichTheServerStoodStillIsNotIdle(t *testing.T) {
	for _, shared := range []bool{false, true} {
		for _, sweepsFirst := range []bool{false, true} {
			inBubble(t, func(r *rig) {
				r.Shared = shared
				idle, polled := r.create(`{}`), r.create(`{}`)
				r.run(timeout / 2)
				if time.Sleep(10 * timeout); sweepsFirst {
					r.run(timeout / 2)
				}
				r.gets(polled, "")
				r.counts(tally{filters: 2})
				r.run(timeout * 3 / 4)
				r.gets(polled, "")
				r.run(timeout * 3 / 4)
				r.fails(idle, "filter not found")
				r.counts(tally{filters: 1, expired: 1})
			})
		}
	}
}

func TestAnotherServersClockDoesNotDecideWhatIsIdle(t *testing.T) {
	for _, skew := range []time.Duration{-10 * timeout, 10 * timeout} {
		inBubble(t, func(r *rig) {
			r.Shared = true
			id := r.create(`{}`)
			for range 8 { // it is polled there
				raw, revision, err := r.store.State(r.t.Context(), id.String())
				testkit.OK(r.t, err)
				state := testkit.Must(decode[storedState](raw))
				state.Polled = uint64(time.Now().Add(skew).UnixNano())
				testkit.OK(r.t, r.store.Move(r.t.Context(), id.String(), encode(state), revision, true))
				r.run(timeout / 2)
			}
			for range 4 { // and then here
				r.gets(id, "")
				r.run(timeout / 2)
			}
			r.run(timeout)
			r.counts(tally{expired: 1})
		})
	}
}

func TestEachServerCountsTheFiltersOfAll(t *testing.T) {
	inBubble(t, func(r *rig) {
		id := r.create(fmt.Sprintf(`{"addresses":[%q,%q]}`, common.Address{1}, common.Address{2}))
		other := r.another()
		other.create(`{}`)
		other.counts(tally{filters: 2, entries: 2})
		if _, err := other.tryCreate(`{}`); !errors.Is(err, errFull) {
			r.t.Errorf("a third filter got %v", err)
		}
		if err := r.Remove(r.t.Context(), "alice", id); err != nil {
			r.t.Fatal(err)
		}
		other.Sweep(r.t.Context())
		other.counts(tally{filters: 1})
	})
}

func TestAMakersLargeFiltersAreStoredOneAtATimeWithPausesAndCountMeanwhile(t *testing.T) {
	inBubble(t, func(r *rig) {
		var (
			making  sync.WaitGroup
			storing atomic.Int32
		)
		release := make(chan struct{})
		r.store.beforeCreate = func() {
			storing.Add(1)
			<-release
		}
		for range 2 {
			making.Go(func() { r.create("{" + strings.Repeat(" ", largeParam) + "}") })
			synctest.Wait()
		}
		r.Sweep(r.t.Context())
		if r.counts(tally{filters: 1}); storing.Load() != 1 {
			r.t.Errorf("%d are being stored", storing.Load())
		}
		time.Sleep(time.Minute)
		began := time.Now()
		close(release)
		making.Wait()
		if r.counts(tally{filters: 2}); time.Since(began) != pauseFactor*longestWrite {
			r.t.Errorf("the second came %v after the first", time.Since(began))
		}
	})
}

func TestAFilterThatFindsNoRoomInMemoryIsReadForEachPoll(t *testing.T) {
	inBubble(t, func(r *rig) {
		create := func() deliver.ID {
			w := testkit.Must(journaltest.Start(r.Router, receipts.Stream, `{}`))
			w.Entries = maxParsedEntries
			return testkit.Must(r.Create(r.t.Context(), r.tally, "alice", w, nil))
		}
		first, second := create(), create()
		r.journal.Add(r.journal.Root, "a", 1)
		pollTwice := func(id deliver.ID, want string) (reads int) {
			r.store.reads = 0
			r.gets(id, want)
			r.gets(id, "")
			return r.store.reads
		}
		reads := []int{pollTwice(first, "a0"), pollTwice(second, "a0")}
		testkit.OK(r.t, r.Remove(r.t.Context(), "alice", first))
		testkit.Equal(r.t, "the reads", append(reads, pollTwice(second, "")), 0, 2, 1)
	})
}

func TestALaterReleasesFilterIsRefusedAndKept(t *testing.T) {
	inBubble(t, func(r *rig) {
		newerState, newerStream := deliver.NewID(), deliver.NewID()
		err := errors.Join(
			r.store.Create(r.t.Context(), newerState.String(), nil, []byte{listsVersion + 1}),
			r.store.Create(r.t.Context(), newerStream.String(), encode(storedRequest{Stream: 200}), encode(storedState{Owner: "alice"})))
		if err != nil {
			r.t.Fatal(err)
		}
		r.fails(newerStream, "stream 200")
		time.Sleep(2 * timeout)
		r.Sweep(r.t.Context())
		r.fails(newerState, "has version 3")
	})
}

func TestAFilterGetsOneMarkerWhenItHasFirstCaughtUp(t *testing.T) {
	inBubble(t, func(r *rig) {
		b := r.journal.Add(r.journal.Add(r.journal.Root, "a", 1), "b", 0)
		id := r.create(`{"fromBlock":11,"progress":60}`)
		r.gets(id, "@10 a0")
		r.another().gets(id, "@11 @12")
		r.journal.Add(b, "c", 0)
		r.gets(id, "")
	})
}

func poller(owner string) Poller {
	return Poller{owner, fair.NewClient(nil), func(context.Context, streams.Lists) error { return nil }}
}
