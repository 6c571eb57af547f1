package manual

import (
	"cmp"
	"maps"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/webhooktest"
)

const byHotWallet, topUp = 1, 7

// ledger is the exchange's database.
type ledger struct {
	credited, held map[string]testkit.Transfer
	cursor         string
}

func (l ledger) backup() ledger { return ledger{maps.Clone(l.credited), maps.Clone(l.held), l.cursor} }

type exchange struct {
	*recipe
	ledger
	feeToken  common.Address
	tokens    []string // the placeholders and their values
	addresses []common.Address
}

func newExchange(r *recipe) *exchange {
	e := &exchange{recipe: r, ledger: ledger{credited: map[string]testkit.Transfer{}, held: map[string]testkit.Transfer{}}, feeToken: r.deploy(contracts.FeeToken)}
	e.tokens = []string{"<a token>", testkit.Token.Hex(), "<another token>", e.feeToken.Hex()}
	r.extend(invoke(0, e.feeToken, "mint", payer, 1000))
	e.handOut()
	return e
}

func (e *exchange) handOut() {
	address := testkit.Addresses(len(e.addresses), 1)[0]
	result[any](e.t, e.server.Addr, e.request("ethpush_addToList", "<address>", address.Hex()))
	e.addresses = append(e.addresses, address)
}

// deposit pays the newest address in every way, in a block that wins a re-org and becomes final. The blocks beside it and after it pay too.
func (e *exchange) deposit() testkit.Block {
	to, fork := e.addresses[len(e.addresses)-1], e.Head()
	e.extend(testkit.Pay(0, to, 1000))
	final := e.follow(e.On(fork,
		testkit.Pay(0, to, 1), testkit.Pay(byHotWallet, to, topUp), testkit.Withdraw(to, 3),
		testkit.Invoke(0, testkit.Forwarder, contracts.Forwarder.Call("pay", to)).Paying(20),
		invoke(0, testkit.Token, "mint", to, 5), invoke(0, testkit.OtherToken, "mint", to, 6), invoke(0, e.feeToken, "transfer", to, 100)))
	e.SetFinalized(final)
	e.extend(testkit.Pay(0, testkit.Addr(2), 1))
	return final
}

// commit is steps 4 and 5.
func (e *exchange) commit(items []testkit.Item, cursor string) {
	for _, it := range items {
		switch t := testkit.Must(it.Transfer()); {
		case it.Removed:
			e.t.Fatalf("a final transfer was removed: %s", it)
		case t.From != nil && *t.From == testkit.Addr(byHotWallet):
		case t.Kind != "adjustment" && (t.Token == nil || t.Backing == "exact"):
			e.credited[t.ID] = t
		default:
			e.held[t.ID] = t
		}
	}
	e.cursor = cursor
}

// audit compares the ledger with the node's final balances.
func (e *exchange) audit() {
	type account struct{ holder, token common.Address }
	sum := func(transfers map[string]testkit.Transfer) testkit.Sums[account] {
		sums := testkit.Sums[account]{}
		for _, t := range transfers {
			sums.Add(account{*t.To, *cmp.Or(t.Token, &common.Address{})}, t.Amount.ToInt())
		}
		return sums
	}
	credited, held := testkit.Sums[account]{}, testkit.Sums[account]{}
	for _, a := range e.addresses {
		credited.Add(account{holder: a}, new(big.Int).Sub(e.balance(a, "finalized"), big.NewInt(topUp)))
		credited.Add(account{a, testkit.Token}, e.balanceOf(testkit.Token, a, "finalized"))
		held.Add(account{a, e.feeToken}, big.NewInt(100))
		e.equal("what the token with a fee delivered", e.balanceOf(e.feeToken, a, "finalized"), 90)
	}
	e.equal("what is credited", sum(e.credited), credited)
	e.equal("what is held", sum(e.held), held)
}

// hasLastDeposit reports whether items have the withdrawal that ends a block of deposits.
func hasLastDeposit(block testkit.Block, items []testkit.Item) bool {
	return slices.ContainsFunc(items, func(it testkit.Item) bool { return it.Block == block.Hash() && it.Fields()["kind"] == "withdrawal" })
}

func exchangeByWebhook(r *recipe) {
	e, inbox := newExchange(r), webhooktest.NewInbox(r.t)
	w := result[webhooktest.Webhook](r.t, r.server.Addr, r.request("ethpush_createWebhook", append(e.tokens, "<your service's URL>", inbox.URL)...))
	take := func() *webhooktest.Try {
		try := inbox.Next()
		if !try.SignedWith(w.Secret) {
			r.t.Fatal("a message has a wrong signature")
		}
		e.commit(try.Items(), try.Data.Cursor)
		return try
	}
	receive := func(final testkit.Block) {
		for !hasLastDeposit(final, take().Accept().Items()) {
		}
		e.audit()
	}

	// Both sides fail between the commit and its answer.
	first := e.deposit()
	take()
	r.crash()
	receive(first)

	backup := e.backup()
	e.handOut()
	second := e.deposit()
	receive(second)
	e.ledger = backup
	result[any](r.t, r.server.Addr, r.request("ethpush_updateWebhook", "<webhook id>", w.ID, "<cursor>", e.cursor))
	receive(second)
}

func exchangeByReads(r *recipe) {
	e := newExchange(r)
	next := func() request { return r.request("ethpush_read", append(e.tokens, "<cursor>", e.cursor)...) }
	receive := func(final testkit.Block) {
		for page := (testkit.Page{}); !hasLastDeposit(final, page.Items); {
			page = r.read(next())
			e.commit(page.Items, page.Cursor)
		}
		e.audit()
	}
	opening := next()
	delete(opening.filter(), "cursor")
	delete(opening.filter(), "wait")
	e.cursor = r.read(opening).Cursor

	receive(e.deposit())
	e.handOut()
	second := e.deposit()
	r.read(next()) // its reply is lost
	r.crash()
	receive(second)
}
