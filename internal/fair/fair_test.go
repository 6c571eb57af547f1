package fair

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// rig records the order in which turns are given.
type rig struct {
	*Semaphore
	t     *testing.T
	users sync.WaitGroup
	mu    sync.Mutex
	order []string
}

func inBubble(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) { test(&rig{Semaphore: NewSemaphore(1), t: t}) })
}

// heavy returns a client that has just used so much.
func (r *rig) heavy(used time.Duration) *Client {
	c := NewClient(nil)
	r.use(c, "", used)
	r.users.Wait()
	r.order = nil
	return c
}

// use queues for a turn, and then works for each of the times, yielding between them.
func (r *rig) use(c *Client, name string, times ...time.Duration) {
	r.users.Go(func() {
		turn, _ := r.Acquire(r.t.Context(), c)
		defer turn.Release()
		for _, d := range times {
			_ = turn.Yield(r.t.Context())
			r.mu.Lock()
			r.order = append(r.order, name)
			r.mu.Unlock()
			time.Sleep(d)
		}
	})
	synctest.Wait()
}

func (r *rig) went(want string) {
	r.t.Helper()
	r.users.Wait()
	if got := strings.Join(r.order, " "); got != want || r.held != 0 {
		r.t.Errorf("the turns were %q, and %d are held; want %q", got, r.held, want)
	}
}

func TestTheClientThatHasUsedLeastGoesFirstHoweverManyTheOthersHaveQueued(t *testing.T) {
	inBubble(t, func(r *rig) {
		much, less := r.heavy(5*time.Second), r.heavy(time.Second)
		for range 3 {
			r.use(much, "much", TimeSlice)
		}
		r.use(less, "less", TimeSlice)
		r.use(less, "less", TimeSlice)
		r.went("much less less much much")
	})
}

func TestUseIsForgotten(t *testing.T) {
	inBubble(t, func(r *rig) {
		formerly := r.heavy(time.Minute)
		time.Sleep(12 * halfLife)
		if lately := r.heavy(time.Second); r.Soonest([]*Client{lately, formerly}) != formerly {
			t.Error("a minute's use, a minute ago, counts for more than a second's now")
		}
	})
}

func TestOnlyALightClientMayHaveTheSpareSlot(t *testing.T) {
	inBubble(t, func(r *rig) {
		holder, heavy := NewClient(nil), r.heavy(time.Second)
		r.use(holder, "holder", time.Minute)
		r.use(holder, "holder", 0)
		if r.TryAcquire(heavy) != nil {
			t.Fatal("a heavy client was given the spare slot")
		}
		r.use(heavy, "heavy", time.Second)
		r.use(NewClient(nil), "light", time.Second)
		r.went("holder light heavy holder")
	})
}

func TestYieldLetsAnotherClientInButNotTheSameOne(t *testing.T) {
	inBubble(t, func(r *rig) {
		much, less := r.heavy(5*time.Second), r.heavy(time.Second)
		r.use(much, "first", TimeSlice, TimeSlice, TimeSlice)
		r.use(much, "second", TimeSlice)
		r.use(less, "other", TimeSlice)
		r.went("first other first first second")
	})
}

func TestAClientHoldsNoMoreSlotsThanItMay(t *testing.T) {
	s, c := NewSemaphore(8), NewClient(func() int { return 2 })
	if first, second, third := s.TryAcquire(c), s.TryAcquire(c), s.TryAcquire(c); first == nil || second == nil || third != nil {
		t.Errorf("got %v, %v and %v", first, second, third)
	}
}

func TestAWaitThatIsGivenUpLosesNoSlot(t *testing.T) {
	inBubble(t, func(r *rig) {
		c := NewClient(nil)
		r.use(c, "first", time.Minute)
		ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
		defer cancel()
		for range 2 {
			turn, err := r.Acquire(ctx, c)
			if turn.Release(); err == nil {
				t.Error("it had a turn")
			}
		}
		r.users.Wait()
		for range 20 { // the slot is free, and select picks either
			turn, _ := r.Acquire(ctx, c)
			turn.Release()
		}
		r.use(c, "last", 0)
		r.went("first last")
	})
}

func TestTheSoonestClientIsNotOneWithALongQueue(t *testing.T) {
	inBubble(t, func(r *rig) {
		idle, busy := r.heavy(3*TimeSlice), NewClient(nil)
		if r.Soonest([]*Client{idle, busy}) != busy {
			t.Error("it is not the one that has used least")
		}
		for range 10 {
			r.use(busy, "busy", TimeSlice)
		}
		if r.Soonest([]*Client{idle, busy}) != idle {
			t.Error("it is the one with nine turns to go")
		}
		r.users.Wait()
	})
}
