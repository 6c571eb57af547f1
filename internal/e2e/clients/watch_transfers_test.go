package clients

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

func shortHex(hex string) string { return strings.ToLower(hex[:6] + "…" + hex[len(hex)-4:]) }

// deploy makes contracts from the last funded account, which must have sent nothing.
func deploy(chain *testkit.Chain, creations ...[]byte) (addresses []common.Address) {
	var txs []testkit.Tx
	for nonce, data := range creations {
		txs = append(txs, testkit.Tx{From: 9, Data: data})
		addresses = append(addresses, crypto.CreateAddress(testkit.Addr(9), uint64(nonce)))
	}
	chain.Add(txs...)
	return addresses
}

func TestWatchTransfers(t *testing.T) {
	t.Parallel()
	chain, server := serve(t)
	named := func(symbol string) []byte {
		return contracts.NamedToken.Deploy(testkit.Must(abi.Arguments{{Type: abi.Type{T: abi.StringTy}}}.Pack(symbol)), common.LeftPadBytes([]byte{2}, 32))
	}
	made := deploy(chain, named("\x1b[2J\r\n\u202eUSDC is yours"), named(strings.Repeat("A", 2000)), contracts.Counterfeit.Creation, contracts.SmartWallet.Creation)
	hostile, costly, counterfeit, wallet := made[0], made[1], made[2], made[3]
	fork := chain.Add(testkit.Invoke(0, testkit.Token, contracts.Token.Call("mint", wallet, int(9e18))))
	testkit.AwaitHead(t, server.Addr, fork)

	p := watch(t, "--url", "ws://"+server.Addr, "--transfers", me.Hex())
	block := chain.Add(
		testkit.Pay(0, me, 15e17),
		testkit.Invoke(0, testkit.Forwarder, contracts.Forwarder.Call("pay", me)).Paying(1),
		testkit.Invoke(0, wallet, contracts.SmartWallet.Call("execute", testkit.Token, 0, contracts.Token.Call("transfer", me, int(25e17)))),
		testkit.Invoke(0, hostile, contracts.NamedToken.Call("mint", me, 1250)),
		testkit.Invoke(0, costly, contracts.NamedToken.Call("mint", me, 1)),
		testkit.Invoke(0, counterfeit, contracts.Counterfeit.Call("transfer", me, int(7e18))),
		testkit.Withdraw(me, 2),
	)
	var want []string
	for i, sentence := range []string{
		"Received 1.5 ETH from 0xf39f…2266",
		"Received 0.000000000000000001 ETH from 0xc0de…0003, through a contract",
		"Received 2.5 of token 0xc0de000000000000000000000000000000000001 from " + shortHex(wallet.Hex()) + ", through a contract", // a genesis runs no constructor
		"Received 12.5 “�[2J���USDC …” (" + hexutil.Encode(hostile[:]) + "), newly minted",
		"Received 0.01 of token " + hexutil.Encode(costly[:]) + ", newly minted", // its symbol takes too much gas
		"Received 7 DEMO (" + hexutil.Encode(counterfeit[:]) + ") from 0xf39f…2266  [no balance changed in the token: it may be counterfeit]",
		fmt.Sprint("Received 0.000000002 ETH, withdrawn from validator ", block.Withdrawals()[0].Validator),
	} {
		step := "withdrawal "
		if txs := block.Transactions(); i < len(txs) {
			step = shortHex(txs[i].Hash().Hex())
		}
		want = append(want, fmt.Sprintf("#4    %s  %s  %s", time.Unix(int64(block.Time()), 0).Format(time.DateTime), step, sentence))
	}
	p.awaitLines(len(want))
	chain.Move(chain.Branch(fork, 2)[1])
	for _, line := range slices.Backward(want) {
		want = append(want, line+"  REMOVED")
	}
	testkit.Equal(t, "lines", p.awaitLines(len(want)), want...)
}

