package rpc_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gobwas/ws"

	"github.com/ethpush/ethpush/internal/serve/access"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/rpc"
	"github.com/ethpush/ethpush/internal/testkit"
)

const apiKey = "X-API-Key"

// keyedAs is a rig whose two keys have these words after them. rewrite changes the words, and reloads.
func keyedAs(t *testing.T, limits quota.Limits, first, second string) (r *rig, rewrite func(first, second string)) {
	path := filepath.Join(t.TempDir(), "keys")
	write := func(first, second string) string {
		return testkit.WriteFile(t, path, firstKey+" "+first+"\n"+secondKey+" "+second)
	}
	r = newRig(t, rpc.Options{Limits: limits, Keys: testkit.Must(access.LoadKeys(write(first, second)))})
	return r, func(first, second string) {
		write(first, second)
		testkit.OK(t, r.ReloadKeys())
	}
}

func (r *rig) awaitUsage(client string, want map[string]float64) {
	r.t.Helper()
	for name, n := range want {
		r.awaitMetric(fmt.Sprintf("ethpush_client_%s{client=%q}", name, client), is(n))
	}
}

func TestKeysOfOneNameShareTheLimitsOfTheirLinesEvenOnLoopback(t *testing.T) {
	t.Parallel()
	r, rewrite := keyedAs(t, quota.Limits{quota.ClientRate: 1}, "name=acme client-connections=2", "name=acme")
	first := r.socket(apiKey + ": " + firstKey)
	r.socket(apiKey + ": " + secondKey)
	accepted(t, first.call(batchOf(10, status)))
	reply := r.post(status, apiKey, secondKey)
	r.refused(reply, "max-client-connections")
	testkit.Contains(t, reply, "the limit of 2 ")
	testkit.Contains(t, r.Log.String(), "client=acme limit=max-client-connections")

	rewrite("name=acme client-rate=3", "name=acme")
	if reply := first.call(batchOf(100, status)); !strings.Contains(reply, "the limit of 3 requests") {
		t.Errorf("the open socket got %.200s", reply)
	}
	r.socket(apiKey + ": " + secondKey)
	rewrite("name=acme", "name=acme")
	accepted(t, first.call(batchOf(100, status)))
}

func TestWhatAKeyHoldsFollowsItFromNameToName(t *testing.T) {
	t.Parallel()
	r, rewrite := keyedAs(t, quota.Limits{}, "", "name=other")
	ours, nodes := result[string](t, r.post(newFilter(slots(3)), apiKey, firstKey)), result[string](t, r.post(newBlockFilter, apiKey, firstKey))
	socket := r.socket(apiKey + ": " + firstKey)
	accepted(t, socket.call(request("eth_subscribe", `["accountUpdate",`+slots(4)+"]")))
	owned := func() {
		t.Helper()
		for _, id := range []string{ours, nodes} {
			accepted(t, r.post(withID("eth_getFilterChanges", id), apiKey, firstKey))
			r.lacksFilter(id, apiKey, secondKey)
		}
	}
	for _, step := range []struct{ words, client, gone string }{
		{"name=acme", "acme", "nobody"}, {"name=other", "other", "acme"}, {"", "(key)", "acme"}, {"name=acme", "acme", "nobody"},
	} {
		rewrite(step.words, "name=other")
		owned()
		r.awaitUsage(step.client, map[string]float64{"connections": 1, "subscriptions": 1, "http_filters": 1, "entries": 7})
		if strings.Contains(r.metrics(), `"`+step.gone+`"`) {
			t.Errorf("%s still has series", step.gone)
		}
		accepted(t, socket.call(status))
	}
	r.awaitUsage("other", map[string]float64{"connections": 0, "subscriptions": 0, "http_filters": 0, "entries": 0})
	testkit.OK(t, socket.Close())
	r.Restart()
	r.awaitUsage("acme", map[string]float64{"http_filters": 1, "entries": 3})
	owned()
}

func TestAnOperatorSeesWhatEachClientIsServedAndRefused(t *testing.T) {
	t.Parallel()
	r, _ := keyedAs(t, quota.Limits{quota.Fragments: 2, quota.ForwardBytes: 500}, "name=acme", "")
	made := r.post(request("eth_newTransactionReceiptFilter", "[]"), apiKey, firstKey)
	testkit.AwaitHead(t, r.Addr+"/"+secondKey, r.chain.Add(payment, payment))
	polled := r.socket(apiKey + ": " + firstKey).call(withID("eth_getFilterChanges", result[string](t, made)))
	r.awaitUsage("acme", map[string]float64{"notifications_total": 2, "sent_bytes_total": float64(len(made) + len(polled))})
	r.refused(r.post(request("eth_getBlockByNumber", `["latest",true]`), apiKey, firstKey), "max-forward-bytes")
	r.awaitUsage("acme", map[string]float64{"forwarded_calls_total": 1})
	r.awaitMetric(`ethpush_client_refusals_total{client="acme",limit="max-forward-bytes"}`, is(1))

	r.socket(apiKey + ": " + secondKey).write(masked(fragments(status, 3)...)).expect(ws.OpText)
	r.awaitMetric(`ethpush_client_refusals_total{client="(key)",limit="max-fragments"}`, is(1))
	testkit.Contains(t, r.Log.String(), "client=key:"+access.KeyID(secondKey)[:8]+" limit=max-fragments")
	if seen := r.Log.String() + r.metrics(); strings.Contains(seen, firstKey) || strings.Contains(seen, secondKey) {
		t.Error("a key is in the log or the metrics")
	}
}
