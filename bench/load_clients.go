package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A client is told from others by the address that it is forwarded for. None is ever dialled.
const bystander = "2001:db8:ffff::1"

func stranger(n int) string { return fmt.Sprintf("10.0.%d.%d", n>>8, n&0xff) }

func (t *trial) header(who string) http.Header {
	if t.exempt {
		return http.Header{}
	}
	return http.Header{"X-Forwarded-For": {who}}
}

// open returns a socket that is closed when the trial ends.
func (t *trial) open(who string) (*client, error) {
	c, err := open(t.server.url(), t.header(who))
	if err == nil {
		context.AfterFunc(t.ctx, func() { _ = c.Close() })
	}
	return c, err
}

func (t *trial) dial(who string, subscriptions ...[]any) *client {
	c := must(t.open(who))
	c.subscribe(subscriptions...)
	return c
}

func (t *trial) post(who string, body []byte) (*http.Response, error) {
	r := must(http.NewRequestWithContext(t.ctx, http.MethodPost, t.server.origin, bytes.NewReader(body)))
	r.Header = t.header(who)
	r.Header.Set("Content-Type", "application/json")
	return web.Do(r)
}

// paid returns the subscription of one of the first 200 addresses to its one receipt in each block.
func paid(n int) []any {
	return clientsForm.of("transactionReceipts", map[string]any{"addresses": []any{map[string]any{"topic": addressOf(n)}}})
}

// balance is the same for its one account update.
func balance(n int) []any {
	return clientsForm.of("accountUpdate", map[string]any{"preKeccak256StorageKey": []any{addressOf(n)}}, []any{tokenAddress})
}

func with(subscription []any, key string, value any) []any {
	return form{key: value}.of(subscription...)
}

func blockHashOf(result []byte) string {
	_, rest, _ := bytes.Cut(result, []byte(`"blockHash":"`))
	hash, _, _ := bytes.Cut(rest, []byte(`"`))
	return string(hash)
}

func isRefusal(reply []byte) bool { return bytes.Contains(reply, []byte(`"code":-32005`)) }

// tally counts what some of the load's sockets get, by block hash.
type tally struct {
	t       *trial
	mu      sync.Mutex
	sockets []*counts
}

type counts struct{ items, markers map[string]int }

func (y *tally) read(c *client) {
	got := &counts{map[string]int{}, map[string]int{}}
	y.sockets = append(y.sockets, got)
	y.t.spawn(func() {
		for {
			message, err := c.next()
			if errors.Is(err, net.ErrClosed) { // by us
				return
			}
			check(err)
			_, result := split(message)
			if !isNotification(message) {
				if result == nil {
					panic(fmt.Sprintf("the load got %.200s", message))
				}
				continue
			}
			y.mu.Lock()
			if isMarker(result) {
				got.markers[blockHashOf(result)]++
			} else {
				got.items[blockHashOf(result)]++
			}
			y.mu.Unlock()
		}
	})
}

// await waits until every socket is done.
func (y *tally) await(done func(*counts) bool) {
	for _, got := range y.sockets {
		y.t.await(func() bool {
			y.mu.Lock()
			defer y.mu.Unlock()
			return done(got)
		})
	}
}

// verify checks that each socket gets exactly so many items of each block.
func (y *tally) verify(due func(block int) int) string {
	want, total := map[string]int{}, 0
	for number, hash := range y.t.hashes {
		if n := due(number); n > 0 {
			want[hash], total = n, total+n
		}
	}
	y.t.settle()
	y.await(func(got *counts) bool {
		for hash, n := range got.items {
			if n > want[hash] {
				panic(fmt.Sprintf("the load got %d items of block %s, and was due %d", n, hash, want[hash]))
			}
		}
		return maps.Equal(got.items, want)
	})
	if total == 0 {
		return "nothing, as was due"
	}
	return fmt.Sprintf("all %d items, on %d of its sockets", total*len(y.sockets), len(y.sockets))
}

// each returns the check that the sockets get so many items of each block from now on.
func (y *tally) each(items int) func() string {
	due := from(y.t.head()+1, items)
	return func() string { return y.verify(due) }
}

// from is a due of so many items in each block from first on.
func from(first, items int) func(block int) int {
	return func(block int) int {
		if block < first {
			return 0
		}
		return items
	}
}

// subscribers opens sockets, each for a client of its own, and reads them all.
func (t *trial) subscribers(sockets, each int, subscription func(n int) []any) *tally {
	y := &tally{t: t}
	for socket := range sockets {
		all := make([][]any, each)
		for i := range all {
			all[i] = subscription(socket*each + i)
		}
		y.read(t.dial(stranger(socket), all...))
	}
	return y
}

// discard reads a socket at so many bytes a second. The kernel drops them without a copy.
func (t *trial) discard(c *client, rate int) {
	const readsPerSecond = 20
	c.shrinkBuffer()
	raw := must(c.Conn.(*net.TCPConn).SyscallConn())
	t.spawn(func() {
		for {
			t.sleep(time.Second / readsPerSecond)
			check(raw.Read(func(fd uintptr) bool {
				n, _, errno := unix.Syscall6(unix.SYS_RECVFROM, fd, 0, uintptr(rate/readsPerSecond), unix.MSG_TRUNC, 0, 0)
				if n == 0 || errno == unix.ECONNRESET {
					panic("a socket of the load was closed")
				}
				return errno != unix.EAGAIN
			}))
		}
	})
}
