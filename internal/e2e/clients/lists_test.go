package clients

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/testkit"
)

func TestAStreamEndsWithItsList(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	eachClient(t, func(t *testing.T, follow func(*testing.T, job) *follower, scheme string) {
		admin := testkit.FreeAddr(t)
		chain, server := serve(t, "--admin", admin)
		testkit.Result[api.ListEdit](t, server.Addr, "ethpush_addToList", "mine", []common.Address{me})
		j := job{URLs: []string{scheme + server.Addr}, Stream: testkit.Receipts, List: "mine"}
		f := follow(t, j)
		f.await(chain.Head())
		paid := chain.Add(testkit.Pay(0, me, 1), testkit.Pay(0, testkit.Addr(2), 1))
		testkit.Same(t, testkit.WithoutMarkers(f.await(paid)), chain.Want(testkit.Query{Stream: j.Stream, Addresses: []testkit.Entry{{To: me}}}, paid))

		if scheme == "http://" { // between two reads, nothing would tell one list from the other
			testkit.AwaitText(t, func() string {
				_, metrics := testkit.Get(t, admin, "/metrics")
				return metrics
			}, "\nethpush_waiting_reads 1\n")
		}
		testkit.Result[bool](t, server.Addr, "ethpush_deleteList", "mine")
		// A client that subscribed again would find the new list, and never end.
		testkit.Result[api.ListEdit](t, server.Addr, "ethpush_addToList", "mine", []common.Address{})
		j.List = "other"
		for _, ended := range []*follower{f, follow(t, j)} {
			_, failure := ended.failure()
			testkit.Contains(t, failure.Error(), `list not found: "`+ended.List+`"`, "(code -32000)")
		}
	})
}

func TestTypeScriptListActions(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	start(t, app(t), "node", "lists.js", testkit.Dev(t).Addr, testkit.FreeAddr(t)).finish()
}
