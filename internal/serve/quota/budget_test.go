package quota

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func clientAt(g *Guard, i int) *Client {
	return visit(g, Peer{Addr: netip.AddrFrom4([4]byte{192, 0, 2, byte(i)})})
}

// At the defaults, with replies that arrive piece by piece and are read slowly. A deadlock fails the bubble.
func TestRepliesStayWithinTheBudgetAndAllArrive(t *testing.T) {
	for _, clients := range []int{1, 3, 64} {
		t.Run(fmt.Sprint(clients), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := newGuard(Limits{})
				var (
					held, peak int
					mu         sync.Mutex
					calls      sync.WaitGroup
				)
				hold := func(n int) {
					mu.Lock()
					defer mu.Unlock()
					held += n
					peak = max(peak, held)
				}
				for i := range 64 {
					m, size := clientAt(g, i%clients).NewMemory(), []int{30 << 20, 30 << 20, 3 << 20, 200 << 10}[i%4]
					calls.Go(func() {
						defer m.Release()
						room, piece := m.NewRoom(true), size/100
						for arrived := piece; arrived <= 100*piece; arrived += piece {
							if err := room.Keep(t.Context(), arrived); err != nil {
								t.Error(err)
							}
							hold(piece)
							time.Sleep(rand.N(time.Millisecond))
						}
						m.Answered()
						time.Sleep(rand.N(time.Second))
						hold(-100 * piece)
					})
				}
				calls.Wait()
				most := min(clients*g.Max(ClientBytes), g.Max(TotalReplyBytes)) + 64*smallBytes
				if peak > most || peak < most/2 {
					t.Errorf("held %d bytes at once, under a limit of %d", peak, most)
				}
				if b := g.replies; b.total != (holding{}) || len(b.byClient)+len(b.waiting) > 0 {
					t.Errorf("%+v is still held", b.total)
				}
			})
		})
	}
}

func TestAClientThatReadsNothingLeavesRoomForOthers(t *testing.T) {
	g := newGuard(Limits{})
	for _, stalled := range []*Client{clientAt(g, 1), visit(g, Loopback)} {
		var unread []*Memory
		for _, size := range []int{30 << 20, 1 << 20, 100 << 10} {
			for ok := true; ok; {
				m := stalled.NewMemory()
				if ok = m.NewRoom(true).Take(size); len(unread) > 2000 {
					t.Fatal("there is no end to its room")
				}
				m.Answered()
				unread = append(unread, m)
			}
		}
		for client, size := range map[*Client]int{clientAt(g, 2): 30 << 20, clientAt(g, 3): 1 << 20, stalled: smallBytes} {
			m := client.NewMemory()
			if unread = append(unread, m); !m.NewRoom(true).Take(size) {
				t.Errorf("a reply of %d bytes must wait", size)
			}
		}
		for _, m := range unread {
			m.Release()
		}
	}
}

func TestRoomGoesToTheClientThatHoldsLeast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(Limits{})
		reserve := func(client int) (*Memory, chan error) {
			m, done := clientAt(g, client).NewMemory(), make(chan error, 1)
			go func() { done <- m.NewRoom(true).Wait(t.Context()) }()
			synctest.Wait()
			return m, done
		}
		leaving, _ := reserve(0)
		for client := range 3 {
			reserve(1 + client)
		}
		_, second := reserve(1)
		_, newcomer := reserve(4)
		leaving.Release()
		if synctest.Wait(); len(second) != 0 || len(newcomer) != 1 {
			t.Errorf("served a client's second %d times, and a newcomer %d times", len(second), len(newcomer))
		}
	})
}
