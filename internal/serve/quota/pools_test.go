package quota

import (
	"net/netip"
	"testing"

	"github.com/ethpush/ethpush/internal/deliver/poll"
	"github.com/ethpush/ethpush/internal/testkit"
)

// untilRefused returns how often take succeeds.
func untilRefused(take func() bool) (n int) {
	for n < 10_000 && take() {
		n++
	}
	return n
}

func TestEachGreedyClientLeavesSomeOfEveryPool(t *testing.T) {
	t.Parallel()
	for l, taker := range map[Limit]func(*Guard, Peer) func() bool{
		Connections: func(g *Guard, p Peer) func() bool {
			return func() bool {
				_, passed := g.Connect(p)
				return passed == nil
			}
		},
		Filters: func(g *Guard, p Peer) func() bool {
			c := visit(g, p)
			return func() bool { return c.TakeFilter(poll.Maker{Owner: p.Key, Tag: c.Tag()}, 0) == nil }
		},
		TotalEntries: func(g *Guard, p Peer) func() bool {
			conn, _ := g.Connect(p)
			return func() bool { return conn.Subscribe(1) == nil }
		},
	} {
		var limits Limits
		limits[l] = 960
		g := newGuard(limits)
		var got []int
		for _, p := range []Peer{alice, {Key: alice.Key, Exempt: true}, bob, address(1), address(2), address(3), address(4), address(5), address(6)} {
			got = append(got, untilRefused(taker(g, p)))
		}
		testkit.Equal(t, LimitFlags[l].Name, got, 900, 0, 30, 15, 8, 4, 2, 1, 0)
		if n := untilRefused(taker(newGuard(limits), Loopback)); n != 960 {
			t.Errorf("--%s: loopback alone got %d", LimitFlags[l].Name, n)
		}
	}
}

func TestAnAddressIsItsNetwork(t *testing.T) {
	t.Parallel()
	g := newGuard(Limits{})
	for text, want := range map[string]string{
		"192.0.2.1":               "192.0.2.1",
		"::ffff:192.0.2.2":        "192.0.2.2",
		"2001:db8:0:1:ffff::9":    "2001:db8:0:1::/64",
		"fe80::1%eth0":            "fe80::/64",
		"2001:db8:0:2:1:2:3:4":    "2001:db8:0:2::/64",
		"2001:db8:0:2:ffff::ffff": "2001:db8:0:2::/64",
	} {
		if got := visit(g, Peer{Addr: netip.MustParseAddr(text)}).String(); got != want {
			t.Errorf("%s is the client %s; want %s", text, got, want)
		}
	}
	// Stored filters carry it: `printf '\300\0\2\1' | sha256sum`.
	if tag := visit(g, Peer{Addr: netip.MustParseAddr("192.0.2.1")}).Tag(); tag != 0x4b8feb93 {
		t.Errorf("the tag is %x", tag)
	}
}

func TestOnLoopbackAKeyHasOnlyTheLimitsOfItsLine(t *testing.T) {
	t.Parallel()
	g := newGuard(Limits{ClientConnections: 2, ClientSubscriptions: 3})
	local := Peer{Key: alice.Key, Exempt: true}
	connect := func(p Peer) bool {
		_, passed := g.Connect(p)
		return passed == nil
	}
	g.SetKeys(map[string]Key{alice.Key: {Limits: Limits{ClientSubscriptions: 5}}})
	for _, p := range []Peer{local, local, local, alice} {
		if !connect(p) {
			t.Error("a limit that the line doesn't set counts loopback's connections")
		}
	}
	near, _ := g.Connect(local)
	far, _ := g.Connect(alice)
	testkit.OK(t, far.Subscribe(0))
	if n := untilRefused(func() bool { return near.Subscribe(0) == nil }); n != 4 {
		t.Errorf("loopback got %d subscriptions; want the 4 that are left", n)
	}
	refusedBy(t, far.Subscribe(0), "max-client-subscriptions")
	if connect(alice) {
		t.Error("the flag doesn't hold beyond loopback")
	}
}

func TestANewKeyFileChangesHowManyPollsRunAtOnce(t *testing.T) {
	t.Parallel()
	g := newGuard(Limits{ClientCatchUps: 2})
	conn, _ := g.Connect(alice)
	slots := func() int { return untilRefused(func() bool { return conn.Client().Polls().TryAcquire(1) }) }
	before := slots()
	g.SetKeys(map[string]Key{alice.Key: {Limits: Limits{ClientCatchUps: 7}}})
	testkit.Equal(t, "the slots", []int{before, slots()}, 2, 7)
}
