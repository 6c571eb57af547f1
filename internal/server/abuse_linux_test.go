package server_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"golang.org/x/sys/unix"

	"github.com/ethpush/ethpush/internal/devnet"
	"github.com/ethpush/ethpush/internal/ethtest"
)

// The real binary runs with its default limits under a hard cap. Each way of
// misbehaving asks for more than the cap, and the server dies if it obliges.
func TestAClientThatKeepsBreakingLimitsHarmsNobody(t *testing.T) {
	const memory, sockets = 768 << 20, 120
	chain, admin := ethtest.NewChain(t, devnet.Config{}), ethtest.FreeAddr(t)
	payments := slices.Repeat([]ethtest.Tx{payment}, 200)
	p := ethtest.NewProcess(t, "serve", "--upstream", chain.WSURL(), "--data-dir", t.TempDir(), "--trusted-proxy", "127.0.0.1", "--admin", admin)
	p.Env = []string{"GOMAXPROCS=2", "MALLOC_ARENA_MAX=1"} // the cap counts threads' stacks and arenas too
	p.Start()
	check(t, unix.Prlimit(p.Pid(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: memory, Max: memory}, nil))
	ethtest.AwaitReady(t, p.Addr)
	ethtest.AwaitHead(t, p.Addr, chain.Grow(5, payments...)[4])
	q := ethtest.Query{Stream: ethtest.Receipts}
	healthy := ethtest.WebSocket.Open(t, p.Addr, q)

	huge := masked(ws.NewFrame(ws.OpText, false, make([]byte, 8<<20)))
	everything := request("eth_subscribe", `["transactionReceipts",{"fromBlock":1}]`)
	for _, sent := range []string{
		huge,        // messages that never end
		huge + huge, // or are too long
		strings.Repeat(masked(text(batchOf(900, request("rpc.discover", "[]")))), 3), // replies that are never read
		masked(text(batchOf(100, everything))),                                       // nor are backlogs
		masked(text(strings.Repeat("[", 1<<20)), text(batchOf(1001, status))),
	} {
		var open []*wire
		for range sockets {
			w := openSocket(t, p.Addr, forwardedFor+": "+alice)
			check(t, w.SetDeadline(time.Now().Add(5*time.Second)))
			_, _ = io.WriteString(w, sent) // it may be cut off
			open = append(open, w)
		}
		healthy.Expect(t, chain.Want(q, chain.Add(payments...))...)
		for _, w := range open {
			check(t, w.Close())
		}
	}
	_, metrics, err := ethtest.HTTP(admin).Do(ethtest.Context(t), http.MethodGet, "/metrics", nil)
	check(t, err)
	for _, flag := range []string{"max-client-bytes", "max-request-bytes", "max-client-rate", "max-json-depth"} {
		if series := fmt.Sprintf("ethpush_refusals_total{limit=%q}", flag); strings.Contains(string(metrics), series+" 0\n") {
			t.Errorf("%s refused nothing", flag)
		}
	}
}
