package walk_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/streams"
	"github.com/ethpush/ethpush/internal/streams/accounts"
	"github.com/ethpush/ethpush/internal/streams/receipts"
	"github.com/ethpush/ethpush/internal/testkit/journaltest"
)

// subscriber is a consumer that keeps what it is given.
type subscriber struct {
	t       *testing.T
	router  *walk.Router
	walker  *walk.Walker
	budget  walk.Budget
	results [][]byte
	commits int
}

func subscribe(t *testing.T, r *walk.Router, s *streams.Stream, filter string) *subscriber {
	t.Helper()
	w, err := journaltest.Start(r, s, filter)
	if err != nil {
		t.Fatal(err)
	}
	return &subscriber{t: t, router: r, walker: w, budget: walk.Budget{Items: 100, Bytes: 1 << 20, Client: fair.NewClient(nil)}}
}

func (s *subscriber) Load(context.Context) (*walk.Walker, error) { return new(*s.walker), nil }

func (s *subscriber) Commit(_ context.Context, w *walk.Walker, results []walk.Result) error {
	s.walker, s.results = w, journaltest.Bytes(results)
	s.commits++
	return nil
}

// gets delivers once.
func (s *subscriber) gets(want string, wantArrived bool) {
	s.t.Helper()
	arrived, err := s.router.Deliver(s.t.Context(), s, s.budget)
	if got := journaltest.Names(s.results); err != nil || got != want || arrived != nil != wantArrived {
		s.t.Errorf("got %q, %v, arrived: %t; want %q, arrived: %t", got, err, arrived != nil, want, wantArrived)
	}
}

func (s *subscriber) fails(code int, text string) api.ErrorData {
	s.t.Helper()
	commits := s.commits
	_, err := s.router.Deliver(s.t.Context(), s, s.budget)
	failure, ok := errors.AsType[*api.Error](err)
	if !ok || failure.Code != code || !strings.Contains(failure.Message, text) || s.commits != commits {
		s.t.Fatalf("got %v after %d commits; want none, and code %d with %q", err, s.commits-commits, code, text)
	}
	return failure.Details()
}

func TestAWalkThatStopsWithinABlockTakesBackOnlyWhatItTook(t *testing.T) {
	j := journaltest.New(t)
	s := subscribe(t, j.Router(), receipts.Stream, `{"includeRemoved":true}`)
	s.budget.Items, s.budget.Time = 2, time.Hour
	j.Add(j.Root, "a", 5)
	s.gets("a0 a1", false)
	j.Add(j.Root, "b", 1)
	s.gets("-a1 -a0", false)
	s.gets("b0", true)
}

func TestAWalkerThatWaitsForASlotGoesTheWayThatIsThenRight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := journaltest.New(t)
		r := j.Router()
		first, second := subscribe(t, r, receipts.Stream, `{"includeRemoved":true}`), subscribe(t, r, receipts.Stream, `{"includeRemoved":true}`)
		second.budget.Client = first.budget.Client
		j.Add(j.Root, "a", 1)
		disk := make(chan struct{})
		j.BeforeRead(func(string) error { <-disk; return nil })

		var walks sync.WaitGroup
		walks.Go(func() { first.gets("a0 -a0 b0", true) })
		synctest.Wait() // it has the only slot
		walks.Go(func() { second.gets("b0", true) })
		synctest.Wait()
		j.Add(j.Root, "b", 1)
		close(disk)
		walks.Wait()
	})
}

func TestALongWalkGivesItsSlotUpAfterATimeSlice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := journaltest.New(t)
		s := subscribe(t, j.Router(), receipts.Stream, `{}`)
		j.Add(j.Add(j.Add(j.Root, "a", 1), "b", 1), "c", 1)
		j.BeforeRead(func(string) error { time.Sleep(3 * time.Millisecond); return nil })
		s.gets("a0 b0", false)
		s.gets("c0", true)
	})
}

func TestAWalkThatRunsOutOfTimeSaysHowFarItGot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := journaltest.New(t)
		s := subscribe(t, j.Router(), receipts.Stream, `{"progress":60}`)
		s.budget.Time = time.Second
		j.Add(j.Add(j.Root, "a", 0), "b", 0)
		j.BeforeRead(func(string) error { time.Sleep(time.Second); return nil })
		s.gets("@10 @11", false)
	})
}

