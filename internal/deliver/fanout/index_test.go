package fanout

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/streams"
	"github.com/ethpush/ethpush/internal/streams/accounts"
	"github.com/ethpush/ethpush/internal/streams/receipts"
)

// subscriptionsOf returns so many of a new client's.
func subscriptionsOf(n int) (subs []*Subscription) {
	session := &Session{client: fair.NewClient(nil)}
	for range n {
		subs = append(subs, &Subscription{ID: deliver.NewID(), session: session})
	}
	return subs
}

func TestTheIndexFindsWhoHasAKeyAndNobodyWhoHasLeft(t *testing.T) {
	random, x, model := rand.New(rand.NewPCG(1, 1)), newIndex(), [20]set{}
	subs := append(subscriptionsOf(3), subscriptionsOf(3)...)
	for i := range model {
		model[i] = set{}
	}
	for step := range 20_000 {
		i, s := random.IntN(len(model)), subs[random.IntN(len(subs))]
		key := streams.Key(i << 7) // ten to a shard
		if random.IntN(4) < step/1000%4 {
			x.add(key, s)
			model[i][s] = struct{}{}
		} else {
			x.remove(key, s)
			delete(model[i], s)
		}
		found, visits := set{}, 0
		x.find(key, func(s *Subscription) bool { found[s], visits = struct{}{}, visits+1; return true })
		if !maps.Equal(found, model[i]) || visits != len(found) || x.has(key) != (visits > 0) {
			t.Fatalf("step %d: %d visits found %v; want %v", step, visits, found, model[i])
		}
	}
}

func TestTheIndexPassesOverTheRestOfAClient(t *testing.T) {
	x, before, crowd, after := newIndex(), subscriptionsOf(2), subscriptionsOf(1000), subscriptionsOf(2)
	for _, subs := range [][]*Subscription{before, crowd, after} {
		for _, s := range subs {
			x.add(7, s)
		}
	}
	visits := 0
	if x.find(7, func(s *Subscription) bool { visits++; return s.session != crowd[0].session }); visits != 2+1+2 {
		t.Errorf("it made %d visits", visits)
	}
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAListEntryCostsUnder100BytesAndGivesThemBack(t *testing.T) {
	// The collector's headroom is a third more.
	const length, budget = 20_000, 75
	list := []byte("[")
	for i := range uint64(length) {
		list = fmt.Appendf(list, `"0x%040x",`, binary.BigEndian.AppendUint64(nil, i+1))
	}
	list[len(list)-1] = ']'
	for s, params := range map[*streams.Stream][][]byte{
		receipts.Stream: {fmt.Appendf(nil, `{"addresses":%s}`, list)},
		accounts.Stream: {[]byte(`{"nonce":true,"balance":true}`), list},
	} {
		for _, times := range []int{1, 2, 5} {
			x, subs, before := newIndex(), subscriptionsOf(times), liveHeap()
			for _, sub := range subs {
				request, _, err := s.Parse(streams.Pushed, params, length)
				if sub.filter = request.Filter; err != nil {
					t.Fatal(err)
				}
				sub.filter.Keys(func(key streams.Key) { x.add(key, sub) })
			}
			taken := liveHeap() - before
			for _, sub := range subs {
				sub.filter.Keys(func(key streams.Key) { x.remove(key, sub) })
				sub.filter = nil
			}
			if kept := liveHeap() - before; taken > budget*length*times || kept > taken/10 || x.keys != 0 {
				t.Errorf("%s, subscribed %d times: %d bytes an entry, and %d of %d kept", s.Name, times, taken/length/times, kept, taken)
			}
			runtime.KeepAlive(params)
		}
	}
}
