package guarantee_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
)

func second(n int) time.Time { return time.Unix(int64(n), 0) }

func editAt(n int) guarantee.Edit {
	return guarantee.Edit{Sent: second(n), Acknowledged: second(n + 1)}
}

func TestListedRejectsAMissAStrayAndADepositThatIsNotTakenBack(t *testing.T) {
	t.Parallel()
	chain, who := testkit.NewChain(t, devnet.Config{}), testkit.Addresses(0, 4)
	kept, removed, late, stranger := who[0], who[1], who[2], who[3]
	payAll := func(wei int64) (txs []testkit.Tx) {
		for _, a := range who {
			txs = append(txs, testkit.Pay(0, a, wei))
		}
		return txs
	}
	// Block a is made at 10 and heard of at 15. Block b replaces it at 30, and is heard of at 35.
	start := chain.Head()
	a, b := chain.On(start, payAll(1)...), chain.On(start, payAll(2)...)
	made := map[common.Hash]time.Time{a.Hash(): second(10), b.Hash(): second(30)}
	batches := []guarantee.Batch{
		{Addresses: who[:1], Added: editAt(1)}, {Addresses: who[1:2], Added: editAt(1), Removed: editAt(20)}, {Addresses: who[2:3], Added: editAt(20)},
	}
	for _, stream := range []testkit.Stream{testkit.Receipts, testkit.Updates, testkit.Transfers} {
		to := func(block testkit.Block, payees ...common.Address) (items []testkit.Item) {
			for _, payee := range payees {
				q := testkit.Query{Stream: stream, Addresses: []testkit.Entry{{To: payee}}}
				if stream == testkit.Updates {
					q = testkit.Query{Stream: stream, Accounts: []common.Address{payee}}
				}
				items = append(items, chain.Want(q, block)...)
			}
			return items
		}
		check := func(inA, takenBack, inB []testkit.Item) error {
			first, rest := slices.Concat(end(start), inA, end(a)), slices.Concat(testkit.Removals(takenBack), inB, end(b))
			return guarantee.Listed(chain.Oracle, guarantee.History{
				Query: testkit.Query{Stream: stream}, Items: slices.Concat(first, rest),
				Arrived: slices.Concat(slices.Repeat([]time.Time{second(15)}, len(first)), slices.Repeat([]time.Time{second(35)}, len(rest))),
			}, batches, made)
		}
		inA, inB := to(a, kept, removed), to(b, kept, late)
		testkit.OK(t, check(inA, inA, inB))
		testkit.OK(t, check(inA, to(a, kept, removed, late), inB))
		for i, broken := range []struct {
			want string
			err  error
		}{
			{"missed", check(to(a, kept), to(a, kept), inB)},
			{"missed", check(inA, inA, to(b, kept))},
			{"never taken back", check(inA, to(a, kept), inB)},
			{"was removed before", check(inA, inA, to(b, kept, removed, late))},
			{"had not been added", check(inA, inA, to(b, kept, late, stranger))},
			{"had not been added", check(to(a, kept, removed, late), to(a, kept, removed, late), inB)},
			{"holds it already", check(inA, inA, to(b, kept, kept, late))},
			{"no such item", check(inA, inA, slices.Concat(inB, edited(inB[0], "transactionIndex", "0x9")))},
		} {
			if !strings.Contains(fmt.Sprint(broken.err), broken.want) {
				t.Errorf("%s, case %d: got %v, want %q", stream, i, broken.err, broken.want)
			}
		}
	}
}

func TestDurableRejectsALostEditAndHalfOfOne(t *testing.T) {
	who := slices.SortedFunc(slices.Values(testkit.Addresses(0, 7)), common.Address.Cmp)
	kept, inDoubt, removed, stranger := who[:2], who[2:4], who[4:6], who[6:]
	batches := []guarantee.Batch{
		{Addresses: kept, Added: editAt(1)}, {Addresses: inDoubt, Added: guarantee.Edit{Sent: second(3)}}, {Addresses: removed, Added: editAt(5), Removed: editAt(7)},
	}
	testkit.OK(t, guarantee.Durable(batches, kept))
	testkit.OK(t, guarantee.Durable(batches, slices.Concat(kept, inDoubt)))
	for want, members := range map[string][]common.Address{
		"is gone": inDoubt, "1 of its 2": who[:3], "is there": slices.Concat(kept, removed), "never added": slices.Concat(kept, stranger), "after": slices.Concat(inDoubt, kept),
	} {
		if err := guarantee.Durable(batches, members); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
