package rpc_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/rpc"
	"github.com/ethpush/ethpush/internal/store/backup"
	"github.com/ethpush/ethpush/internal/store/cluster"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/natstest"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

const notFound = `{"code":-32000,"message":"filter not found"}`

var (
	newBlockFilter = request("eth_newBlockFilter", "[]")
	// expired is like the ID of one of the server's own filters that is gone.
	expired = "0x" + strings.Repeat("f", 32)
)

func (r *rig) lacksFilter(id string, header ...string) {
	r.t.Helper()
	reply := r.post("["+withID("eth_getFilterChanges", id)+","+withID("eth_getFilterLogs", id)+","+withID("eth_uninstallFilter", id)+"]", header...)
	if strings.Count(reply, notFound) != 2 || !strings.Contains(reply, `"result":false`) {
		r.t.Errorf("filter %s got %s", id, reply)
	}
}

func (r *rig) awaitChange(id, want string, header ...string) {
	r.t.Helper()
	testkit.AwaitText(r.t, func() string { return r.post(withID("eth_getFilterChanges", id), header...) }, want)
}

// withStandby is a rig that has a second upstream, and never gives up on a call.
func withStandby(t *testing.T) *rig {
	r := &rig{t: t, chain: testkit.NewChain(t, devnet.Config{})}
	r.node = nodes.NewProxy(t, r.chain.WSURL())
	r.Server = inprocess.Start(t, app.Config{Upstream: upstream.Config{HealthInterval: 50 * time.Millisecond, Timeout: time.Hour}}, r.node.WSURL(), r.chain.WSURL())
	testkit.AwaitReady(t, r.Addr)
	return r
}

func hang(x *nodes.Exchange) { x.Delay(time.Hour) }

func TestAFilterIsNotFoundOnceItsNodeIsReplaced(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	for name, fail := range map[string]func(*nodes.Proxy){
		"dead":    func(p *nodes.Proxy) { p.SetOutage(true) },
		"hanging": func(p *nodes.Proxy) { p.SetFault(hang) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := withStandby(t)
			id := result[string](t, r.post(newBlockFilter))
			fail(r.node)
			testkit.AwaitText(t, r.Log.String, "switched upstream")
			for _, id := range []string{expired, id} {
				testkit.Contains(t, r.post(withID("eth_getFilterChanges", id)), notFound)
			}
			id = result[string](t, r.post(newBlockFilter))
			r.awaitChange(id, r.chain.Add().Hash().Hex())
		})
	}
}

func TestAFilterOutlastsABlipThatCausesAFailover(t *testing.T) {
	t.Parallel()
	r := withStandby(t)
	id := result[string](t, r.post(newBlockFilter))
	r.node.SetOutage(true)
	block := r.chain.Add()
	testkit.AwaitText(t, r.Log.String, "switched upstream")
	// The node stays failed, and the poll's first tries break too.
	var tries atomic.Int32
	r.node.SetFault(func(x *nodes.Exchange) {
		x.HangUp = len(x.Find("eth_blockNumber")) > 0 || len(x.Find("eth_chainId")) > 0 && tries.Add(1) <= 2
	})
	r.node.SetOutage(false)
	testkit.Contains(t, r.post(withID("eth_getFilterChanges", id)), block.Hash().Hex())
}

func TestWhileTheOnlyNodeIsAwayItsFiltersAreKept(t *testing.T) {
	t.Parallel()
	r := newRig(t, rpc.Options{})
	id := result[string](t, r.post(newBlockFilter))
	r.node.SetOutage(true)
	block := r.chain.Add()
	testkit.Contains(t, r.post(withID("eth_getFilterChanges", id)), `"code":-32603`)
	r.lacksFilter(expired)
	r.node.SetOutage(false)
	r.awaitChange(id, block.Hash().Hex())
}

func TestEveryWordingOfAnUnknownFilterIsTheSame(t *testing.T) {
	t.Parallel()
	r := newRig(t, rpc.Options{})
	for _, message := range []string{"Filter not found", "Logs filter not found", "Filter with id: '1' does not exist."} {
		r.node.SetFault(func(x *nodes.Exchange) {
			if c := x.Calls[0]; strings.Contains(c.Method, "Filter") {
				c.Fail(-32602, message)
			}
		})
		r.lacksFilter("0x1")
	}
}

func TestWithoutKeysTheNodesOwnIDsWork(t *testing.T) {
	t.Parallel()
	r := newRig(t, rpc.Options{})
	id := testkit.Result[string](t, r.chain.NodeAddr(), "eth_newBlockFilter")
	r.awaitChange(id, r.chain.Add().Hash().Hex())
}

// Hardhat counts its filters from 0x1, and takes an ID in any spelling.
func TestANodesFilterStaysWithItsKey(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	node, nats := nodes.Hardhat(t), cluster.NATS{URLs: []string{natstest.Start(t, "-js").URL}}
	start := func(nats cluster.NATS) *rig {
		r := &rig{t: t, Server: inprocess.Start(t, app.Config{Server: rpc.Options{Keys: twoKeys(t)}, NATS: nats}, node.HTTPURL())}
		testkit.AwaitReady(t, r.Addr)
		return r
	}
	owner, stranger := []string{"X-API-Key", firstKey}, []string{"X-API-Key", secondKey}
	filters := 0
	check := func(maker *rig, then func() *rig) {
		t.Helper()
		id, theirs := result[string](t, maker.post(newBlockFilter, owner...)), result[string](t, maker.post(newBlockFilter, stranger...))
		n := fmt.Sprint(filters + 1)
		filters += 2
		r := then()
		for _, spelling := range []string{id, strings.ToUpper(id), "0x" + n, "0x00" + n, n, "0xe7b05eed00" + n, theirs[:len(theirs)-1] + n} {
			r.lacksFilter(spelling, stranger...)
		}
		for _, params := range []string{"[" + n + "]", `{"id":"0x` + n + `"}`} {
			testkit.Contains(t, r.post(request("eth_uninstallFilter", params), stranger...), `"code":-32602`)
		}
		var head struct{ Hash string }
		node.Call(t, nil, "evm_mine")
		node.Call(t, &head, "eth_getBlockByNumber", "latest", false)
		r.awaitChange(id, head.Hash, owner...)
		testkit.Contains(t, r.post(withID("eth_uninstallFilter", id), owner...), `"result":true`)
	}
	alone := start(cluster.NATS{})
	check(alone, func() *rig { return alone })
	check(alone, func() *rig { alone.Restart(); return alone })
	check(start(nats), func() *rig { return start(nats) })
}

func TestASignedIDOutlivesTheDataFolderThroughABackup(t *testing.T) {
	t.Parallel()
	r, _ := keyedAs(t, quota.Limits{}, "", "")
	id, file := result[string](t, r.post(newBlockFilter, apiKey, firstKey)), filepath.Join(t.TempDir(), "backup")
	testkit.OK(t, backup.Save(t.Context(), r.Config.DataDir, file))
	r.Stop()
	testkit.OK(t, os.RemoveAll(r.Config.DataDir))
	r.Restart()
	testkit.Must(backup.Load(t.Context(), r.Config.DataDir, file))
	r.awaitChange(id, r.chain.Add().Hash().Hex(), apiKey, firstKey)
	r.lacksFilter(id, apiKey, secondKey)
}
