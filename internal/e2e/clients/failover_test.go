package clients

import (
	"testing"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

func TestViemMakesANewFilterAfterAFailover(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	needNode(t)
	chain := testkit.NewChain(t, devnet.Config{})
	first := nodes.NewProxy(t, chain.WSURL())
	server := testkit.Serve(t, first.WSURL(), "--upstream", chain.WSURL())
	viem := start(t, "testdata", "node", "events.js", server.Addr)
	viem.await("eth_getFilterChanges")
	first.SetOutage(true)
	viem.await("filter not found\neth_newFilter\neth_getFilterChanges")
	block := chain.Add(testkit.Invoke(0, testkit.Token, contracts.Token.Call("mint", me, 5)))
	viem.await("a log in " + block.Hash().Hex())
}
