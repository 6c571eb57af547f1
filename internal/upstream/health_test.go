package upstream

import (
	"encoding/json"
	"errors"
	"log/slog"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/ethclient"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// transcript collects text from many goroutines.
type transcript struct{ testkit.Log }

func (l *transcript) add(item json.RawMessage) { _, _ = l.Write(item) }

func (l *transcript) await(t testing.TB, text string) {
	t.Helper()
	testkit.AwaitText(t, l.String, text)
}

// pair is a client of two proxies, which prefers the first.
type pair struct {
	*Client
	first, second *nodes.Proxy
	log           transcript
}

func dialPair(t *testing.T, first, second string) *pair {
	p := &pair{first: nodes.NewProxy(t, first), second: nodes.NewProxy(t, second)}
	cfg := Config{HealthInterval: 20 * time.Millisecond, Log: slog.New(slog.NewTextHandler(&p.log, nil))}
	p.Client = dial(t, cfg, p.first.WSURL(), p.second.WSURL())
	return p
}

func (p *pair) awaitActive(t *testing.T, index int) {
	t.Helper()
	testkit.Eventually(t, p.nodes[index].String()+" is active", func() bool { return p.Active() == p.nodes[index] })
}

func TestFailoverAndReturn(t *testing.T) {
	t.Parallel()
	url := startServer(t, nil).urls["http"]
	p := dialPair(t, url, url)
	p.first.SetOutage(true)
	echo(t, p.Client, 3)
	p.first.SetOutage(false)
	p.awaitActive(t, 0)
	for line, want := range map[string]int{"has failed": 1, "is back": 1, "switched upstream": 2} {
		if got := strings.Count(p.log.String(), line); got != want {
			t.Errorf("logged %q %d times, want %d:\n%s", line, got, want, &p.log)
		}
	}

	p.first.SetOutage(true)
	p.second.SetOutage(true)
	if _, err := p.Call(t.Context(), "eth_blockNumber"); err == nil {
		t.Error("a call succeeded with both nodes down")
	}
	p.second.SetOutage(false)
	echo(t, p.Client, 3)
}

func TestACallThatHangsMovesWithTheFailover(t *testing.T) {
	t.Parallel()
	url := startServer(t, nil).urls["http"]
	p := dialPair(t, url, url)
	var hanging atomic.Bool
	p.first.SetFault(func(x *nodes.Exchange) {
		if x.Batch {
			hanging.Store(true)
			x.Delay(time.Hour)
		}
		x.HangUp = hanging.Load()
	})
	echo(t, p.Client, 3)
	if strings.Contains(p.log.String(), "no answer in") {
		t.Error("it waited for the time-out")
	}
}

func TestALongRetryAfterFailsOver(t *testing.T) {
	t.Parallel()
	url := startServer(t, nil).urls["http"]
	first := nodes.NewProxy(t, url)
	c := dial(t, Config{}, first.HTTPURL(), url)
	first.SetFault(func(x *nodes.Exchange) { x.Status, x.RetryAfter = http.StatusTooManyRequests, "600" })
	echo(t, c, 3)
}

func TestANodeThatComesLateIsChecked(t *testing.T) {
	t.Parallel()
	right, late := startServer(t, nil).urls["http"], nodes.NewProxy(t, testkit.NewChainWithID(t, 8).HTTPURL())
	late.SetOutage(true)
	var log transcript
	c := dial(t, Config{HealthInterval: 10 * time.Millisecond, Log: slog.New(slog.NewTextHandler(&log, nil))}, late.HTTPURL(), right)
	late.SetOutage(false)
	log.await(t, "it is on chain 8, but this server follows chain 7")
	if calls := late.TakeTraffic().Calls; len(calls) != 1 || c.Active() != c.nodes[1] {
		t.Errorf("the node of another chain was asked %v", calls)
	}
	late.SetTarget(right)
	testkit.Eventually(t, "it is used", func() bool { return c.Active() == c.nodes[0] })
}

func TestANodeStuckOnALongerBranchIsNotPreferred(t *testing.T) {
	t.Parallel()
	url := startServer(t, nil).urls["http"]
	p := dialPair(t, url, url)
	reports := func(proxy *nodes.Proxy, head string) {
		var checks atomic.Int32
		proxy.SetFault(nodes.Edit("eth_blockNumber", func(c *nodes.Call) { c.Answer(head); checks.Add(1) }))
		testkit.Eventually(t, "it has been checked", func() bool { return checks.Load() > 5 })
	}
	reports(p.first, `"0xa"`)
	reports(p.second, `"0xa"`)
	reports(p.first, `"0x8"`)
	if p.Active() != p.nodes[0] {
		t.Error("a re-org to a shorter branch was taken for lag")
	}
	reports(p.second, `"0xb"`)
	p.awaitActive(t, 1)
}

func TestSubscriptionsSurviveReconnectsAndFailover(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	geth := testkit.NewChain(t, devnet.Config{})
	p := dialPair(t, geth.HTTPURL(), geth.HTTPURL())
	var heads, hashes, whole, polled transcript
	defer p.Heads(heads.add, func(error) {})()
	defer testkit.Must(p.Pending(t.Context(), false, hashes.add))()
	defer testkit.Must(p.Pending(t.Context(), true, whole.add))()
	defer testkit.Must(dial(t, Config{}, geth.HTTPURL()).Pending(t.Context(), true, polled.add))()

	client, nonce := ethclient.NewClient(geth.Attach()), uint64(0)
	defer client.Close()
	for _, down := range []*nodes.Proxy{nil, p.first, p.second} {
		if down != nil {
			p.first.SetOutage(down == p.first)
			p.second.SetOutage(down == p.second)
		}
		// What happens during a reconnect is lost, so this goes on until something comes through.
		var sent []string
		var block string
		testkit.Eventually(t, "all subscriptions deliver", func() bool {
			for _, tx := range sent {
				if strings.Contains(hashes.String(), `"`+tx+`"`) && strings.Contains(whole.String(), `"hash":"`+tx) &&
					strings.Contains(polled.String(), `"hash":"`+tx) && strings.Contains(heads.String(), block) {
					return true
				}
			}
			tx := types.MustSignNewTx(devnet.Accounts[0].Key, types.LatestSigner(geth.Rules()),
				&types.DynamicFeeTx{Nonce: nonce, To: &devnet.Coinbase, Gas: params.TxGas, GasFeeCap: big.NewInt(1e10), GasTipCap: big.NewInt(1e9)})
			if err := client.SendTransaction(t.Context(), tx); err != nil {
				t.Fatal(err)
			}
			time.Sleep(50 * time.Millisecond)
			nonce, sent, block = nonce+1, append(sent, tx.Hash().Hex()), testkit.Must(geth.Mine()).ParentHash().Hex()
			return false
		})
	}
}

func TestPendingReportsTheNodesRefusal(t *testing.T) {
	throughProxy(t, Config{}, func(t *testing.T, _ *nodes.Proxy, c *Client) {
		if _, err := c.Pending(t.Context(), false, nil); !Unsupported(err) {
			t.Errorf("got %v", err)
		}
	})
}

func TestASocketThatAnswersNoPingsIsReplaced(t *testing.T) {
	t.Parallel()
	url := startDeafNode(t)
	c := dial(t, Config{HealthInterval: 10 * time.Millisecond}, url)
	c.cfg.Timeout = 300 * time.Millisecond
	var states transcript
	defer c.Heads(nil, func(err error) {
		if err == nil {
			states.add([]byte("started;"))
		} else {
			states.add([]byte(err.Error() + ";"))
		}
	})()
	states.await(t, "no answer to a ping;started;")
}

// startDeafNode answers each request with "0x7", and reads no more from a socket that has subscribed.
func startDeafNode(t *testing.T) string {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn := testkit.Must(websocket.Accept(w, r, nil))
		defer conn.CloseNow() //nolint:errcheck // the client may have closed it
		var request struct {
			ID     int
			Method string
		}
		for request.Method != "eth_subscribe" && wsjson.Read(t.Context(), conn, &request) == nil {
			_ = wsjson.Write(t.Context(), conn, map[string]any{"id": request.ID, "result": "0x7"})
		}
		<-t.Context().Done()
	}))
	t.Cleanup(s.Close)
	return "ws" + s.URL[len("http"):]
}

func TestEachFurtherFailureKeepsANodeOutLonger(t *testing.T) {
	t.Parallel()
	url := startServer(t, nil).urls["http"]
	p := dialPair(t, url, url)
	for _, want := range []int{2, 4, 8} {
		p.first.TakeTraffic()
		p.nodes[0].Fail(errors.New("it serves no receipts"))
		p.awaitActive(t, 0)
		// One check may have been under way.
		if checks := p.first.TakeTraffic().Calls["eth_blockNumber"]; checks < want-1 {
			t.Errorf("back after %d checks, want %d", checks, want)
		}
	}
}
