package e2e

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
)

// recipe opens the subscriptions under a heading of docs/guarantees.md, with its placeholders filled in.
func (r *rig) recipe(tr testkit.Transport, heading string, fill ...string) (feeds []*testkit.Feed) {
	r.t.Helper()
	_, text, _ := strings.Cut(string(must(os.ReadFile("../../docs/guarantees.md"))), "### "+heading)
	_, text, _ = strings.Cut(text, "```json")
	text, _, _ = strings.Cut(text, "```")
	for requests := json.NewDecoder(strings.NewReader(strings.NewReplacer(fill...).Replace(text))); requests.More(); {
		var params []any
		ok(r.t, requests.Decode(&params))
		feed, err := tr.TryOpen(r.t, r.addr, testkit.Stream(params[0].(string)), params[1:]...)
		ok(r.t, err)
		feeds = append(feeds, feed)
	}
	if len(feeds) == 0 {
		r.t.Fatalf("the docs have no recipe for %q", heading)
	}
	return feeds
}

func TestWalletRecipe(t *testing.T) {
	t.Parallel()
	testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
		r := newRig(t)
		noted := r.Add()
		mined := r.Add(busy...)
		r.follow(r.On(mined))
		hash := mined.Transactions()[1].Hash()
		feed := r.recipe(tr, "A wallet", "0x<hash>", hash.Hex(), "0x<that number>", hexNumber(noted))[0]
		receipt := feed.Expect(t, r.Want(allReceipts, mined)[1])[0]
		again := r.Move(r.On(r.On(noted), busy...))
		feed.Expect(t, receipt.Removal(), r.Want(allReceipts, again)[1])
	})
}

func TestExchangeRecipe(t *testing.T) {
	t.Parallel()
	testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
		chain := testkit.NewChain(t, devnet.Config{})
		start := chain.Add()
		chain.SetFinalized(start)
		r := serve(t, chain, app.Config{})
		feeds := r.recipe(tr, "An exchange", "0x<deposit address>", stranger.Hex())

		r.follow(r.On(start, testkit.Pay(byAlice, stranger, 1000))) // never final
		final := r.follow(r.On(start,
			testkit.Pay(byAlice, stranger, 1),
			testkit.Invoke(byBob, testkit.Forwarder, contracts.Forwarder.Call("pay", stranger)).Paying(20),
			testkit.Invoke(byBob, testkit.Token, contracts.Token.Call("mint", stranger, 5)),
			testkit.Withdraw(stranger, 3)))
		r.SetFinalized(final)
		r.Add()

		var credits []uint64
		for _, it := range withoutMarkers(feeds[0].Until(t, final)) {
			u := must(it.Update())
			credits = append(credits, u.BalanceUpdate[0]-common.HexToHash(u.Previous).Big().Uint64())
		}
		equal(t, "the credits in wei", credits, 1, 20, 3e9)
		testkit.Same(t, withoutMarkers(feeds[1].Until(t, final)), r.Want(allReceipts, final)[2:])
	})
}

func TestIndexerRecipe(t *testing.T) {
	t.Parallel()
	testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
		r := newRig(t)
		set := func(slot, value int) testkit.Tx {
			return testkit.Invoke(byAlice, testkit.Slots, contracts.Slots.Call("set", slot, value))
		}
		fork := r.Add(set(0, 1), set(1, 1))
		r.follow(r.On(fork, set(1, 2), set(2, 2)))
		feed := r.recipe(tr, "An indexer", "0x<contract>", testkit.Slots.Hex())[0]
		at := map[string]any{"blockHash": feed.Take(t, 1)[0].Block}
		r.Add(set(0, 3)) // the chain moves on while the snapshot is read
		index := make([]common.Hash, 3)
		for slot := range index {
			ok(t, testkit.Call(t.Context(), testkit.HTTP(r.addr), &index[slot], "eth_getStorageAt", testkit.Slots, word(byte(slot)), at))
		}
		equal(t, "the snapshot", index, word(1), word(2), word(2))

		// The snapshot's own block is abandoned.
		for _, it := range withoutMarkers(feed.Until(t, r.Move(r.On(fork, set(0, 4))))) {
			for slot, change := range must(it.Update()).StorageUpdate[testkit.Slots] {
				index[slot[31]] = change.Value
			}
		}
		equal(t, "the index", index, word(4), word(1), word(0))
	})
}
