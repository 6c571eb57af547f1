package guarantee

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/testkit"
)

// Trial is a trial of isolation: bystanders follow a chain that has no re-org,
// first in peace, and then beside a load such as stalled readers or a costly block.
type Trial struct {
	// Made says when each of the trial's blocks became the node's head.
	Made map[common.Hash]time.Time
	// Began is when the load did. The items that came before it give each bystander's usual delay.
	Began time.Time
	// BlockTime, if set, leaves only the order of events to count, so that the machine's speed
	// doesn't: an item's delay is this much for each later block that was made before it came.
	BlockTime time.Duration

	Bystanders []History
	// Stalled are the histories of any that stopped reading, taken once they have caught up.
	Stalled []History
	// Growth is how many more bytes the server held under the load than before
	// it, and Allowance is the most that would count as bounded.
	Growth, Allowance int64
}

// Isolated checks that nobody lost an item, that no bystander was held up, and that the server's memory stayed bounded.
func Isolated(oracle *testkit.Oracle, trial Trial) error {
	if len(trial.Bystanders) == 0 {
		return errors.New("a trial needs a bystander")
	}
	for i, h := range trial.Bystanders {
		if err := errors.Join(lostNothing(oracle, h), trial.onTime(h)); err != nil {
			return fmt.Errorf("bystander %d: %w", i, err)
		}
	}
	for i, h := range trial.Stalled {
		if err := lostNothing(oracle, h); err != nil {
			return fmt.Errorf("stalled client %d lost items: %w", i, err)
		}
	}
	if trial.Growth > trial.Allowance {
		return fmt.Errorf("the server grew by %d bytes under the load, and is allowed %d", trial.Growth, trial.Allowance)
	}
	return nil
}

// OnTime is Isolated's rule for one bystander, for those who measure delays themselves: none
// under the load may be more than twice the median of the usual ones, plus 100 ms.
func OnTime(usual, loaded []time.Duration) error {
	if len(usual) == 0 || len(loaded) == 0 {
		return fmt.Errorf("it needs delays from before the load and under it, and has %d and %d", len(usual), len(loaded))
	}
	median := slices.Sorted(slices.Values(usual))[(len(usual)-1)/2]
	if worst, bound := slices.Max(loaded), 2*median+100*time.Millisecond; worst > bound {
		return fmt.Errorf("it was held up for %v; its usual delay is %v, which allows %v", worst, median, bound)
	}
	return nil
}

func (t Trial) onTime(h History) error {
	if len(h.Arrived) != len(h.Items) {
		return errors.New("its history doesn't say when each item came")
	}
	var usual, loaded []time.Duration
	for i, it := range h.Items {
		switch made, known := t.Made[it.Block]; {
		case it.Marker: // one may rightly wait for its interval
		case !known:
			return fmt.Errorf("the trial doesn't say when block %d was made", it.Number)
		case h.Arrived[i].Before(t.Began):
			usual = append(usual, t.delay(made, h.Arrived[i]))
		default:
			loaded = append(loaded, t.delay(made, h.Arrived[i]))
		}
	}
	return OnTime(usual, loaded)
}

func (t Trial) delay(made, arrived time.Time) (delay time.Duration) {
	if t.BlockTime == 0 {
		return arrived.Sub(made)
	}
	for _, other := range t.Made {
		if other.After(made) && other.Before(arrived) {
			delay += t.BlockTime
		}
	}
	return delay
}

func lostNothing(oracle *testkit.Oracle, h History) error {
	if h.End == (common.Hash{}) {
		return errors.New("its history has no End")
	}
	return errors.Join(h.Err, NewChecker(oracle, h.Query).Complete(h))
}
