package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ethpush/ethpush/internal/store/registry"
	"github.com/ethpush/ethpush/internal/testkit"
)

// line is a way to NATS on which one reply can be held up or lost.
type line struct {
	url  string
	trap atomic.Pointer[trap]
}

// trap springs on the first bytes, in either direction, that contain text.
type trap struct {
	text string
	// spring returns false to lose those bytes, and the connection with them.
	spring func() bool
}

func newLine(t *testing.T, url string) *line {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.OK(t, err)
	t.Cleanup(func() { listener.Close() })
	l := &line{url: "nats://" + listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", strings.TrimPrefix(url, "nats://"))
			if err != nil {
				client.Close()
				continue
			}
			go l.pass(client, server)
			go l.pass(server, client)
		}
	}()
	return l
}

func (l *line) pass(from io.Reader, to io.WriteCloser) {
	defer to.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if t := l.trap.Load(); t != nil && bytes.Contains(buffer[:n], []byte(t.text)) && l.trap.CompareAndSwap(t, nil) && !t.spring() {
			return
		}
		if _, failure := to.Write(buffer[:n]); err != nil || failure != nil {
			return
		}
	}
}

func (l *line) hold(text string) (halted <-chan struct{}, resume func()) {
	halt, resumed := make(chan struct{}), make(chan struct{})
	l.trap.Store(&trap{text, func() bool {
		close(halt)
		<-resumed
		return true
	}})
	return halt, sync.OnceFunc(func() { close(resumed) })
}

func (w *world) filters(url string) *Filters {
	f, err := openFilters(testkit.Context(w.t), w.client(url))
	testkit.OK(w.t, err)
	return f
}

func wantState(t *testing.T, f *Filters, id, want string) (revision uint64) {
	t.Helper()
	state, revision, err := f.State(testkit.Context(t), id)
	if err != nil || string(state) != want {
		t.Fatalf("filter %s has %q, %v; want %q", id, state, err, want)
	}
	return revision
}

func wantError(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("%s gave %v; want %v", what, err, want)
	}
}

func TestFilterLifeCycle(t *testing.T) {
	w := newWorld(t)
	here, there, ctx := w.filters(w.broker.URL), w.filters(w.broker.URL), testkit.Context(t)
	want := map[string]string{}
	for _, size := range []int{0, 1, maxPart - 1, maxPart, maxPart + 1, 5 * maxPart} {
		id, request := fmt.Sprint(size), bytes.Repeat([]byte("abcdefg"), size/7+1)[:size]
		testkit.OK(t, here.Create(ctx, id, request, []byte("new")))
		if got, err := there.Request(ctx, id); err != nil || !bytes.Equal(got, request) {
			t.Fatalf("a request of %d bytes came back with %d: %v", size, len(got), err)
		}
		revision := wantState(t, there, id, "new")
		testkit.OK(t, there.Move(ctx, id, []byte("at "+id), revision, true))
		wantError(t, "a second move", here.Move(ctx, id, []byte("late"), revision, true), registry.ErrConflict)
		wantError(t, "a stale delete", here.Delete(ctx, id, revision), registry.ErrConflict)
		want[id] = "at " + id
	}
	each := func() {
		t.Helper()
		got := map[string]string{}
		testkit.OK(t, here.Each(ctx, func(id string, state []byte, _ uint64) { got[id] = string(state) }))
		if !maps.Equal(got, want) {
			t.Fatalf("Each found %v; want %v", got, want)
		}
	}
	for id, state := range want {
		each()
		revision := wantState(t, here, id, state)
		if delete(want, id); len(want)%2 == 0 {
			testkit.OK(t, here.Delete(ctx, id, revision))
		} else { // a server that dies before it erases
			testkit.OK(t, here.swap(ctx, id, nil, revision))
		}
		_, _, err := there.State(ctx, id)
		wantError(t, "a deleted filter", err, registry.ErrNotFound)
	}
	each()
	if state, err := here.stream.state(ctx); err != nil || state.Msgs != 0 {
		t.Fatalf("%d messages are left: %v", state.Msgs, err)
	}

	testkit.OK(t, here.stream.js.DeleteStream(ctx, here.stream.config.Name))
	_, _, err := there.State(ctx, "0")
	wantError(t, "a deleted stream", err, registry.ErrNotFound)
	testkit.OK(t, here.Create(ctx, "again", nil, []byte("new")))
	wantState(t, there, "again", "new")
}

// A poll delivers its items if and only if Move returns nil.
func TestMoveWithoutAnAnswer(t *testing.T) {
	testkit.SkipIfShort(t)
	const request, acknowledgement = "HPUB", `"seq"`
	for _, c := range []struct {
		name, lose string
		// others is how many moves another server makes meanwhile.
		others int
		want   error
		state  string
	}{
		{"the answer is lost", acknowledgement, 0, nil, "ours"},
		{"the answer is lost, and another poll goes on from there", acknowledgement, 2, nil, "theirs"},
		{"the answer is lost, and so is the evidence", acknowledgement, stateHistory + 1, nil, "theirs"},
		{"the request is lost", request, 0, nil, "ours"},
		{"the request is lost, and another poll gets the items", request, 2, registry.ErrConflict, "theirs"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t)
			line := newLine(t, w.broker.URL)
			ours, theirs, ctx := w.filters(line.url), w.filters(w.broker.URL), testkit.Context(t)
			testkit.OK(t, theirs.Create(ctx, "id", nil, []byte("new")))
			revision := wantState(t, ours, "id", "new")
			line.trap.Store(&trap{c.lose, func() bool {
				for range c.others {
					_, current, err := theirs.State(ctx, "id")
					if err := errors.Join(err, theirs.Move(ctx, "id", []byte("theirs"), current, true)); err != nil {
						t.Error(err)
					}
				}
				return false
			}})
			wantError(t, "the move", ours.Move(ctx, "id", []byte("ours"), revision, true), c.want)
			if wantState(t, theirs, "id", c.state); line.trap.Load() != nil {
				t.Fatal("nothing was lost")
			}
		})
	}

	t.Run("the answer is lost, and NATS stays away", func(t *testing.T) {
		w := newWorld(t)
		line := newLine(t, w.broker.URL)
		f := w.filters(line.url)
		ctx, giveUp := context.WithCancel(t.Context())
		testkit.OK(t, f.Create(ctx, "id", nil, []byte("new")))
		revision := wantState(t, f, "id", "new")
		line.trap.Store(&trap{acknowledgement, func() bool {
			giveUp()
			return false
		}})
		testkit.OK(t, f.Move(ctx, "id", []byte("ours"), revision, true))
		wantState(t, w.filters(w.broker.URL), "id", "ours")
	})
}
