package lists

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/testkit"
)

func sorted(addresses []common.Address) []common.Address {
	return slices.Compact(slices.SortedFunc(slices.Values(addresses), common.Address.Cmp))
}

func TestASetAgreesWithAMap(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	// Half of them differ only in their last bytes, and the lowest address of all is among those.
	universe := testkit.Addresses(0, 2000)
	for i := range 2000 {
		universe = append(universe, common.Address{18: byte(i >> 8), 19: byte(i)})
	}
	universe = sorted(universe)
	s, want := newSet(), map[common.Address]bool{}
	for round := range 150 {
		first, share := random.IntN(len(universe)), []float64{0.01, 0.5, 1}[random.IntN(3)]
		some := slices.DeleteFunc(slices.Clone(universe[first*random.IntN(2):]), func(common.Address) bool { return random.Float64() > share })
		if random.IntN(2) == 0 {
			s.add(some)
			for _, a := range some {
				want[a] = true
			}
		} else {
			s.remove(some)
			for _, a := range some {
				delete(want, a)
			}
		}

		members := sorted(slices.Collect(maps.Keys(want)))
		if got := s.after(nil, len(universe)); s.len() != len(want) || !slices.Equal(got, members) {
			t.Fatalf("round %d: it has %d and gives %d; want %d", round, s.len(), len(got), len(want))
		}
		above := slices.DeleteFunc(members, func(a common.Address) bool { return a.Cmp(universe[first]) <= 0 })
		testkit.Equal(t, "a page", s.after(&universe[first], 300), above[:min(300, len(above))]...)
		for few := range slices.Chunk(universe, 70) {
			if s.has(few[0]) != want[few[0]] || s.hasAny(few) != slices.ContainsFunc(few, func(a common.Address) bool { return want[a] }) {
				t.Fatalf("round %d: it is wrong about the addresses from %s", round, few[0])
			}
		}
	}
}

func TestAMemberIsFoundWhileOthersComeAndGo(t *testing.T) {
	t.Parallel()
	s, staying, others := newSet(), sorted(testkit.Addresses(0, 300)), sorted(testkit.Addresses(300, 5000))
	s.add(staying)
	done := make(chan struct{})
	var reader sync.WaitGroup
	reader.Go(func() {
		for i := 0; ; i++ {
			select {
			case <-done:
				return
			default:
			}
			if a := staying[i%len(staying)]; !s.has(a) {
				t.Errorf("%s was missed", a)
				return
			}
		}
	})
	for range 10 {
		s.add(others)
		s.remove(others)
	}
	close(done)
	reader.Wait()
}

func TestPagesStayWellFilledInWhateverOrderAddressesCome(t *testing.T) {
	t.Parallel()
	const n = 30_000
	ascending := sorted(testkit.Addresses(0, n))
	descending := slices.Clone(ascending)
	slices.Reverse(descending)
	for name, addresses := range map[string][]common.Address{"at random": testkit.Addresses(0, n), "up": ascending, "down": descending} {
		s := newSet()
		for one := range slices.Chunk(addresses, 1) {
			s.add(one)
		}
		if filled := 100 * s.len() / (s.pages.Len() * pageSize); filled < 80 {
			t.Errorf("added %s, they fill %d%% of their pages", name, filled)
		}
		if s.remove(ascending[100:]); s.pages.Len() > 10 || len(s.bloom.Load().words) > 100 {
			t.Errorf("100 addresses are left in %d pages, with %d words of Bloom filter", s.pages.Len(), len(s.bloom.Load().words))
		}
	}
}