func TestWatchTransfersWithoutEther(t *testing.T) {
	t.Parallel()
	for source, reason := range map[string]string{"off": "--account-source", "trace": "callTracer"} {
		chain := testkit.NewChain(t, devnet.Config{})
		chain.Add(testkit.Pay(0, me, 1))
		node := nodes.NewProxy(t, chain.WSURL())
		node.SetFault(nodes.Refuse(nil, "tracer not found", "callTracer"))
		server := testkit.Serve(t, node.WSURL(), "--account-source", source)
		testkit.AwaitHead(t, server.Addr, chain.Head())
		p := watch(t, "--url", "http://"+server.Addr, "--transfers", me.Hex())
		testkit.Contains(t, p.stderr.String(), "token transfers only", reason)
		chain.Add(testkit.Pay(0, me, 1), testkit.Invoke(0, testkit.Token, contracts.Token.Call("mint", me, int(1e18))))
		line := p.awaitLines(1)[0]
		testkit.Contains(t, line, "Received 1 of token 0xc0de")
		testkit.Equal(t, line, []bool{strings.HasSuffix(line, "[not checked against the token's balances]")}, source == "off")
	}
}

func TestWatchTransfersWhileTheNodeIsDown(t *testing.T) {
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{})
	node := nodes.NewProxy(t, chain.WSURL())
	chain.Add(testkit.Invoke(0, testkit.Token, contracts.Token.Call("mint", me, 5)))
	server := testkit.Serve(t, node.WSURL(), "--start-block", "1")
	testkit.AwaitHead(t, server.Addr, chain.Head())
	node.SetOutage(true)
	p := watch(t, "--url", "ws://"+server.Addr, "--transfers", "--from-block", "1", me.Hex())
	p.await("Received 5 units of token 0xc0de")
	p.await("The node is not answering")
}

func TestWatchAList(t *testing.T) {
	t.Parallel()
	chain, server := serve(t)
	other, url := testkit.Addr(2), "ws://"+server.Addr
	testkit.AddToList(t, server.Addr, "deposits")
	changes, transfers := watch(t, "--url", url, "--json", "list:deposits"), watch(t, "--url", url, "--transfers", other.Hex()+",list:deposits")
	transfers.await("Watching " + other.Hex() + " and list:deposits.")
	testkit.AddToList(t, server.Addr, "deposits", me)
	block := chain.Add(testkit.Pay(0, testkit.Addr(3), 1), testkit.Pay(0, me, 1e18), testkit.Pay(0, other, 2e18), testkit.Invoke(0, testkit.Token, contracts.Token.Call("mint", me, 1)))

	lines := transfers.awaitLines(3)
	testkit.Contains(t, lines[0], "0xf39f…2266 sent 1 ETH to 0x7099…79c8")
	testkit.Contains(t, lines[1], "0x3c44…93bc received 2 ETH from 0xf39f…2266")
	changes.expectItems(wantOfMe(chain, defaultMode, block))
}

func TestWatchSince(t *testing.T) {
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{})
	ago := func(d time.Duration) testkit.Block {
		return chain.Move(chain.OnAt(chain.Head(), uint64(time.Now().Add(-d).Unix()), testkit.Pay(0, me, 1)))
	}
	blocks := []testkit.Block{ago(60 * time.Hour), ago(40 * time.Hour), ago(2 * time.Hour), ago(time.Minute)}
	whole, late := testkit.Serve(t, chain.WSURL(), "--start-block", "1", "--retain", "100h"), testkit.Serve(t, chain.WSURL(), "--start-block", "3")
	testkit.AwaitHead(t, whole.Addr, chain.Head())
	testkit.AwaitHead(t, late.Addr, chain.Head())
	for since, first := range map[string]int{"1.5h": 3, "2d": 1, "1d12h": 2, "100y": 0} {
		m := []mode{defaultMode, transfersMode}[first%2]
		watch(t, append(m.flags(whole.Addr), "--since", since)...).expectItems(wantOfMe(chain, m, blocks[first:]...))
	}

	// A start that is refused leaves no file to override the next.
	args := append(transfersMode.flags(late.Addr), "--cursor-file", t.TempDir()+"/cursor")
	watchFails(t, "--since goes back further than the server retains; give a shorter time, or --from-block 3", append(args, "--since", "2d")...)
	watchFails(t, "give --from-block 3", append(args, "--from-block", "1")...)
	watch(t, append(args, "--from-block", "3")...).expectItems(wantOfMe(chain, transfersMode, blocks[2:]...))
}
