package clients

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/testkit"
)

var rounds = flag.Int("rounds", 6, "how many rounds of faults the deposit example's soak has")

const byCustomer, byHotWallet = 2, 3

// depositService is examples/deposits, which can be killed and started again.
type depositService struct {
	*program
	t                       *testing.T
	ethpush, addr, database string
}

func startDepositService(t *testing.T, server *testkit.Process) *depositService {
	s := &depositService{t: t, ethpush: server.Addr, addr: testkit.FreeAddr(t), database: filepath.Join(t.TempDir(), "deposits.db")}
	s.start()
	return s
}

func (s *depositService) start() {
	_, port, _ := net.SplitHostPort(s.addr)
	s.program = startPython(s.t, "deposits/deposits.py", "http://"+s.ethpush, s.database, port, testkit.Addr(byHotWallet).Hex())
	s.await("listening")
}

func (s *depositService) kill() {
	testkit.OK(s.t, s.Process.Kill())
	_ = s.wait()
}

// balances has amounts by state and then asset, such as "credited ether".
type balances = testkit.Sums[string]

// has says how the service's balances of an address differ from want, if they do.
func (s *depositService) has(address common.Address, want balances) error {
	_, body := testkit.Get(s.t, s.addr, "/"+address.Hex())
	var byState map[string]map[string]*big.Int
	testkit.OK(s.t, json.Unmarshal([]byte(body), &byState))
	got := balances{}
	for state, assets := range byState {
		for asset, amount := range assets {
			got.Add(state+" "+asset, amount)
		}
	}
	if !maps.EqualFunc(got, want, func(a, b *big.Int) bool { return a.Cmp(b) == 0 }) {
		return fmt.Errorf("%s has %v, want %v", address, got, want)
	}
	return nil
}

// exchange is a chain on which a customer pays deposit addresses, and the hot wallet tops them up.
type exchange struct {
	*testkit.Chain
	*rand.Rand
	t                     *testing.T
	base                  testkit.Block // no re-org abandons it
	counterfeit, feeToken common.Address
	addresses             []common.Address
}

func newExchange(t *testing.T, chain *testkit.Chain) *exchange {
	customer := testkit.Addr(byCustomer)
	e := &exchange{Chain: chain, Rand: rand.New(rand.NewPCG(1, 0)), t: t, counterfeit: crypto.CreateAddress(customer, 0), feeToken: crypto.CreateAddress(customer, 1)}
	e.base = chain.Add(
		testkit.Tx{From: byCustomer, Data: contracts.Counterfeit.Creation}, testkit.Tx{From: byCustomer, Data: contracts.FeeToken.Creation},
		testkit.Invoke(byCustomer, testkit.Token, contracts.Token.Call("mint", customer, 1<<50)),
		testkit.Invoke(byCustomer, e.feeToken, contracts.FeeToken.Call("mint", customer, 1<<50)),
	)
	return e
}

// payments returns one of each kind.
func (e *exchange) payments(to common.Address) []testkit.Tx {
	amount := 10 + e.IntN(1000)
	transfer := contracts.Token.Call("transfer", to, amount)
	return []testkit.Tx{
		testkit.Pay(byCustomer, to, 1<<62), // a few of these overflow 64 bits
		testkit.Invoke(byCustomer, testkit.Forwarder, contracts.Forwarder.Call("pay", to)).Paying(int64(amount)),
		testkit.Withdraw(to, uint64(amount)),
		testkit.Pay(byHotWallet, to, int64(amount)),
		testkit.Invoke(byCustomer, testkit.Token, transfer), testkit.Invoke(byCustomer, e.counterfeit, transfer), testkit.Invoke(byCustomer, e.feeToken, transfer),
	}
}

// reorg replaces up to depth blocks with a longer branch, in which each block pays a few of the newest addresses.
func (e *exchange) reorg(depth int) {
	block := e.Chain.Chain().GetBlockByNumber(uint64(max(int(e.Head().NumberU64())-depth, int(e.base.NumberU64()))))
	for range depth + 1 {
		var txs []testkit.Tx
		for _, to := range e.addresses[max(0, len(e.addresses)-3):] {
			payments := e.payments(to)
			txs = append(txs, payments[e.IntN(len(payments))])
		}
		block = e.On(block, txs...)
	}
	e.Move(block)
}

// books returns what the node says of each address at its head: its ether less the top-ups, its
// balance of the honest token, and what the other two have logged for it.
func (e *exchange) books() map[common.Address]balances {
	books, state := map[common.Address]balances{}, e.State(e.Head())
	for _, a := range e.addresses {
		call := map[string]any{"to": testkit.Token, "data": hexutil.Bytes(contracts.Token.Call("balanceOf", a))}
		books[a] = balances{}
		books[a].Add("credited ether", state.GetBalance(a).ToBig())
		books[a].Add("credited "+hexutil.Encode(testkit.Token[:]), testkit.Result[common.Hash](e.t, e.NodeAddr(), "eth_call", call, "latest").Big())
	}
	for _, block := range e.Path(e.base, e.Head()) {
		for i, receipt := range e.Chain.Chain().GetReceiptsByHash(block.Hash()) {
			switch tx := block.Transactions()[i]; {
			case testkit.Must(types.Sender(types.LatestSigner(e.Rules()), tx)) == testkit.Addr(byHotWallet):
				books[*tx.To()].Add("credited ether", new(big.Int).Neg(tx.Value()))
			case *tx.To() == e.counterfeit, *tx.To() == e.feeToken:
				log := receipt.Logs[0]
				books[common.BytesToAddress(log.Topics[2][:])].Add("held "+hexutil.Encode(log.Address[:]), new(big.Int).SetBytes(log.Data))
			}
		}
	}
	return books
}

