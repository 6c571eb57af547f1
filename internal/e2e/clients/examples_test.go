package clients

import (
	"fmt"
	"math/big"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
)

// payAndReorg sends me a wei on a new development chain, waits for p to print
// seen with the transaction's hash in it, and abandons the block.
func payAndReorg(t *testing.T, addr string, p *program, seen string) (hash string) {
	t.Helper()
	tx := types.MustSignNewTx(devnet.Accounts[0].Key, types.LatestSignerForChainID(big.NewInt(devnet.ChainID)),
		&types.DynamicFeeTx{To: &me, Value: big.NewInt(1), Gas: 21_000, GasTipCap: big.NewInt(1e9), GasFeeCap: big.NewInt(1e11)})
	raw, _ := tx.MarshalBinary()
	testkit.Result[any](t, addr, "eth_sendRawTransaction", hexutil.Bytes(raw))
	p.await(fmt.Sprintf(seen, tx.Hash()))
	testkit.Result[any](t, addr, "dev_reorg", 1)
	return tx.Hash().Hex()
}

func TestLibraryExamples(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	needNode(t)
	for script, started := range map[string]string{"viem.js": "watching", "ethers.js": "sent up to block", "web3.js": "watching"} {
		t.Run(script, func(t *testing.T) {
			server := testkit.Dev(t)
			p := start(t, testkit.RepoPath("examples"), "node", script, "ws://"+server.Addr, me.Hex())
			p.await(started)
			tx := payAndReorg(t, server.Addr, p, "mined %s in block 1\n")
			p.await("removed " + tx + " in block 1\n")
			p.await("mined " + tx + " in block 2\n")
		})
	}
}

func TestCurlExample(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	server := testkit.Dev(t)
	p := start(t, testkit.RepoPath("examples"), "sh", "curl.sh", "http://"+server.Addr, me.Hex())
	p.await("watching")
	payAndReorg(t, server.Addr, p, `"transactionHash":"%s"`)
	p.await(`"removed":true`)
}

// The libraries' habits, each of which has lost someone a notification or a reply.
func TestLibraryHabits(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	needNode(t)
	chain, server := serve(t)
	block := chain.Add(slices.Repeat([]testkit.Tx{testkit.Pay(0, me, 1)}, 5)...)
	testkit.AwaitHead(t, server.Addr, block)
	args := []string{"libraries.js", server.Addr, block.Number().String()}
	for _, tx := range block.Transactions() {
		args = append(args, tx.Hash().Hex())
	}
	start(t, "testdata", "node", args...).finish()
}
