package client_test

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// scattered returns n addresses in no order.
func scattered(n int) []common.Address {
	addresses := make([]common.Address, n)
	for i := range addresses {
		addresses[i] = common.BytesToAddress(crypto.Keccak256(fmt.Append(nil, i)))
	}
	return addresses
}

func members(t *testing.T, list iter.Seq2[common.Address, error]) (addresses []common.Address) {
	t.Helper()
	for address, err := range list {
		testkit.OK(t, err)
		addresses = append(addresses, address)
	}
	return addresses
}

func code(err error) int {
	if rpc, ok := errors.AsType[*api.Error](err); ok {
		return rpc.Code
	}
	return 0
}

func TestListsAreEditedAndRead(t *testing.T) {
	eachScheme(t, func(t *testing.T, scheme string) {
		c, ctx := newClient(scheme+newRig(t).Addr), testkit.Context(t)
		all := scattered(api.MaxListEdit + 1)
		testkit.Equal(t, "the edits", []api.ListEdit{
			testkit.Must(c.AddToList(ctx, "empty", nil)),
			testkit.Must(c.AddToList(ctx, "large", all[:api.MaxListEdit])),
			testkit.Must(c.AddToList(ctx, "large", all[api.MaxListEdit-1:])),
			testkit.Must(c.RemoveFromList(ctx, "large", all[:3])),
			testkit.Must(c.RemoveFromList(ctx, "large", nil)),
		}, []api.ListEdit{{}, {Size: 100_000, Changed: 100_000}, {Size: 100_001, Changed: 1}, {Size: 99_998, Changed: 3}, {Size: 99_998}}...)

		want := slices.SortedFunc(slices.Values(all[3:]), common.Address.Cmp)
		if got := members(t, c.GetList(ctx, "large")); !slices.Equal(got, want) {
			t.Errorf("the list's %d addresses are not the %d that it should have", len(got), len(want))
		}
		for first, err := range c.GetList(ctx, "large") {
			testkit.OK(t, err)
			testkit.Equal(t, "the first address", want[:1], first)
			break
		}
		testkit.Equal(t, "the empty list", members(t, c.GetList(ctx, "empty")))
		testkit.Equal(t, "the lists", testkit.Must(c.GetLists(ctx)), api.ListInfo{Name: "empty"}, api.ListInfo{Name: "large", Size: 99_998})

		testkit.OK(t, c.DeleteList(ctx, "large"))
		_, removal := c.RemoveFromList(ctx, "large", nil)
		for _, err := range []error{removal, failure(c.GetList(ctx, "large")), c.DeleteList(ctx, "large")} {
			testkit.Contains(t, fmt.Sprint(err), `list not found: "large"`, "-32000")
		}
		_, err := newClient(scheme+testkit.FreeAddr(t)).AddToList(ctx, "large", all)
		testkit.Contains(t, fmt.Sprint(err), "at most 100000 addresses")
	})
}

func TestAnEditGoesOnAfterAFailureButNotARefusal(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t), testkit.Context(t)
	proxy := nodes.NewProxy(t, "http://"+r.Addr)
	for _, first := range []string{proxy.WSURL(), proxy.HTTPURL()} {
		c := newClient("ws://"+testkit.FreeAddr(t), first, "http://"+r.Addr)
		for sent, want := range map[int]int{
			api.CodeInternal: 0, api.CodeInvalidParams: api.CodeInvalidParams, api.CodeMethodNotFound: api.CodeMethodNotFound,
			api.CodeLimit: api.CodeLimit, api.CodeNotFound: api.CodeNotFound,
		} {
			proxy.SetFault(func(x *nodes.Exchange) { x.Calls[0].Fail(sent, "no") })
			if edit, err := c.AddToList(ctx, "mine", []common.Address{me}); code(err) != want || (edit.Size == 1) != (want == 0) {
				t.Errorf("after %d from %s: got %v, %v", sent, first, edit, err)
			}
		}
	}
}

func BenchmarkAddToList(b *testing.B) {
	for _, scheme := range []string{"ws", "http"} {
		b.Run(scheme, func(b *testing.B) {
			c, addresses := client.New(scheme+"://"+inprocess.NewRig(b).Addr), scattered(api.MaxListEdit)
			for b.Loop() {
				testkit.Must(c.AddToList(b.Context(), "import", addresses))
				b.StopTimer()
				testkit.OK(b, c.DeleteList(b.Context(), "import"))
				b.StartTimer()
			}
			b.ReportMetric(float64(b.N*len(addresses))/b.Elapsed().Seconds(), "addresses/s")
		})
	}
}
