package clients

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

func TestAStoredCursorCanWaitForItsServer(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chain, server := serve(t)
	from := chain.Head()
	stored := testkit.Result[api.Page[any]](t, server.Addr, "ethpush_read", testkit.Receipts, struct{}{}).Cursor
	paid := chain.Add(testkit.Pay(0, me, 1))
	eachClient(t, func(t *testing.T, follow func(*testing.T, job) *follower, scheme string) {
		relay := testkit.NewRelay(t, scheme+server.Addr)
		relay.Cut()
		j := job{URLs: []string{relay.URL}, Stream: testkit.Receipts, Cursor: stored}
		_, failure := follow(t, j).failure()
		testkit.Equal(t, "the code of a failure to connect", []int{failure.Code}, 0)

		j.WaitForServer = true
		f := follow(t, j)
		testkit.Eventually(t, "it has retried twice", func() bool { return strings.Count(f.retries.String(), "retrying") >= 2 })
		relay.Restore()
		f.verify(chain.For(t), from, paid)
	})
}

func TestWaitingForAServerEndsWithARefusal(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	const key = "0123456789abcdef0123456789abcdef"
	keys := filepath.Join(t.TempDir(), "keys")
	testkit.WriteFile(t, keys, key+"\n")
	server := testkit.Dev(t, "--api-keys", keys)
	eachClient(t, func(t *testing.T, follow func(*testing.T, job) *follower, scheme string) {
		for want, path := range map[string]string{"401": "/" + strings.ToUpper(key), "-32602": "/" + key} {
			_, failure := follow(t, job{URLs: []string{scheme + server.Addr + path}, Stream: testkit.Receipts, Cursor: "nonsense", WaitForServer: true}).failure()
			testkit.Contains(t, failure.Error(), want)
		}
	})
}

func TestAGatewayIsWaitedForButNotAWrongPath(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	for _, follow := range languages {
		gateway := nodes.NewProxy(t, "")
		gateway.SetFault(func(x *nodes.Exchange) { x.Status = 502 })
		f := follow(t, job{URLs: []string{gateway.HTTPURL()}, Stream: testkit.Receipts, WaitForServer: true})
		testkit.AwaitText(t, f.retries.String, "502")
		gateway.SetFault(func(x *nodes.Exchange) { x.Status = 404 })
		_, failure := f.failure()
		testkit.Contains(t, failure.Message, "404")
	}
}
