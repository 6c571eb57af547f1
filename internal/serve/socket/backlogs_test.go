package socket

import (
	"bytes"
	"context"
	"net"
	"net/netip"
	"testing"
	"testing/synctest"

	"github.com/gobwas/ws/wsutil"

	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/testkit"
)

// unread is a socket whose peer takes nothing until it is told to.
type unread struct {
	*Conn
	peer net.Conn
}

type sockets struct {
	*Backlogs
	t     *testing.T
	guard *quota.Guard
}

func newSockets(t *testing.T, clientBytes int) sockets {
	return sockets{NewBacklogs(fair.NewSemaphore(1)), t, quota.NewGuard(quota.Limits{quota.ClientBytes: clientBytes}, quota.Timeouts{}, metrics.New())}
}

func (s sockets) open(client byte) unread {
	ours, peer := net.Pipe()
	count, _ := s.guard.Connect(quota.Peer{Addr: netip.AddrFrom4([4]byte{192, 0, 2, client})})
	c := &Conn{conn: ours, reader: ours, guard: count, backlogs: s.Backlogs, idle: new(IdlePoller)}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	s.t.Cleanup(func() { _ = peer.Close(); c.Release() })
	return unread{c, peer}
}

// offer sends a body of its own, if the socket takes that.
func (u unread) offer(fill byte, size int) bool {
	body := bytes.Repeat([]byte{fill}, size)
	if !u.Takes(0, body) {
		return false
	}
	f := NewFrames()
	f.Add([]byte("<"), body, []byte(">"))
	u.Notify(f)
	return true
}

func (u unread) reads(t *testing.T, fill byte, size int) {
	t.Helper()
	if got := testkit.Must(wsutil.ReadServerText(u.peer)); string(got) != "<"+string(bytes.Repeat([]byte{fill}, size))+">" {
		t.Errorf("got %d bytes: %.20q", len(got), got)
	}
}

func TestALargeBodyIsHeldOnceAndAClientsNextWaitsForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 1 << 20
		s := newSockets(t, 2*size)
		var same []unread
		for range 20 {
			same = append(same, s.open(1))
			testkit.Equal(t, "the same body is taken", []bool{same[len(same)-1].offer('a', size)}, true)
		}
		second, third, another := s.open(1), s.open(1), s.open(2)
		testkit.Equal(t, "what is taken", []bool{second.offer('b', size), third.offer('c', size), another.offer('c', size), third.Ready()}, true, false, true, false)
		testkit.Equal(t, "the bodies held", []int{s.Bytes() / size}, 3)

		ready := make(chan error, 1)
		go func() { ready <- third.WaitReady(t.Context()) }()
		synctest.Wait()
		testkit.Equal(t, "early wakings", []int{len(ready)}, 0)
		second.reads(t, 'b', size)
		testkit.OK(t, <-ready)
		testkit.Equal(t, "it is taken now", []bool{third.offer('c', size)}, true)

		third.reads(t, 'c', size)
		same[0].reads(t, 'a', size)
		for _, u := range append(same, another) {
			testkit.OK(t, u.peer.Close())
		}
		synctest.Wait()
		testkit.Equal(t, "what is left", []int{s.Bytes(), len(s.bodies), len(s.byClient)}, 0, 0, 0)
	})
}

func TestManyClientsTogetherLeaveRoomForAUsualBlock(t *testing.T) {
	const size = 16 << 20
	s, taken := newSockets(t, 0), 0
	for client := range byte(12) {
		if s.open(client).offer(client, size) {
			taken++
		}
	}
	if taken != (maxShared+firstReserve)/size || !s.open(99).offer('u', usualBlock) {
		t.Errorf("%d were taken, and %d bytes are held", taken, s.Bytes())
	}
}

func TestWritesAreSmallWhileManySmallBodiesWait(t *testing.T) {
	s, body := newSockets(t, 0), make([]byte, 2<<10)
	for client := range byte(200) {
		u, f := s.open(client), NewFrames()
		for size := 0; size < 512<<10 && u.Takes(size, body); size += len(body) {
			f.Add(nil, body, nil)
		}
		u.Notify(f)
	}
	if held := s.Bytes(); held < maxCopied || held > maxCopied+200*smallWrite {
		t.Errorf("%d bytes are held", held)
	}
}

func TestAHugeBodyIsWrittenInTurnsAndAUsualOneWithout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSockets(t, 0)
		only, spare := s.cores.TryAcquire(fair.NewClient(nil)), s.cores.TryAcquire(fair.NewClient(nil))
		huge, usual, read := s.open(1), s.open(2), make(chan struct{}, 1)
		huge.offer('h', 4*turnlessWrite)
		usual.offer('u', turnlessWrite)
		go func() { huge.reads(t, 'h', 4*turnlessWrite); read <- struct{}{} }()
		usual.reads(t, 'u', turnlessWrite)
		synctest.Wait()
		testkit.Equal(t, "huge bodies that were read with the cores taken", []int{len(read)}, 0)
		only.Release()
		spare.Release()
		<-read
	})
}
