package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
)

// pager takes a stream in pages of random sizes, and records them joined.
type pager struct {
	guarantee.History
	checker *guarantee.Checker
	cursor  string
	more    bool
}

func newPager(t *testing.T, r *inprocess.Rig, q testkit.Query) *pager {
	q = q.With("includeCursor", true)
	first := testkit.Read(t, r.Addr, q)
	return &pager{
		History: guarantee.History{Query: q, Start: r.Head().Hash(), Items: first.Items},
		checker: guarantee.NewChecker(r.Oracle, q),
		cursor:  first.Cursor,
	}
}

func (p *pager) record(items []testkit.Item, cursor string, more bool) {
	p.Resumes = append(p.Resumes, len(p.Items))
	p.Items, p.cursor, p.more = append(p.Items, items...), cursor, more
}

// read takes up to n pages while the chain stands still, and holds them to what another way sends from the same cursor.
// Sometimes it keeps only a part, and goes on from the cursor that the other way gave for that.
func (p *pager) read(t *testing.T, r *inprocess.Rig, random *testkit.Traffic, n int) {
	t.Helper()
	from, had := p.cursor, len(p.Items)
	for p.more = true; p.more && n > 0; n-- {
		limit := 1 + random.IntN(1<<random.IntN(5))
		page := testkit.Read(t, r.Addr, p.Query.With("cursor", p.cursor).With("limit", limit))
		if len(page.Items) > limit || page.More && page.Cursor == p.cursor {
			t.Fatalf("%s: with limit %d, from %s, got %+v", p.Query, limit, p.cursor, page)
		}
		if p.record(page.Items, page.Cursor, page.More); !page.More {
			p.mustHaveReached(t, r, page.BlockNumber)
		}
	}

	read := testkit.WithoutMarkers(slices.Clone(p.Items[had:]))
	feed := transport(random.IntN(2)).Open(t, r.Addr, p.Query.With("cursor", from).With("progress", nil))
	defer feed.Close()
	sent := feed.Expect(t, read...)
	testkit.Equal(t, "the cursors", cursors(read), cursors(sent)...)
	if len(sent) > 0 && random.IntN(4) == 0 {
		sent = sent[:1+random.IntN(len(sent))]
		p.Items, p.Resumes = p.Items[:had], slices.DeleteFunc(p.Resumes, func(i int) bool { return i >= had })
		p.record(sent, last(sent).Cursor, true)
	}
}

// mustHaveReached checks the claim of a page that has no more after it.
func (p *pager) mustHaveReached(t *testing.T, r *inprocess.Rig, number uint64) {
	t.Helper()
	target := r.Head().NumberU64()
	switch finality := p.Query.Options["finality"].(type) {
	case int:
		target -= min(target, uint64(finality))
	case string:
		target = r.Chain.Chain().CurrentFinalBlock().Number.Uint64()
	}
	if number < target || number > r.Head().NumberU64() {
		t.Fatalf("%s has no more at block %d, and should reach %d", p.Query, number, target)
	}
	h := p.History
	h.End = r.Chain.Chain().GetCanonicalHash(number)
	if err := p.checker.Complete(h); err != nil {
		t.Fatalf("%s, at block %d: %v", p.Query, number, err)
	}
}

func cursors(items []testkit.Item) (cursors []string) {
	for _, it := range items {
		cursors = append(cursors, it.Cursor)
	}
	return cursors
}

// randomQueries returns some of each stream, with random options.
func randomQueries(traffic *testkit.Traffic) []testkit.Query {
	queries := []testkit.Query{
		allReceipts, allUpdates, allTransfers, allLogs,
		traffic.Query(), traffic.Query(), traffic.TransferQuery(), {Stream: testkit.Logs, Loggers: of(testkit.Token), NoRemoved: true},
	}
	for i, q := range queries {
		q.Timestamps = traffic.IntN(2) == 0
		queries[i] = q.With("finality", []any{nil, nil, nil, 1, 2, "finalized"}[traffic.IntN(6)]).
			With("progress", []any{nil, nil, 0, 3600}[traffic.IntN(4)])
	}
	return queries
}

// finalize makes a block final, and waits for the server to know.
func finalize(t *testing.T, r *inprocess.Rig, block testkit.Block) {
	t.Helper()
	r.SetFinalized(block)
	testkit.Eventually(t, "the server has the final block", func() bool {
		final := testkit.GetStatus(t, r.Addr).Finalized
		return final != nil && uint64(*final) == block.NumberU64()
	})
}

// A seed fixes the tree, the filters, the finalities, the pages' sizes and how many are read between two moves of the head.
func TestPagesJoinedAreWhatASubscriptionGets(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	for s := *seed; s < *seed+*seeds; s++ {
		t.Run(fmt.Sprint("seed ", s), func(t *testing.T) {
			t.Parallel()
			r := inprocess.NewRig(t)
			final := r.Head()
			finalize(t, r, final)
			traffic := testkit.NewTraffic(r.Chain, s)
			var pagers []*pager
			for _, q := range randomQueries(traffic) {
				pagers = append(pagers, newPager(t, r, q))
			}

			var forwards, backwards int // readers who were between pages when their block changed sides
			for round := 0; round < 12 || forwards == 0 || backwards == 0; round++ {
				isCanonical := func(it testkit.Item) bool { return r.Chain.Chain().GetCanonicalHash(it.Number) == it.Block }
				reorgs := traffic.Reorgs
				traffic.Move(4)
				r.Add(busy...) // above any head that the server may have been left on
				if path := r.Path(final, r.Sync()); len(path) > 6 && traffic.IntN(2) == 0 {
					final = path[len(path)-6]
					finalize(t, r, final)
				}
				for _, p := range pagers {
					switch {
					case !p.more || traffic.Reorgs == reorgs || len(p.Items) == 0:
					case last(p.Items).Removed:
						backwards++
					case !isCanonical(last(p.Items)):
						forwards++
					}
					p.read(t, r, traffic, []int{1, 2, 4, 1000}[traffic.IntN(4)])
				}
			}
			t.Logf("re-orgs met %d readers between pages, and %d more within a walk back", forwards, backwards)

			end := r.Head()
			r.Follow(last(r.Branch(end, 2)))
			finalize(t, r, end)
			for _, p := range pagers {
				for p.more = true; p.more; {
					p.read(t, r, traffic, 1000)
				}
				testkit.OK(t, p.checker.All(p.History))
			}
		})
	}
}

// Here the chain doesn't stand still for the readers, who wait, lose replies and see the server go.
func TestLoopsOfReadsKeepTheGuarantees(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	r := inprocess.NewRig(t)
	traffic := testkit.NewTraffic(r.Chain, *seed)
	var clients []*guarantee.Client
	for _, q := range []testkit.Query{allUpdates, allTransfers, allLogs, traffic.Query(), traffic.Query().ByLists(t, r.Addr)} {
		clients = append(clients, guarantee.Record(t, testkit.Reading, q.With("limit", 1+traffic.IntN(20)), guarantee.At(r.Addr)))
	}
	for round := range 16 {
		clients[traffic.IntN(len(clients))].DropAfter(traffic.IntN(8))
		if traffic.Move(4); round%8 == 5 {
			r.Restart()
		}
		if traffic.IntN(3) > 0 {
			r.Add()
			r.Sync()
		}
	}
	head := r.Follow(traffic.Branch(r.Head(), 4))
	for _, client := range clients {
		client.Verify(t, r.Oracle, head)
	}
}
