package manual

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
)

const recipesPage = "docs/recipes.md"

// recipes has the tests that follow each recipe, by its heading. Between them they must use all its JSON.
var recipes = map[string][]func(*recipe){
	"An exchange: credit deposits":  {exchangeByWebhook, exchangeByReads},
	"A wallet: history, then live":  {walletHistoryThenLive, walletTokens, walletWaiting},
	"An indexer: a token's holders": {indexerOfAToken, indexerOfAFeeToken, indexerOfEachLayout, indexerOfAConstantHolder},
}

func TestRecipes(t *testing.T) {
	t.Parallel()
	p, _ := pageAt(recipesPage)
	receivers := flagValue(testkit.Must(findBlock(recipesPage, "ethpush serve")).commands()[0], "--webhook-allow")
	for heading, tests := range recipes {
		t.Run(heading, func(t *testing.T) {
			t.Parallel()
			var values []string
			for _, b := range p.blocks {
				if b.section == heading && b.lang == "json" {
					values = append(values, b.values(t)...)
				}
			}
			used := map[string]bool{}
			for _, test := range tests {
				chain := testkit.NewChain(t, devnet.Config{})
				twoHoursAgo := uint64(time.Now().Add(-2 * time.Hour).Unix())
				chain.SetFinalized(chain.Move(chain.OnAt(chain.Head(), twoHoursAgo, testkit.Pay(0, wallet, 1))))
				r := &recipe{Chain: chain, t: t, server: testkit.Serve(t, chain.WSURL(), "--webhook-allow", receivers), values: values, used: used}
				r.follow(chain.Head())
				test(r)
				r.server.Kill()
			}
			for _, value := range values {
				if !used[value] {
					t.Errorf("no test uses %s", value)
				}
			}
		})
	}
}

// recipe is a chain, a server, and the JSON of one recipe.
type recipe struct {
	*testkit.Chain
	t      *testing.T
	server *testkit.Process
	values []string
	used   map[string]bool
}

// value returns the recipe's first JSON value that has some text. fill is placeholders and their values in turn.
func (r *recipe) value(text string, fill ...string) string {
	r.t.Helper()
	i := slices.IndexFunc(r.values, func(value string) bool { return strings.Contains(value, text) })
	if i < 0 {
		r.t.Fatalf("the recipe has no JSON with %s", text)
	}
	r.used[r.values[i]] = true
	return strings.NewReplacer(fill...).Replace(r.values[i])
}

func (r *recipe) request(text string, fill ...string) request {
	r.t.Helper()
	return decode[request](r.value(text, fill...))
}

// filter returns the filter of a request for a stream, to be changed.
func (r request) filter() map[string]any { return r.Params[1].(map[string]any) }

func (r *recipe) read(read request) testkit.Page {
	r.t.Helper()
	return testkit.Must(testkit.ParsePage(result[json.RawMessage](r.t, r.server.Addr, read)))
}

// follow moves the head, and waits for the server to do the same.
func (r *recipe) follow(head testkit.Block) testkit.Block {
	r.t.Helper()
	testkit.AwaitHead(r.t, r.server.Addr, r.Move(head))
	return head
}

func (r *recipe) extend(txs ...testkit.Tx) testkit.Block {
	r.t.Helper()
	return r.follow(r.On(r.Head(), txs...))
}

// crash is kill -9, and a new start.
func (r *recipe) crash() {
	r.server.Kill()
	r.server.Start()
	r.server.AwaitListening()
}

func (r *recipe) deploy(contract *contracts.Contract) common.Address {
	address := crypto.CreateAddress(payer, r.State(r.Head()).GetNonce(payer))
	r.extend(testkit.Tx{Data: contract.Creation})
	return address
}

// invoke calls a token by the ABI of ERC-20, with `mint`.
func invoke(from int, token common.Address, method string, args ...any) testkit.Tx {
	return testkit.Invoke(from, token, contracts.Token.Call(method, args...))
}

// balanceOf asks the node.
func (r *recipe) balanceOf(token, holder common.Address, block any) *big.Int {
	r.t.Helper()
	call := map[string]any{"to": token, "data": hexutil.Bytes(contracts.Token.Call("balanceOf", holder))}
	return testkit.Result[common.Hash](r.t, r.NodeAddr(), "eth_call", call, block).Big()
}

// balance asks the node.
func (r *recipe) balance(account common.Address, block any) *big.Int {
	r.t.Helper()
	return testkit.Result[*hexutil.Big](r.t, r.NodeAddr(), "eth_getBalance", account, block).ToInt()
}

func (r *recipe) equal(what string, got, want any) {
	r.t.Helper()
	testkit.Equal(r.t, what, []string{fmt.Sprint(got)}, fmt.Sprint(want))
}
