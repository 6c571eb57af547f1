package quota

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/ethpush/ethpush/internal/testkit"
)

func TestNoNoisyClientHidesAnothersRefusalOrFloodsTheLog(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		g := newGuard(Limits{})
		g.Log = slog.New(slog.NewTextHandler(&log, nil))
		g.SetKeys(map[string]Key{alice.Key: {Name: "acme"}})
		for period := 1; period <= 2; period++ {
			for i := range 1000 {
				_ = visit(g, address(0)).Refuse(Limit(i % len(LimitFlags)))
			}
			for i := range 1000 {
				_ = visit(g, address(i)).Refuse(ClientRate)
			}
			_ = visit(g, alice).Refuse(ClientRate)
			_ = visit(g, Peer{Key: "0123456789abcdef"}).Refuse(ClientRate)
			for _, client := range []string{"198.18.0.0", "198.18.0.1", "acme", "key:01234567"} {
				if n := strings.Count(log.String(), "client="+client+" limit=max-client-rate "); n != period {
					t.Errorf("%s has %d lines in %d periods", client, n, period)
				}
			}
			if n := strings.Count(log.String(), "\n"); n != period*(logLines+2) {
				t.Errorf("there are %d lines in %d periods", n, period)
			}
			time.Sleep(logPeriod)
		}
		if n := testkit.Must(testutil.GatherAndCount(g.metrics.Registry, "ethpush_client_connections")); n != 3 {
			t.Errorf("a name, a key and many addresses have %d series", n)
		}
	})
}

func TestHandshakesAreSlowedBeforeTheyAreRefused(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g, began := newGuard(Limits{AddressHandshakes: 2}), time.Now()
		var (
			all           sync.WaitGroup
			done, refused Counter
		)
		for range 30 {
			all.Go(func() {
				if err := visit(g, address(1)).AwaitHandshake(t.Context()); err != nil {
					refusedBy(t, err, "max-handshake-rate")
					refused.Add(1)
				} else {
					done.Add(1)
				}
			})
		}
		synctest.Wait()
		for _, p := range []Peer{address(2), Loopback, Loopback, Loopback} {
			testkit.OK(t, visit(g, p).AwaitHandshake(t.Context()))
		}
		if done.Used() != 2 || refused.Used() != 8 || time.Since(began) > 0 {
			t.Errorf("after %v, %d are done and %d refused", time.Since(began), done.Used(), refused.Used())
		}
		all.Wait()
	})
}
