package clients

import (
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

var payee = common.Address{0xaa}

// payment is what an account sends first, and bid > 1 its speed-up.
func payment(account int, nonce uint64, bid int64) *types.Transaction {
	return signed(testkit.Pay(account, payee, 5), nonce, bid)
}

// carrying is a payment with authorizations.
func carrying(account int, nonce uint64, auths ...types.SetCodeAuthorization) *types.Transaction {
	return signed(testkit.Pay(account, payee, 5), nonce, 1, auths...)
}

func TestWaiting(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	script := start(t, app(t), "node", "wait.js")
	script.await("\n")
	for name, c := range map[string]struct {
		test   func(*waitRig)
		pruned bool
	}{
		"the reason is viem's":                {test: reasonsAreViems},
		"a call to oneself cancels nothing":   {test: selfCallIsNoCancellation},
		"never shown":                         {test: neverShown},
		"shown late":                          {test: shownLate},
		"mined before the journal":            {test: minedBeforeTheJournal},
		"mined before the state":              {test: minedBeforeTheState, pruned: true},
		"authorizations":                      {test: authorizations},
		"invalid authorizations":              {test: invalidAuthorizations},
		"a creation uses the nonce":           {test: creationUsesTheNonce},
		"re-orgs":                             {test: reorgsUndoReplacements},
		"a finality deeper than the state":    {test: finalityBeyondTheState},
		"a node that lags":                    {test: laggingNode},
		"a node on another branch":            {test: nodeOnAnotherBranch},
		"a node without an index of receipts": {test: nodeWithoutAnIndex},
		"a node that won't give nonces":       {test: nodeWithoutNonces},
		"a server without reads":              {test: serverWithoutReads},
		"a server that fails":                 {test: failingServer},
		"one call a block":                    {test: oneCallABlock},
		"the wrong nonce":                     {test: wrongNonce},
	} {
		t.Run(name, func(t *testing.T) {
			r := &waitRig{Chain: testkit.NewChain(t, devnet.Config{Pruned: c.pruned}), t: t, script: script.lines()[0]}
			r.Add()
			r.serve()
			c.test(r)
		})
	}
}

func reasonsAreViems(r *waitRig) {
	create := func(account int) testkit.Tx { return testkit.Tx{From: account, Data: []byte{0}} }
	pay := func(account int) testkit.Tx { return testkit.Pay(account, payee, 5) }
	for _, c := range []struct {
		how           string
		first, second testkit.Tx
	}{
		{"repriced", pay(0), pay(0)},
		{"repriced", create(1), create(1)},
		{"repriced", testkit.Pay(2, testkit.Addr(2), 0), testkit.Pay(2, testkit.Addr(2), 0)},
		{"cancelled", pay(3), testkit.Pay(3, testkit.Addr(3), 0)},
		{"replaced", pay(4), testkit.Pay(4, testkit.Addr(4), 1)},
		{"replaced", pay(5), testkit.Pay(5, payee, 6)},
		{"replaced", pay(6), testkit.Pay(6, me, 5)},
		{"replaced", pay(7), testkit.Invoke(7, payee, []byte{1}).Paying(5)},
		{"mined", pay(8), testkit.Tx{}},
	} {
		tx := r.send(signed(c.first, 0, 1))
		w := r.andViem(r.wait(byHash(tx)), byHash(tx)).awaitShown()
		if c.how != "mined" {
			tx = r.send(signed(c.second, 0, 2))
		}
		w.expect(ends(c.how, tx, testkit.Must(r.Mine())))
	}
}

// Here ethers says "replaced", and viem "cancelled". It is how a delegated account runs a batch.
func selfCallIsNoCancellation(r *waitRig) {
	batch := signed(testkit.Invoke(0, testkit.Addr(0), []byte{1}), 0, 2)
	r.wait(withCall(payment(0, 0, 1))).expect(ends("replaced", batch, r.mine(batch)))
}

func neverShown(r *waitRig) {
	first, faster, cancel := payment(0, 0, 1), payment(0, 0, 2), signed(testkit.Pay(1, testkit.Addr(1), 0), 0, 2)
	all := []*waits{r.wait(withCall(first)), r.wait(byBoth(first)), r.wait(byNonce(0, 0)), r.wait(byBoth(faster)), r.wait(byBoth(payment(1, 0, 1)))}
	for _, w := range all {
		w.awaitCheck(r.Head())
	}
	block := r.mine(cancel, faster, payment(0, 1, 1))
	all[0].expect(ends("repriced", faster, block))
	all[1].expect(ends("replaced", faster, block))
	all[2].expect(ends("used", faster, block))
	all[3].expect(ends("mined", faster, block))
	all[4].expect(ends("cancelled", cancel, block))
}

// No block comes while the node has the first transaction.
func shownLate(r *waitRig) {
	first := payment(0, 0, 1)
	w := r.wait(byHash(first)).await(2, "eth_getTransactionByHash", "null")
	r.send(first)
	w.awaitShown()
	faster := r.send(payment(0, 0, 2))
	w.expect(ends("repriced", faster, testkit.Must(r.Mine())))
}

func minedBeforeTheJournal(r *waitRig) {
	var blocks []testkit.Block
	for nonce := range uint64(12) {
		blocks = append(blocks, r.mine(payment(0, nonce, 2)))
	}
	r.serve("--start-block", "13")
	for _, nonce := range []uint64{0, 3, 4, 10, 11} {
		r.wait(withCall(payment(0, nonce, 1))).expect(ends("repriced", payment(0, nonce, 2), blocks[nonce]))
	}
	r.wait(byBoth(payment(0, 5, 2))).expect(ends("mined", payment(0, 5, 2), blocks[5]))
}

func minedBeforeTheState(r *waitRig) {
	old := r.mine(payment(1, 0, 2))
	own, sponsor := carrying(0, 3, authorization(0, 4, 0)), carrying(2, 0, authorization(3, 0, 0))
	journaled := r.mine(payment(0, 0, 2), payment(0, 1, 2), payment(0, 2, 2), own, payment(0, 5, 2), sponsor)
	for range 130 {
		r.mine()
	}
	r.serve("--start-block", "3")
	for _, nonce := range []uint64{0, 2, 5} {
		r.wait(withCall(payment(0, nonce, 1))).expect(ends("repriced", payment(0, nonce, 2), journaled))
	}
	r.wait(withCall(payment(0, 4, 1))).expect(ends("replaced", own, journaled).byAuthorization())
	r.wait(byNonce(3, 0)).expect(ending{How: "not found"})
	r.wait(byBoth(payment(1, 0, 1))).expect(ending{How: "not found"})
	r.wait(byBoth(payment(1, 0, 2))).expect(ends("mined", payment(1, 0, 2), old))

	// geth lacks this method, so its answer by hash is played back.
	indexed := string(testkit.Result[json.RawMessage](r.t, r.server.Addr, "eth_getTransactionByHash", payment(1, 0, 2).Hash()))
	r.fault = func() nodes.Fault {
		return nodes.Edit("eth_getTransactionBySenderAndNonce", func(c *nodes.Call) { c.Answer(indexed) })
	}
	r.wait(withCall(payment(1, 0, 1))).expect(ends("repriced", payment(1, 0, 2), old))
}

func authorizations(r *waitRig) {
	sponsor, own := carrying(9, 0, authorization(0, 0, devnet.ChainID)), carrying(1, 0, authorization(1, 1, 0), authorization(1, 2, 0))
	// Account 2's nonce 1 comes too early, in time, and too late.
	early, first, inTime, late := carrying(9, 1, authorization(2, 1, 0)), carrying(9, 2, authorization(2, 0, 0)), carrying(9, 3, authorization(2, 1, 0)), carrying(9, 4, authorization(2, 1, 0))
	pending := r.wait(byHash(r.send(payment(0, 0, 1)))).awaitShown()
	block := r.mine(sponsor, own, early, first, inTime, late)
	pending.expect(ends("replaced", sponsor, block).byAuthorization())
	// The transaction that carries it makes the same call, but is no repricing.
	r.wait(withCall(payment(1, 2, 1))).expect(ends("replaced", own, block).byAuthorization())
	r.wait(byNonce(1, 0)).expect(ends("used", own, block))
	r.wait(byNonce(2, 1)).expect(ends("used", inTime, block).byAuthorization())
}

func invalidAuthorizations(r *waitRig) {
	highS, badV := authorization(0, 0, 0), authorization(0, 0, 0)
	highS.S.Sub(uint256.MustFromBig(crypto.S256().Params().N), &highS.S)
	highS.V ^= 1
	badV.V += 27
	invalid := []types.SetCodeAuthorization{authorization(0, 0, 1), authorization(0, 1, 0), authorization(1, 0, 0), highS, badV, {}}
	w := r.wait(withCall(payment(0, 0, 1)))
	w.awaitCheck(r.mine(carrying(9, 0, invalid...)))
	faster := payment(0, 0, 2)
	w.expect(ends("repriced", faster, r.mine(carrying(9, 1, invalid...), faster, carrying(9, 2, authorization(0, 0, 0)))))
}

// A delegated account's nonce also goes up when its code creates a contract, which no block's body shows.
// The authorization that follows it is then skipped.
func creationUsesTheNonce(r *waitRig) {
	creator := crypto.CreateAddress(testkit.Addr(9), 0)
	r.Add(testkit.Tx{From: 9, Data: common.FromHex("635f5f5ff05f526004601cf3")}) // its code is CREATE(0, 0, 0)
	r.Add(testkit.Tx{From: 0, To: &payee, Delegate: &creator})
	w := r.wait(byBoth(payment(0, 2, 1)))
	r.mine(signed(testkit.Pay(9, testkit.Addr(0), 0), 1, 1), carrying(9, 2, authorization(0, 2, 0)))
	w.expect(ending{How: "not found"})

	block := r.Add(testkit.Tx{From: 0, To: &payee, Delegate: new(common.Address)})
	r.wait(byNonce(0, 4)).expect(ends("used", block.Transactions()[0], block).byAuthorization())
}

func reorgsUndoReplacements(r *waitRig) {
	fork := r.Grow(2)[1]
	testkit.AwaitHead(r.t, r.server.Addr, fork)
	first, cancel := r.send(payment(0, 0, 1)), signed(testkit.Pay(1, testkit.Addr(1), 0), 0, 3)
	original, other := r.wait(byHash(first).atDepth(2)).awaitShown(), r.wait(withCall(payment(1, 0, 1)).atDepth(2))
	r.mine(payment(0, 0, 2), payment(1, 0, 2))
	r.mine()
	original.awaitCheck(fork)
	other.awaitCheck(fork)

	block := r.on(r.On(fork), first, cancel)
	r.Grow(2)
	original.expect(ends("mined", first, block))
	other.expect(ends("cancelled", cancel, block))
}

// The replacement is then found near the head, and must not count until it is deep enough.
func finalityBeyondTheState(r *waitRig) {
	r.prepare = func(p *nodes.Proxy) []string {
		p.Imitate(nodes.Profile{States: nodes.History{Keeps: 3, Gone: nodes.Reply{Code: api.CodeInternal, Message: "state at block #{number} is pruned"}}})
		return nil
	}
	fork := r.Grow(5)[4]
	testkit.AwaitHead(r.t, r.server.Addr, fork)
	w := r.wait(withCall(payment(0, 0, 1)).atDepth(4)).awaitCheck(fork)
	undone := payment(0, 0, 2)
	r.mine(undone)
	w.await(1, "eth_getTransactionReceipt", undone.Hash().Hex())

	sponsor := carrying(9, 0, authorization(0, 0, 0))
	block := r.on(r.Branch(fork, 4)[3], sponsor)
	w.await(1, "eth_getCode", block.Hash().Hex()) // the last call that needs its state
	r.Grow(4)
	w.expect(ends("replaced", sponsor, block).byAuthorization())
}

// askingInstead returns a fault that has another node answer for the server's, for the first calls that name a block.
func askingInstead(t *testing.T, other *testkit.Chain, calls int32) func() nodes.Fault {
	node := other.Attach()
	t.Cleanup(node.Close)
	return func() nodes.Fault {
		var seen atomic.Int32
		return func(x *nodes.Exchange) {
			c := x.Calls[0]
			if !strings.HasPrefix(c.Method, "eth_getBlock") && !strings.HasPrefix(c.Method, "eth_getTransaction") || seen.Add(1) > calls {
				return
			}
			var params []any
			var result json.RawMessage
			_ = json.Unmarshal(c.Params, &params)
			if err := node.Call(&result, c.Method, params...); err != nil {
				c.Fail(api.CodeNotFound, err.Error())
			} else {
				c.Answer(string(result))
			}
		}
	}
}

// twin returns another node with the same blocks.
func (r *waitRig) twin() *waitRig {
	twin := &waitRig{Chain: testkit.NewChain(r.t, devnet.Config{}), t: r.t}
	testkit.OK(r.t, twin.Insert(r.Path(r.Chain.Chain().Genesis(), r.Head())...))
	twin.Move(r.Head())
	return twin
}

// No later block comes to put a wrong answer right.
func laggingNode(r *waitRig) {
	r.fault = askingInstead(r.t, r.twin().Chain, 3)
	faster := payment(0, 0, 2)
	block := r.mine(faster)
	testkit.AwaitHead(r.t, r.server.Addr, block)
	repriced, mined, used := r.wait(withCall(payment(0, 0, 1))), r.wait(byHash(faster)), r.wait(byNonce(0, 0))
	repriced.expect(ends("repriced", faster, block))
	mined.expect(ends("mined", faster, block))
	used.expect(ends("used", faster, block))
}

// The other node has the server's block too, but its own chain has another use of the nonce.
func nodeOnAnotherBranch(r *waitRig) {
	twin, first := r.twin(), payment(0, 0, 1)
	twin.mine(payment(0, 0, 2))
	block := r.mine(first)
	testkit.OK(r.t, twin.Insert(block))
	testkit.AwaitHead(r.t, r.server.Addr, block)
	r.fault = askingInstead(r.t, twin.Chain, 6)
	used, replaced := r.wait(byNonce(0, 0)), r.wait(withCall(payment(0, 0, 2)))
	used.expect(ends("used", first, block))
	replaced.expect(ends("repriced", first, block))
}

func nodeWithoutAnIndex(r *waitRig) {
	r.fault = func() nodes.Fault {
		return nodes.Edit("eth_getTransactionReceipt", func(c *nodes.Call) { c.Answer("null") })
	}
	tx := payment(0, 0, 1)
	block := r.mine(payment(1, 0, 1), tx, payment(2, 0, 1))
	testkit.AwaitHead(r.t, r.server.Addr, block)
	r.wait(byBoth(tx)).expect(ends("mined", tx, block))
}

func nodeWithoutNonces(r *waitRig) {
	r.fault = failing("eth_getTransactionCount", api.CodeMethodNotFound, "no such method")
	r.wait(byNonce(0, 0)).expectError("no such method")
	tx := r.send(payment(0, 0, 1))
	w := r.wait(byHash(tx)).await(2, "eth_getTransactionCount")
	w.expect(ends("mined", tx, r.mine(tx)))
}

func serverWithoutReads(r *waitRig) {
	r.fault = failing("ethpush_read", api.CodeMethodNotFound, "the method ethpush_read does not exist")
	w := r.wait(byHash(r.send(payment(0, 0, 1)))).awaitShown()
	faster := r.send(payment(0, 0, 2))
	w.expect(ends("repriced", faster, testkit.Must(r.Mine())))
}

// The first server goes on streaming, but has lost its node.
func failingServer(r *waitRig) {
	broken := nodes.NewProxy(r.t, "http://"+r.server.Addr)
	broken.SetFault(failing("eth_getTransactionCount", api.CodeInternal, "the upstream failed")())
	r.prepare = func(*nodes.Proxy) []string { return []string{broken.HTTPURL()} }
	faster := payment(0, 0, 2)
	r.wait(withCall(payment(0, 0, 1))).expect(ends("repriced", faster, r.mine(faster)))
}

func oneCallABlock(r *waitRig) {
	w := r.wait(byHash(r.send(payment(0, 0, 1)))).awaitCheck(r.Head())
	passedOn := func(one *runningWait) int { return one.count("eth_getBlock") + one.count("eth_getTransaction") }
	var before []int
	for _, one := range w.all {
		before = append(before, passedOn(one))
	}
	for nonce := range uint64(5) {
		w.awaitCheck(r.mine(payment(1, nonce, 1)))
	}
	for i, one := range w.all {
		testkit.Equal(r.t, "the calls of "+one.name, []int{passedOn(one) - before[i]}, 5)
	}
}

func wrongNonce(r *waitRig) {
	r.mine(payment(0, 0, 1))
	j := byBoth(r.send(payment(0, 1, 1)))
	j.Nonce = 0
	r.wait(j).expectError("doesn't go with that sender and nonce", "has nonce 1")
}
