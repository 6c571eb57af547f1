package rpc_test

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/gobwas/ws"
	"golang.org/x/sys/unix"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
)

// The real binary runs with its default limits under a hard cap. The unfinished
// messages alone come to more than that, so a server that took them would die.
func TestAClientThatKeepsBreakingLimitsHarmsNobody(t *testing.T) {
	testkit.SkipIfShort(t)
	const memory, sockets = 512 << 20, 70
	chain, admin := testkit.NewChain(t, devnet.Config{}), testkit.FreeAddr(t)
	payments := slices.Repeat([]testkit.Tx{payment}, 50)
	p := testkit.NewProcess(t, "serve", "--upstream", chain.WSURL(), "--data-dir", t.TempDir(), "--trusted-proxy", "127.0.0.1", "--admin", admin)
	p.Env = []string{"GOMAXPROCS=2", "MALLOC_ARENA_MAX=1"} // the cap counts threads' stacks and arenas too
	p.Start()
	testkit.OK(t, unix.Prlimit(p.Pid(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: memory, Max: memory}, nil))
	testkit.AwaitReady(t, p.Addr)
	testkit.AwaitHead(t, p.Addr, chain.Grow(5, payments...)[4])
	q := testkit.Query{Stream: testkit.Receipts}
	healthy := testkit.WebSocket.Open(t, p.Addr, q)

	everything := request("eth_subscribe", `["transactionReceipts",{"fromBlock":1}]`)
	for _, sent := range []string{
		masked(ws.NewFrame(ws.OpText, false, make([]byte, 8<<20))), // a message that never ends
		masked(text(padded(9 << 20)))[:1000],
		masked(text(batchOf(900, request("rpc.discover", "[]")))), // replies that are never read
		masked(text(batchOf(5, everything))),                      // backlogs that are never read
		masked(text(strings.Repeat("[", 1000)), text(batchOf(1001, status))),
	} {
		var open []*wire
		for range sockets {
			w := openSocket(t, p.Addr, forwardedFor+": "+alice)
			_, _ = io.WriteString(w, sent) // it may be cut off
			open = append(open, w)
		}
		healthy.Expect(t, chain.Want(q, chain.Add(payments...))...)
		for _, w := range open {
			testkit.OK(t, w.Close())
		}
	}
	r := &rig{t: t, admin: testkit.HTTP(admin)}
	for _, flag := range []string{"max-client-bytes", "max-request-bytes", "max-client-rate"} {
		r.awaitRefusal(flag)
	}
}