func TestAPositionDoesNotMoveForAClientThatHasLeft(t *testing.T) {
	j := journaltest.New(t)
	s := subscribe(t, j.Router(), receipts.Stream, `{}`)
	j.Add(j.Root, "a", 1)
	ctx, leave := context.WithCancel(t.Context())
	j.BeforeRead(func(string) error { leave(); return nil })
	if _, err := s.router.Deliver(ctx, s, s.budget); !errors.Is(err, context.Canceled) || s.commits > 0 {
		t.Errorf("got %v after %d commits", err, s.commits)
	}
}

func TestAGapComesAfterAllBeforeItAndOnlyOnceItsEndIsKnown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := journaltest.New(t)
		s := subscribe(t, j.Router(), accounts.Stream, `{}`)
		a := j.Add(j.Root, "a", 0)
		b := j.Add(a, "b", 0)
		c := j.Add(b, "c", 0)
		d := j.Add(c, "d", 0)
		j.Derive(a, chain.Preimages)
		j.Derive(b, chain.AllParts)
		s.gets("change11", true)

		j.Derive(c, chain.AllParts)
		j.Derive(d, 0)
		past := s.fails(api.CodeGap, "blocks 12 to 13 lack their account changes").Cursor
		subscribe(t, s.router, accounts.Stream, fmt.Sprintf(`{"cursor":%q}`, past)).gets("change14", true)

		s = subscribe(t, s.router, accounts.Stream, `{"fromBlock":11}`)
		s.gets("change11", false)
		s.fails(api.CodeGap, "blocks 12 to 13")
	})
}

func TestWhatTheSourceShouldHaveProvidedIsAGapForThoseWhoCoverIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := journaltest.New(t)
		open := func(selector string) *subscriber { return subscribe(t, j.Router(), accounts.Stream, selector) }
		balances, nonces, storage, all := open(`{"balance":true}`), open(`{"nonce":true}`), open(`{"storage":true}`), open(`{}`)
		a := j.Add(j.Root, "a", 0)
		j.Derive(a, chain.SystemCalls)
		j.Derive(j.Add(a, "mined", 0), chain.SystemParts)
		nonces.gets("", true)
		storage.fails(api.CodeGap, "blocks 11 to 12 lack their system calls")
		balances.gets("change11", false)
		balances.fails(api.CodeGap, "block 12 lacks its mining rewards")

		// After a restart it waits to hear what the source provides.
		j.Must(chain.Update{Source: &chain.SourceInfo{}})
		all.gets("", true)
		j.Must(chain.Update{Source: &chain.SourceInfo{Name: "without system calls"}})
		all.gets("change11 change12", true)
	})
}

func TestAWalkBackWaitsForTheAbandonedBlocksDerivedData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := journaltest.New(t)
		a := j.Add(j.Root, "a", 0)
		s := subscribe(t, j.Router(), accounts.Stream, `{}`)
		j.Derive(j.Add(j.Root, "b", 0), 0)
		s.gets("", true)
		j.Derive(a, 0)
		s.gets("-change11 change11", true)
	})
}

func TestABlockThatGoesAwayDuringAReadIsNoDamage(t *testing.T) {
	j := journaltest.New(t)
	s := subscribe(t, j.Router(), receipts.Stream, `{}`)
	s.budget.Time = time.Hour
	j.Add(j.Root, "a", 1)
	j.BeforeRead(func(string) error {
		j.Must(chain.Update{Reset: true})
		return nil
	})
	s.fails(api.CodeUnknownBlock, "block 10 is unknown here")
	if err := j.Health(); err != nil {
		t.Error(err)
	}
}

func TestACursorAheadOfTheServerWaitsFiveSecondsForItsBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := journaltest.New(t)
		ahead := fmt.Sprintf(`{"cursor":%q}`, walk.AppendCursor(nil, receipts.Stream.ID, chain.EndOf(journaltest.Child(j.Root, "a").Ref)))
		began := time.Now()
		_, err := journaltest.Start(j.Router(), receipts.Stream, ahead)
		if failure, ok := errors.AsType[*api.Error](err); !ok || failure.Details().Reason != api.ReasonBehind || time.Since(began) != 5*time.Second {
			t.Fatalf("got %v after %s", err, time.Since(began))
		}

		time.AfterFunc(4*time.Second, func() { j.Add(j.Root, "a", 1) })
		s := subscribe(t, j.Router(), receipts.Stream, ahead)
		j.Add(j.View().Head, "b", 1)
		s.gets("b0", true)
	})
}
