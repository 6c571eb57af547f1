package guarantee_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
)

func TestIsolatedJudgesMadeUpTrials(t *testing.T) {
	chain := testkit.NewChain(t, devnet.Config{})
	start, q := chain.Head(), testkit.Query{Stream: testkit.Receipts}
	blocks := chain.Branch(start, 6, testkit.Pay(0, testkit.Addr(1), 1))

	// A block with one receipt is made every second, and the load begins just before the fourth.
	at := func(ms int) time.Time { return time.UnixMilli(int64(ms)) }
	made := map[common.Hash]time.Time{}
	for i, block := range blocks {
		made[block.Hash()] = at(1000 * i)
	}
	// delayed is the history of one who got the first few receipts, each so many milliseconds after its block.
	delayed := func(delays ...int) guarantee.History {
		h := guarantee.History{Query: q, Start: start.Hash(), End: blocks[5].Hash(), Items: chain.Want(q, blocks[:len(delays)]...)}
		for i, delay := range delays {
			h.Arrived = append(h.Arrived, at(1000*i+delay))
		}
		return h
	}
	prompt, late, short := delayed(20, 20, 20, 20, 20, 20), delayed(20, 20, 20, 3000, 2000, 1000), delayed(20, 20, 20, 20)
	lateMarker := with(delayed(20, 20, 20, 20, 20, 20), func(h *guarantee.History) {
		h.Items, h.Arrived = append(h.Items, testkit.End(blocks[5])), append(h.Arrived, at(60_000))
	})
	type (
		trial     = guarantee.Trial
		histories = []guarantee.History
	)
	for name, tc := range map[string]struct {
		trial trial
		want  string // in the error; "" for none
	}{
		"nobody is held up":            {trial{Bystanders: histories{prompt}, Stalled: histories{late}}, ""},
		"a delay is at the bound":      {trial{Bystanders: histories{delayed(20, 20, 20, 20, 140, 20)}}, ""},
		"one delay is past it":         {trial{Bystanders: histories{delayed(20, 20, 20, 20, 141, 20)}}, "held up for 141ms"},
		"the second of two is held up": {trial{Bystanders: histories{prompt, late}}, "bystander 1: it was held up for 3s"},
		"each has its own usual delay": {trial{Bystanders: histories{prompt, delayed(400, 400, 400, 900, 900, 900)}}, ""},
		"one slow block is not usual":  {trial{Bystanders: histories{delayed(20, 900, 20, 500, 20, 20)}}, "held up for 500ms"},
		"the load holds up old blocks": {trial{Bystanders: histories{delayed(20, 20, 1010, 20, 20, 20)}}, "held up for 1.01s"},
		"a marker waits":               {trial{Bystanders: histories{lateMarker}}, ""},

		"by order, before the next block": {trial{Bystanders: histories{delayed(20, 20, 20, 999, 999, 999)}, BlockTime: 12 * time.Second}, ""},
		"by order, after the next block":  {trial{Bystanders: histories{delayed(20, 20, 20, 1001, 20, 20)}, BlockTime: 12 * time.Second}, "held up for 12s"},

		"a bystander loses items":      {trial{Bystanders: histories{short}}, "never came"},
		"a stalled client loses items": {trial{Bystanders: histories{prompt}, Stalled: histories{short}}, "lost items"},
		"a stalled client is cut off":  {trial{Bystanders: histories{prompt}, Stalled: histories{with(short, func(h *guarantee.History) { h.Err = errors.New("too slow") })}}, "too slow"},
		"the server grows":             {trial{Bystanders: histories{prompt}, Growth: 2, Allowance: 1}, "grew by"},

		"no bystander":           {trial{Stalled: histories{prompt}}, "needs a bystander"},
		"no times":               {trial{Bystanders: histories{with(prompt, func(h *guarantee.History) { h.Arrived = nil })}}, "when each item came"},
		"no end":                 {trial{Bystanders: histories{with(short, func(h *guarantee.History) { h.End = common.Hash{} })}}, "no End"},
		"no item under the load": {trial{Bystanders: histories{with(delayed(20, 20, 20), func(h *guarantee.History) { h.End = blocks[2].Hash() })}}, "has 3 and 0"},
	} {
		tc.trial.Made, tc.trial.Began = made, at(2999)
		if err := guarantee.Isolated(chain.Oracle, tc.trial); (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %v, want %q", name, err, tc.want)
		}
	}
}
