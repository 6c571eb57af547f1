package e2e

import (
	"slices"
	"testing"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
)

// A server that made the message afresh would send only the new branch, and the receiver would keep the abandoned block's items.
func TestAKillAfterThe2xxAndAReorgBeforeTheRestart(t *testing.T) {
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{})
	server := testkit.Serve(t, chain.WSURL(), "--webhook-allow", "127.0.0.1")
	fork := chain.Add(busy...)
	testkit.AwaitHead(t, server.Addr, fork)
	webhook := guarantee.RecordWebhook(t, allTransfers, server.Addr)

	abandoned := chain.On(fork, busy...)
	webhook.KillAfter2xx(t, server, func() { chain.Move(abandoned) })
	winners := chain.Branch(fork, 2, busy...)
	chain.Move(last(winners))
	server.Start()

	got, lost := webhook.Verify(t, chain.Oracle, last(winners)).Items, chain.Want(allTransfers, abandoned)
	testkit.Same(t, testkit.WithoutMarkers(got), slices.Concat(lost, testkit.Removals(lost), chain.Want(allTransfers, winners...)))
	counts := webhook.Counts()
	testkit.Equal(t, "the repeats, and the late ones", []int{counts.Repeats, counts.Late}, 1, 0)
}
