package e2e

import (
	"encoding/json"
	"fmt"
	"math/big"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

func parseItems(raws ...json.RawMessage) (items []testkit.Item) {
	for _, raw := range raws {
		items = append(items, testkit.Must(testkit.ParseItem(raw)))
	}
	return items
}

func TestRecordedReceiptsComeOutAsTheyWentIn(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	for name := range nodes.Recordings {
		t.Run(name, func(t *testing.T) {
			recording := nodes.Load(t, name)
			server := inprocess.Start(t, app.Config{StartBlock: &recording.Number}, nodes.Playback(t, recording).HTTPURL())
			testkit.AwaitReady(t, server.Addr)
			want, q := parseItems(recording.Receipts...), testkit.Query{Stream: testkit.Receipts, NoRemoved: true}
			q = q.With("fromBlock", recording.Number).With("progress", 0)
			end := testkit.Marker(recording.Number, common.HexToHash(recording.Hash))
			for _, tr := range []testkit.Transport{testkit.WebSocket, testkit.Polling} {
				feed := tr.Open(t, server.Addr, q)
				feed.Take(t, 1)
				feed.Expect(t, append(want, end)...)
			}

			// The first transaction is where a chain's own types are.
			sender := want[0].Fields()["from"]
			q.Addresses = []testkit.Entry{{From: common.HexToAddress(sender.(string))}}
			if q.Addresses[0] == (testkit.Entry{}) {
				return
			}
			feed := testkit.WebSocket.Open(t, server.Addr, q)
			feed.Take(t, 1)
			feed.Expect(t, append(slices.DeleteFunc(want, func(it testkit.Item) bool { return it.Fields()["from"] != sender }), end)...)
		})
	}
}

// mirrorHead gives standby the blocks that it lacks of c's chain, and the same head.
func mirrorHead(t *testing.T, c, standby *testkit.Chain) {
	var lacking []testkit.Block
	for b := c.Head(); standby.Block(b.Hash()) == nil; b = c.Block(b.ParentHash()) {
		lacking = append(lacking, b)
	}
	slices.Reverse(lacking)
	testkit.OK(t, standby.Insert(lacking...))
	standby.Move(standby.Block(c.Head().Hash()))
}

func TestGuaranteesHoldWithSpoiledAnswersAndADyingUpstream(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	for source, chainID := range map[string]int64{"replay": devnet.ChainID, "trace": 4242} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			rules := devnet.MainnetRules()
			rules.ChainID = big.NewInt(chainID)
			start := func() (*testkit.Chain, *nodes.Proxy) {
				c := testkit.NewChain(t, devnet.Config{Genesis: testkit.Genesis(rules)})
				return c, nodes.NewProxy(t, c.HTTPURL())
			}
			chain, toChain := start()
			standby, toStandby := start()
			chain.Traced = source == "trace"
			chain.Add(busy...)
			mirrorHead(t, chain, standby)
			r := inprocess.Serve(t, chain, app.Config{AccountSource: source, Upstream: upstream.Config{
				URLs: []string{toChain.WSURL(), toStandby.HTTPURL()}, HealthInterval: 100 * time.Millisecond,
			}})
			var clients []*guarantee.Client
			for _, q := range []testkit.Query{allReceipts, allUpdates} {
				for _, tr := range []testkit.Transport{testkit.WebSocket, testkit.Polling} {
					clients = append(clients, guarantee.Record(t, tr, q, guarantee.At(r.Addr)))
				}
			}

			// Once armed, the first node dies as it is asked for what is in a block.
			var armed, dead atomic.Bool
			chaos := nodes.Chaos(1, 0.5)
			toStandby.SetFault(nodes.Chaos(2, 0.5))
			toChain.SetFault(func(x *nodes.Exchange) {
				if len(x.Find("eth_getBlockReceipts"))+len(x.Find("debug_traceBlockByHash")) > 0 && armed.CompareAndSwap(true, false) {
					x.Forward()
					toChain.SetOutage(true)
					dead.Store(true)
				}
				chaos(x)
			})
			traffic := testkit.NewTraffic(chain, 7)
			step := func() {
				traffic.Move(4)
				// A node that has not been at the server's head is believed only beyond it.
				for top := uint64(*testkit.GetStatus(t, r.Addr).Head); chain.Head().NumberU64() <= top; {
					traffic.Extend(1)
				}
				mirrorHead(t, chain, standby)
				r.Sync()
			}
			for range 2 {
				for range 3 {
					step()
				}
				for armed.Store(true); !dead.Swap(false); {
					step()
				}
				step()
				toChain.SetOutage(false)
			}
			for _, client := range clients {
				if h := client.Verify(t, chain.Oracle, chain.Head()); h.Err != nil {
					t.Error(h.Err)
				}
			}
			if traffic.Reorgs == 0 || !strings.Contains(r.Log.String(), "switched upstream") {
				t.Errorf("%d re-orgs, or no failover", traffic.Reorgs)
			}
		})
	}
}

