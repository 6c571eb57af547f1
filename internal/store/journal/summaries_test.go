package journal

import (
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/summary"
	"github.com/ethpush/ethpush/internal/testkit"
)

var payee = common.Address{0xaa}

func paying(account common.Address) *chain.Derived {
	return &chain.Derived{Changes: []chain.Change{{Step: chain.Step{Phase: chain.Withdrawals}, Address: account, Field: chain.Balance}}}
}

// mustRead returns the indexes of those of a run of blocks which a search for payee can't pass over.
func mustRead(t *testing.T, j *Journal, blocks []*chain.Block) (indexes []int) {
	t.Helper()
	first, end := blocks[0].Number, blocks[0].Number+uint64(len(blocks))
	for n := first; n < end; n++ {
		if n = testkit.Must(j.PassOver(n, end, func(s *summary.Block) bool { return s.HasChange(payee, chain.Balance) })); n < end {
			indexes = append(indexes, int(n-first))
		}
	}
	return indexes
}

// reopen closes a journal and opens it again, as this release or as one before summaries.
func reopen(t *testing.T, j *Journal, earlier bool) *Journal {
	testkit.OK(t, j.Close())
	j.opts.NoSummaries = earlier
	return open(t, j.opts)
}

// stored returns a journal of four blocks, none of which pays payee.
func stored(t *testing.T, earlier bool) (*Journal, []*chain.Block) {
	j, blocks := open(t, Options{NoSummaries: earlier}), branch(t, root, "a", 4)
	testkit.OK(t, j.Apply(t.Context(), to(blocks)))
	testkit.OK(t, j.Apply(t.Context(), derive(paying(common.Address{1}), blocks...)))
	return j, blocks
}

func replace(b *chain.Block, d *chain.Derived) chain.Update {
	return chain.Update{Derived: []chain.BlockDerived{{Block: b.Ref, Derived: d, Replace: true}}}
}

func TestSummariesOutlastARestartButNotAnEarlierReleasesWrites(t *testing.T) {
	j, blocks := stored(t, false)
	j = reopen(t, reopen(t, j, true), false)
	testkit.Equal(t, "after a restart", mustRead(t, j, blocks))

	j = reopen(t, j, true)
	u := replace(blocks[1], paying(payee))
	u.EntryID = []byte{1}
	testkit.OK(t, j.Apply(t.Context(), u))
	j = reopen(t, j, false)
	testkit.Equal(t, "after the earlier release", mustRead(t, j, blocks), 0, 1, 2, 3)

	testkit.OK(t, j.summarizeHeight(blocks[3].Number))
	j = reopen(t, j, false)
	defer j.Close()
	testkit.Equal(t, "part of the way", mustRead(t, j, blocks), 0, 1, 2)
	j.Summarize(t.Context())
	testkit.Equal(t, "in the end", mustRead(t, j, blocks), 1)
}

func TestABranchThatAnEarlierReleaseStoredIsNotPassedOver(t *testing.T) {
	j, blocks := stored(t, false)
	j = reopen(t, j, true)
	other := branch(t, blocks[2].Header, "b", 1)
	testkit.OK(t, j.Apply(t.Context(), chain.Update{Blocks: other, Derived: derive(paying(payee), other...).Derived}))
	j = reopen(t, j, false)
	defer j.Close()
	testkit.OK(t, j.Apply(t.Context(), to(other)))
	testkit.Equal(t, "the blocks", mustRead(t, j, blocks), 3)
}

func TestALateSummaryOfDataThatHasChangedIsNotStored(t *testing.T) {
	j, blocks := stored(t, true)
	j = reopen(t, j, false)
	defer j.Close()
	late := testkit.Must(j.summarizeStored(blocks[3].Ref))
	testkit.OK(t, j.Apply(t.Context(), replace(blocks[3], paying(payee))))
	testkit.OK(t, j.storeLate(blocks[3].Number, []lateSummary{late}))
	j.Summarize(t.Context())
	testkit.Equal(t, "the blocks", mustRead(t, j, blocks), 3)
}

func TestSummariesGoWithTheirBlocks(t *testing.T) {
	j := open(t, Options{FS: vfs.NewMem(), Retain: time.Second})
	defer j.Close()
	summarized := func() (numbers []uint64) {
		testkit.OK(t, j.db.Scan([]byte{summarySpace}, []byte{summarySpace + 1}, func(key, _ []byte) bool {
			ref, _ := parseSummaryKey(key)
			numbers = append(numbers, ref.Number)
			return true
		}))
		return slices.Compact(numbers)
	}
	testkit.OK(t, j.Apply(t.Context(), to(branch(t, root, "a", minBlocks+2*deleteEvery))))
	if oldest := j.View().Oldest.Number; oldest <= root.Number+deleteEvery || summarized()[0] != oldest {
		t.Errorf("the blocks begin at %d, and the summaries at %d", oldest, summarized()[0])
	}
	testkit.OK(t, j.Erase(t.Context()))
	testkit.Equal(t, "after erasing", summarized())
}