func (e *exchange) awaitBooks(service *depositService) {
	e.t.Helper()
	for address, want := range e.books() {
		testkit.Await(e.t, func() error { return service.has(address, want) })
	}
}

// TestSoakOfTheDepositExample is short by default; `make soak` runs it at length.
func TestSoakOfTheDepositExample(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chain, server := serve(t, "--webhook-allow", "127.0.0.1")
	e, service := newExchange(t, chain), startDepositService(t, server)
	var serverKills, serviceKills, reorgs, edits int
	handOut := func() common.Address {
		address := testkit.Addresses(len(e.addresses), 1)[0]
		testkit.AddToList(t, server.Addr, "deposits", address)
		edits++
		return address
	}
	for round := range *rounds {
		e.addresses = append(e.addresses, handOut())
		e.Add(e.payments(e.addresses[round])...)
		time.Sleep(time.Duration(e.IntN(30_000)) * time.Microsecond) // so that a kill strikes at some point in the block's delivery
		killServer, killService := round%3 != 0, round%3 != 1
		if killServer {
			server.Kill()
			serverKills++
		}
		if killService {
			service.kill()
			serviceKills++
		}
		e.reorg(1 + e.IntN(3))
		reorgs++
		if killServer {
			server.Start()
			server.AwaitListening()
		}
		if killService {
			service.start()
		}
		if round%2 == 1 {
			e.awaitBooks(service)
		}
	}

	// An address leaves the list, and a re-org still takes back what it was paid. The one before it keeps one payment of each kind.
	e.Add(e.payments(e.addresses[*rounds-1])...)
	retired := handOut()
	e.addresses = slices.Insert(e.addresses, 0, retired)
	e.Add(e.payments(retired)...)
	e.awaitBooks(service)
	testkit.RemoveFromList(t, server.Addr, "deposits", retired)
	e.reorg(1)
	e.awaitBooks(service)
	testkit.Equal(t, "the number of webhooks", []int{len(testkit.Result[[]any](t, server.Addr, "ethpush_getWebhooks"))}, 1)
	t.Logf("the balances of %d addresses are the chain's, after %d kills of the server, %d of the example, %d re-orgs and %d edits of the list",
		len(e.addresses), serverKills, serviceKills, reorgs+1, edits+1)
}

func TestTheDepositExampleTakesOnlySignedMessagesAndEachOnce(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	_, server := serve(t, "--webhook-allow", "127.0.0.1")
	service := startDepositService(t, server)
	const readKey = `import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute("SELECT hex(key) FROM secret").fetchone())`
	key := common.FromHex(strings.TrimSpace(testkit.Run(t, "", "python3", "-c", readKey, service.database)))
	post := func(key []byte, id string, removed bool, wantStatus int, wantWei int64) {
		t.Helper()
		body := fmt.Sprintf(`{"data":{"items":[{"id":"1","kind":"withdrawal","from":null,"to":"%#x","amount":"0x7","removed":%t}]}}`, me, removed)
		req, now := testkit.Must(http.NewRequestWithContext(testkit.Context(t), http.MethodPost, "http://"+service.addr, strings.NewReader(body))), time.Now()
		req.Header.Set("webhook-id", id)
		req.Header.Set("webhook-timestamp", strconv.FormatInt(now.Unix(), 10))
		if key != nil { // second, as after a rotation
			req.Header.Set("webhook-signature", "v1,AAAA "+testkit.Must(testkit.Must(standardwebhooks.NewWebhookRaw(key)).Sign(id, now, []byte(body))))
		}
		reply := testkit.Must(http.DefaultClient.Do(req))
		reply.Body.Close()
		testkit.Equal(t, "the status", []int{reply.StatusCode}, wantStatus)
		want := balances{}
		want.Add("credited ether", big.NewInt(wantWei))
		testkit.OK(t, service.has(me, want))
	}
	post(nil, "a", false, http.StatusUnauthorized, 0)
	post(key[1:], "a", false, http.StatusUnauthorized, 0)
	post(key, "a", false, http.StatusOK, 7)
	post(key, "a", false, http.StatusOK, 7)
	post(key, "b", true, http.StatusOK, 0)
	service.kill()
	service.start()
	post(key, "a", false, http.StatusOK, 0) // late, from a leader that had been paused
	post(key, "c", false, http.StatusOK, 7) // the chain has returned to that block
	post(key, "d", false, http.StatusOK, 7) // the webhook was moved back
}
