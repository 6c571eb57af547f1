package manual

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/testkit"
)

const byWallet = 7

// history is what a wallet keeps.
type history struct {
	transfers map[string]testkit.Transfer
	cursor    string
	removals  int
}

// apply is step 3.
func (h *history) apply(items []testkit.Item) {
	for _, it := range items {
		h.cursor = it.Cursor
		switch t := testkit.Must(it.Transfer()); {
		case it.Marker:
		case it.Removed:
			delete(h.transfers, t.ID)
			h.removals++
		default:
			h.transfers[t.ID] = t
		}
	}
}

// net returns what the wallet has gained of a token, or with the zero address of ether.
func (h *history) net(token common.Address) *big.Int {
	net := new(big.Int)
	for _, t := range h.transfers {
		t.EachSide(func(account common.Address, gain *big.Int) {
			if account == wallet && *cmp.Or(t.Token, &common.Address{}) == token {
				net.Add(net, gain)
			}
		})
	}
	return net
}

func (r *recipe) lastHour() request {
	return r.request("fromTime", "<address>", wallet.Hex(), "<an hour ago>", time.Now().Add(-time.Hour).Format(time.RFC3339))
}

func walletHistoryThenLive(r *recipe) {
	h := &history{transfers: map[string]testkit.Transfer{}}
	activity := []testkit.Tx{
		testkit.Pay(0, wallet, 100), testkit.Pay(byWallet, payer, 30), invoke(0, testkit.Token, "mint", wallet, 9),
		invoke(byWallet, testkit.Token, "transfer", payer, 2), invoke(byWallet, testkit.Token, "transfer", payer, 1000), // the last one fails
	}
	// reorg replaces the head with a block that pays less.
	reorg := func() testkit.Block { return r.follow(r.On(r.Block(r.Head().ParentHash()), activity[1:]...)) }
	audit := func(removals int) {
		r.t.Helper()
		r.equal("the ether", h.net(common.Address{}), new(big.Int).Sub(r.balance(wallet, "latest"), r.balance(wallet, "0x1"))) // block 1 is older than an hour
		r.equal("the token", h.net(testkit.Token), r.balanceOf(testkit.Token, wallet, "latest"))
		if h.removals < removals {
			r.t.Errorf("there were %d removals, want at least %d", h.removals, removals)
		}
		h.removals = 0
	}

	// The first page ends within a block, which is then abandoned.
	r.extend(activity...)
	r.extend(slices.Repeat([]testkit.Tx{testkit.Withdraw(wallet, 1)}, 120)...)
	read := r.lastHour()
	page := r.read(read)
	h.apply(page.Items)
	for reorg(); page.More; h.apply(page.Items) {
		read.filter()["cursor"] = page.Cursor
		page = r.read(read)
	}
	h.cursor = page.Cursor
	audit(90)

	subscribe := func() *testkit.Feed {
		return r.request(`"progress"`, "<address>", wallet.Hex(), "<cursor>", h.cursor).open(r.t, r.server.Addr)
	}
	between := r.extend(activity...)
	feed := subscribe()
	h.apply(feed.Until(r.t, between))
	audit(0)
	h.apply(feed.Until(r.t, reorg()))
	audit(1)

	h.apply(feed.Until(r.t, r.extend(activity...)))
	feed.Close()
	r.crash()
	whileAway := reorg()
	h.apply(subscribe().Until(r.t, whileAway))
	audit(1)
}

func walletTokens(r *recipe) {
	token, counterfeit, nameless := r.deploy(contracts.Token), r.deploy(contracts.Counterfeit), r.deploy(contracts.FeeToken)
	r.extend(invoke(0, token, "mint", wallet, 1), invoke(0, counterfeit, "transfer", wallet, 1), invoke(0, nameless, "mint", wallet, 1))
	var rows []string
	for _, it := range r.read(r.lastHour()).Items {
		t := testkit.Must(it.Transfer())
		ask := func(method string) any {
			call := r.request(hexutil.Encode(contracts.Token.Call(method)), "<token>", t.Token.Hex())
			var answer hexutil.Bytes
			if err := testkit.Call(r.t.Context(), testkit.HTTP(r.server.Addr), &answer, call.Method, call.Params...); err != nil {
				return "?"
			}
			return testkit.Must(contracts.Token.ABI.Unpack(method, answer))[0]
		}
		rows = append(rows, fmt.Sprintf("%v %v %s", ask("symbol"), ask("decimals"), t.Backing))
	}
	testkit.Equal(r.t, "the tokens", rows, "DEMO 18 exact", "DEMO 18 none", "? ? exact")
}

func walletWaiting(r *recipe) {
	fork, tx := r.Head(), testkit.Pay(byWallet, payer, 1)
	noted := testkit.Result[string](r.t, r.server.Addr, "eth_blockNumber")
	mined := r.extend(tx)
	r.extend()
	feed := r.request("transactionHashes", "<hash>", mined.Transactions()[0].Hash().Hex(), "<that number>", noted).open(r.t, r.server.Addr)
	receipts := testkit.Query{Stream: testkit.Receipts}
	receipt := feed.Expect(r.t, r.Want(receipts, mined)...)[0]
	again := r.Move(r.On(r.On(fork), tx))
	feed.Expect(r.t, receipt.Removal(), r.Want(receipts, again)[0])
}
