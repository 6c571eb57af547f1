package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
)

// recipe opens the subscription under a heading of docs/recipes.md, with its placeholders filled in.
func recipe(t *testing.T, r *inprocess.Rig, tr testkit.Transport, heading string, fill ...string) *testkit.Feed {
	t.Helper()
	_, text, _ := strings.Cut(string(testkit.Must(os.ReadFile(testkit.RepoPath("docs/recipes.md")))), "## "+heading)
	_, text, _ = strings.Cut(text, "```json")
	text, _, _ = strings.Cut(text, "```")
	var params []any
	testkit.OK(t, json.Unmarshal([]byte(strings.NewReplacer(fill...).Replace(text)), &params))
	feed, err := tr.TryOpen(t, r.Addr, testkit.Stream(params[0].(string)), params[1:]...)
	testkit.OK(t, err)
	return feed
}

func TestWalletRecipe(t *testing.T) {
	t.Parallel()
	testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
		r := inprocess.NewRig(t)
		noted := r.Add()
		mined := r.Add(busy...)
		r.Follow(r.On(mined))
		hash := mined.Transactions()[1].Hash()
		feed := recipe(t, r, tr, "A wallet", "0x<hash>", hash.Hex(), "0x<that number>", hexNumber(noted))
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
		r := inprocess.Serve(t, chain, app.Config{})
		testkit.AddToList(t, r.Addr, "deposits", stranger)
		feed := recipe(t, r, tr, "An exchange", "0x<each token that you list>", testkit.Token.Hex())

		r.Follow(r.On(start, testkit.Pay(byAlice, stranger, 1000))) // never final
		final := r.Follow(r.On(start,
			testkit.Pay(byAlice, stranger, 1),
			testkit.Invoke(byBob, testkit.Forwarder, contracts.Forwarder.Call("pay", stranger)).Paying(20),
			testkit.Invoke(byBob, testkit.Token, contracts.Token.Call("mint", stranger, 5)),
			testkit.Withdraw(stranger, 3)))
		r.SetFinalized(final)
		r.Add()

		var credits []string
		for _, it := range testkit.WithoutMarkers(feed.Until(t, final)) {
			paid := testkit.Must(it.Transfer())
			credits = append(credits, fmt.Sprint(paid.Amount.ToInt(), paid.Backing))
		}
		testkit.Equal(t, "the credits", credits, "1", "20", "5exact", "3000000000")
	})
}

func TestIndexerRecipe(t *testing.T) {
	t.Parallel()
	testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
		r := inprocess.NewRig(t)
		set := func(slot, value int) testkit.Tx {
			return testkit.Invoke(byAlice, testkit.Slots, contracts.Slots.Call("set", slot, value))
		}
		fork := r.Add(set(0, 1), set(1, 1))
		r.Follow(r.On(fork, set(1, 2), set(2, 2)))
		feed := recipe(t, r, tr, "An indexer", "0x<contract>", testkit.Slots.Hex())
		at := map[string]any{"blockHash": feed.Take(t, 1)[0].Block}
		r.Add(set(0, 3)) // the chain moves on while the snapshot is read
		index := make([]common.Hash, 3)
		for slot := range index {
			testkit.OK(t, testkit.Call(t.Context(), testkit.HTTP(r.Addr), &index[slot], "eth_getStorageAt", testkit.Slots, word(byte(slot)), at))
		}
		testkit.Equal(t, "the snapshot", index, word(1), word(2), word(2))

		// The snapshot's own block is abandoned.
		for _, it := range testkit.WithoutMarkers(feed.Until(t, r.Move(r.On(fork, set(0, 4))))) {
			for slot, change := range testkit.Must(it.Update()).StorageUpdate[testkit.Slots] {
				index[slot[31]] = change.Value
			}
		}
		testkit.Equal(t, "the index", index, word(4), word(1), word(0))
	})
}
