package guarantee_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
)

// story is a right history through a re-org, in parts that a test can rearrange.
type story struct {
	chain                 *testkit.Chain
	query                 testkit.Query
	start, tipA, tipB     testkit.Block
	before, a, removal, b []testkit.Item
}

func tell(t *testing.T, q testkit.Query) story {
	chain := testkit.NewChain(t, devnet.Config{})
	txs := []testkit.Tx{testkit.Pay(0, testkit.Addr(1), 1), testkit.Invoke(1, testkit.Token, contracts.Token.Call("mint", testkit.Addr(2), 5))}
	s := story{chain: chain, query: q, start: chain.Add(txs...)}
	a, b := chain.Branch(s.start, 2, txs...), chain.Branch(s.start, 2, txs...)
	s.tipA, s.tipB = a[1], b[1]
	s.before, s.a, s.b = chain.Want(q, s.start), chain.Want(q, a...), chain.Want(q, b...)
	if !q.NoRemoved {
		s.removal = testkit.Removals(s.a)
	}
	return s
}

func (s story) history(parts ...[]testkit.Item) guarantee.History {
	items := slices.Concat(parts...)
	for i := range items {
		items[i].Cursor = "opaque"
	}
	return guarantee.History{Query: s.query, Start: s.start.Hash(), End: s.tipB.Hash(), Items: items}
}

func (s story) right() guarantee.History {
	return s.history(end(s.start), s.a, end(s.tipA), s.removal, s.b, end(s.tipB))
}

func end(block testkit.Block) []testkit.Item { return []testkit.Item{testkit.End(block)} }

func with(h guarantee.History, change func(*guarantee.History)) guarantee.History {
	change(&h)
	return h
}

func edited(it testkit.Item, key string, value any) []testkit.Item {
	fields := it.Fields()
	fields[key] = value
	return []testkit.Item{testkit.NewItem(fields)}
}

func TestEachCheckerRejectsItsBrokenHistories(t *testing.T) {
	for _, stream := range []testkit.Stream{testkit.Receipts, testkit.Updates} {
		s := tell(t, testkit.Query{Stream: stream})
		c := guarantee.NewChecker(s.chain.Oracle, s.query)
		reversed := slices.Clone(s.removal)
		slices.Reverse(reversed)
		resumedAt := func(i int) func(*guarantee.History) { return func(h *guarantee.History) { h.Resumes = []int{i} } }
		for _, tc := range []struct {
			name    string
			check   func(guarantee.History) error
			history guarantee.History
			want    string
		}{
			{"Complete: the first item is lost", c.Complete, s.history(s.b[1:]), "was skipped"},
			{"Complete: the last item is lost", c.Complete, s.history(s.b[:len(s.b)-1]), "never came"},
			{"Complete: a marker overtakes an item", c.Complete, s.history(s.b[:1], end(s.tipB), s.b[1:]), "never came"},
			{"Complete: a removal is lost", c.Complete, s.history(s.a, s.removal[1:], s.b), "removal of"},
			{"Complete: a marker passes over removals", c.Complete, s.history(s.a, end(s.start), s.b), "removal of"},
			{"Ordered: two items change places", c.Ordered, s.history(s.b[1:2], s.b[:1], s.b[2:]), "comes after"},
			{"Ordered: removals go oldest first", c.Ordered, s.history(s.a, reversed, s.b), "the last that the client holds"},
			{"Ordered: the new branch precedes the removals", c.Ordered, s.history(s.a, s.b, s.removal), "comes after"},
			{"Once: an item is repeated", c.Once, s.history(s.b[:1], s.b), "already holds"},
			{"Once: an item from before the start", c.Once, s.history(s.before, s.b), "already holds"},
			{"Once: a removal is repeated", c.Once, s.history(s.a, s.removal[:1], s.removal, s.b), "doesn't hold"},
			{"Once: a removal of what was never sent", c.Once, s.history(s.removal, s.b), "doesn't hold"},
			{"Exact: a field is wrong", c.Exact, s.history(edited(s.b[0], "transactionIndex", "0x9"), s.b[1:]), "no such match"},
			{"Exact: a removal is only a flag", c.Exact, s.history(s.a, edited(s.a[len(s.a)-1], "removed", true)), "no such match"},
			{"Exact: a marker has another block's number", c.Exact, s.history([]testkit.Item{testkit.Marker(9, s.start.Hash())}), "block's marker"},
			{"Resumable: an item is repeated", c.Resumable, with(s.history(s.b[:2], s.b[1:]), resumedAt(2)), "after resuming"},
			{"Resumable: an item is skipped", c.Resumable, with(s.history(end(s.start), s.b[1:]), resumedAt(0)), "after resuming"},
			{"Resumable: removals are forgotten", c.Resumable, with(s.history(s.a, s.b), resumedAt(len(s.a))), "after resuming"},
			{"Resumable: no cursor", c.Resumable, with(s.right(), func(h *guarantee.History) { h.Items[3].Cursor = "" }), "no cursor"},
			{"Resumable: a refusal", c.Resumable, with(s.right(), func(h *guarantee.History) { h.Err = errors.New("-32001") }), "could not go on"},
		} {
			if err := tc.check(s.right()); err != nil {
				t.Errorf("%s, %s: the right history is rejected: %v", stream, tc.name, err)
			}
			if err := tc.check(tc.history); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("%s, %s: got %v, want %q", stream, tc.name, err, tc.want)
			}
		}
	}
}

func TestExactChecksTheStateRoot(t *testing.T) {
	s := tell(t, testkit.Query{Stream: testkit.Updates})
	err := guarantee.NewChecker(s.chain.Oracle, s.query).Exact(s.history(s.b[:len(s.b)-1]))
	if err == nil || !strings.Contains(err.Error(), "state root") {
		t.Errorf("got %v", err)
	}
}

func TestAnyOneFaultIsFound(t *testing.T) {
	for _, q := range []testkit.Query{{Stream: testkit.Receipts}, {Stream: testkit.Updates}, {Stream: testkit.Updates, NoRemoved: true}} {
		s := tell(t, q)
		c := guarantee.NewChecker(s.chain.Oracle, q)
		if err := c.All(s.right()); err != nil {
			t.Fatal(err)
		}
		for i, it := range s.right().Items {
			if it.Marker {
				continue
			}
			faults := map[string][]testkit.Item{"lost": slices.Delete(s.right().Items, i, i+1)}
			if !q.NoRemoved { // without removals, a block may rightly be sent again
				faults["repeated"] = slices.Insert(s.right().Items, i, it)
			}
			for fault, items := range faults {
				if c.All(s.history(items)) == nil {
					t.Errorf("%s: item %d is %s, and nothing is found", q, i, fault)
				}
			}
		}
	}
}

func TestRemovalMayBeTheFirstThatAClientHears(t *testing.T) {
	s := tell(t, testkit.Query{Stream: testkit.Updates})
	h := s.history(s.removal, s.b)
	h.Start = s.tipA.Hash()
	if err := guarantee.Check(s.chain.Oracle, h); err != nil {
		t.Error(err)
	}
}