func TestRemovalsAfterADevelopmentNodeTurnsBack(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	for name, start := range map[string]func(testing.TB, ...string) *nodes.Process{"anvil": nodes.Anvil, "Hardhat": nodes.Hardhat} {
		t.Run(name, func(t *testing.T) {
			node := start(t)
			server := inprocess.Start(t, app.Config{}, node.WSURL())
			testkit.AwaitReady(t, server.Addr)
			feed := testkit.WebSocket.Open(t, server.Addr, allReceipts)
			pay := func(wei string) (hash string) {
				node.Call(t, &hash, "eth_sendTransaction", map[string]any{"from": alice, "to": bob, "value": wei})
				return hash
			}
			next := func(hash string, removed bool) {
				t.Helper()
				if got := feed.Take(t, 1)[0]; got.Fields()["transactionHash"] != hash || got.Removed != removed {
					t.Fatalf("got %v, want %s with removed %v", got, hash, removed)
				}
			}
			var snapshot string
			node.Call(t, &snapshot, "evm_snapshot")
			first := pay("0x1")
			next(first, false)
			node.Call(t, nil, "hardhat_mine", "0x14")
			second := pay("0x2")
			next(second, false)

			node.Call(t, nil, "evm_revert", snapshot)
			third := pay("0x3")
			next(second, true)
			next(first, true)
			next(third, false)
		})
	}
}

func TestAJournalOfAnotherChainIsRefused(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	r.Stop()
	cfg := r.Config
	cfg.Upstream.URLs = []string{nodes.Playback(t, nodes.NewRecording(t, 4242, json.RawMessage(`{}`), nil)).HTTPURL()}
	if _, err := app.Start(t.Context(), cfg); !strings.Contains(fmt.Sprint(err), "1337") || !strings.Contains(fmt.Sprint(err), "4242") {
		t.Errorf("got %v, want both chain IDs", err)
	}
}

func TestTheBinaryNeverShowsAnUpstreamsKey(t *testing.T) {
	t.Parallel()
	const key = "5ec2e75ec2e75ec2e75ec2e7"
	chain := testkit.NewChain(t, devnet.Config{})
	proxy, admin := nodes.NewProxy(t, chain.HTTPURL()), testkit.FreeAddr(t)
	url := strings.Replace(proxy.WSURL(), "//", "//user:"+key+"@", 1) + "/v3/" + key + "?key=" + key
	server := testkit.Serve(t, url, "--admin", admin, "--log-level", "debug")
	testkit.AwaitReady(t, server.Addr)

	proxy.SetFault(func(x *nodes.Exchange) {
		for _, c := range x.Calls {
			c.Fail(-32000, "no project at "+x.Request.RequestURI)
		}
	})
	get := func(addr, path string) string {
		_, body, err := testkit.HTTP(addr).Do(testkit.Context(t), http.MethodGet, path, nil)
		testkit.OK(t, err)
		return string(body)
	}
	var ready string
	testkit.Await(t, func() error {
		if ready = get(server.Addr, "/readyz"); !strings.Contains(ready, "no project") {
			return fmt.Errorf("/readyz says %s", ready)
		}
		return nil
	})
	reply := testkit.Call(testkit.Context(t), testkit.HTTP(server.Addr), nil, "eth_blockNumber")
	for what, text := range map[string]string{"/readyz": ready, "the reply": fmt.Sprint(reply), "the log": server.Output()} {
		if strings.Contains(text, key) || !strings.Contains(text, "no project at [redacted]") {
			t.Errorf("%s has the key, or not the error: %s", what, text)
		}
	}
	proxy.SetOutage(true)
	reply = testkit.Call(testkit.Context(t), testkit.HTTP(server.Addr), nil, "eth_blockNumber")
	if text := fmt.Sprint(reply, get(admin, "/metrics")); strings.Contains(text, key) || !strings.Contains(text, `upstream="`+proxy.WSURL()+`"`) {
		t.Errorf("the metrics have the key, or not the upstream: %s", text)
	}
}

func TestDoctorCommand(t *testing.T) {
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{NoDebug: true})
	chain.Add(busy...)
	out, err := exec.Command(testkit.Binary(t), "doctor", "--upstream", chain.HTTPURL()).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "by eth_getBlockReceipts") || !strings.Contains(string(out), "--http.api") {
		t.Errorf("%v:\n%s", err, out)
	}
	out, err = exec.Command(testkit.Binary(t), "doctor", "--upstream", "ws://"+testkit.FreeAddr(t)).CombinedOutput()
	if err == nil || strings.Count(string(out), "\n") != 1 || !strings.Contains(string(out), "check that the node is running") {
		t.Errorf("%v:\n%s", err, out)
	}
}
