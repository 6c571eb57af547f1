package socket

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/serve/quota"
)

// recorded plays a peer's bytes back, and keeps what is written to it.
type recorded struct {
	net.Conn
	in  io.Reader
	out bytes.Buffer
}

func (r *recorded) Read(p []byte) (int, error)      { return r.in.Read(p) }
func (r *recorded) Write(p []byte) (int, error)     { return r.out.Write(p) }
func (r *recorded) SetReadDeadline(time.Time) error { return nil }
func (r *recorded) Close() error                    { return nil }

// Whatever a peer sends, each message that we accept is the one that the
// library's own reader finds there, and what we send back is well-formed.
func FuzzFrames(f *testing.F) {
	for _, frames := range [][]ws.Frame{
		{ws.NewTextFrame([]byte("{}")), ws.NewBinaryFrame(make([]byte, 200)), ws.NewCloseFrame(ws.NewCloseFrameBody(1000, "bye"))},
		{ws.NewFrame(ws.OpText, false, []byte("\xe2\x82")), ws.NewPingFrame([]byte("hi")), ws.NewFrame(ws.OpContinuation, true, []byte("\xac"))},
		{ws.NewPongFrame(nil), ws.NewTextFrame(make([]byte, 600))},
	} {
		var seed []byte
		for _, frame := range frames {
			seed = append(seed, ws.MustCompileFrame(ws.MaskFrameWith(frame, [4]byte{1, 2, 3, 4}))...)
		}
		f.Add(seed)
	}
	guard, _ := quota.NewGuard(quota.Limits{quota.RequestBytes: 512, quota.Fragments: 8}, quota.Timeouts{}, metrics.New()).Connect(quota.Loopback)
	f.Fuzz(func(t *testing.T, input []byte) {
		peer, twin := &recorded{in: bytes.NewReader(input)}, &recorded{in: bytes.NewReader(input)}
		c := &Conn{conn: peer, reader: peer, guard: guard, backlogs: NewBacklogs(fair.NewSemaphore(1))}
		c.ctx, c.cancel = context.WithCancel(context.Background())
		for {
			reserved := 0
			got, err := c.Read(func(n int) *api.Error { reserved += n; return nil })
			if reserved > guard.Max(quota.RequestBytes) {
				t.Fatalf("took %d bytes", reserved)
			}
			if failure, ok := errors.AsType[*Failure](err); ok {
				c.Close(failure.Code, failure.Error())
			}
			if err != nil {
				break
			}
			if got == nil {
				continue
			}
			if want, _, err := wsutil.ReadClientData(twin); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("got %q; the library got %q, %v", got, want, err)
			}
		}
		c.Release()
		for closed := false; peer.out.Len() > 0; {
			frame, err := ws.ReadFrame(&peer.out) //nolint:staticcheck // deprecated for untrusted peers, and this is our own output
			if err != nil || closed || ws.CheckHeader(frame.Header, ws.StateClientSide) != nil {
				t.Fatalf("sent %+v, %v (closed: %t)", frame, err, closed)
			}
			closed = frame.Header.OpCode == ws.OpClose
		}
	})
}
