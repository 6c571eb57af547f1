package derive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/ingesttest"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// rig is a geth behind a proxy, and a journal that the test fills in the follower's place.
type rig struct {
	*testkit.Chain
	Config
	t     *testing.T
	proxy *nodes.Proxy
	log   testkit.Log
}

func (r *rig) logged(part string) bool { return strings.Contains(r.log.String(), part) }

func newRig(t *testing.T, node devnet.Config) *rig {
	t.Parallel()
	r := &rig{Chain: testkit.NewChain(t, node), t: t}
	r.proxy = nodes.NewProxy(t, r.HTTPURL())
	r.Upstream, r.Journal = ingesttest.Dial(t, upstream.Config{}, r.proxy.HTTPURL()), ingesttest.OpenJournal(t)
	r.Write, r.Log, r.Metrics = r.Journal.Apply, slog.New(slog.NewTextHandler(&r.log, nil)), metrics.New()
	r.HoldUpFor = time.Hour // so that a busy machine makes no block overdue
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(r.log.Tail())
		}
	})
	r.follow(r.Head())
	return r
}

func (r *rig) start() {
	ingesttest.Start(r.t, func(ctx context.Context) error { return Run(ctx, r.Config) })
}

// follow adds blocks to the journal, and makes the last its head.
func (r *rig) follow(blocks ...testkit.Block) {
	r.t.Helper()
	update := chain.Update{Head: new(ingesttest.Ref(blocks[len(blocks)-1]))}
	for _, block := range blocks {
		var receipts []json.RawMessage
		for _, receipt := range r.Node.Chain().GetReceiptsByHash(block.Hash()) {
			receipts = append(receipts, testkit.Must(receipt.MarshalJSON()))
		}
		update.Blocks = append(update.Blocks, ingesttest.Block(block, receipts))
	}
	testkit.OK(r.t, r.Journal.Apply(r.t.Context(), update))
}

func (r *rig) changes(block testkit.Block) (changes *chain.Derived) {
	r.t.Helper()
	testkit.Await(r.t, func() (err error) {
		changes, err = r.Journal.Derived(ingesttest.Ref(block))
		return err
	})
	return changes
}

func (r *rig) awaitSource(name string) {
	r.t.Helper()
	testkit.Await(r.t, func() error {
		if source := r.Journal.View().Source; source.Name != name {
			return errors.New("the source is " + source.Name)
		}
		return nil
	})
}

// origin waits for a block's changes, and says where they came from.
func (r *rig) origin(block testkit.Block) string {
	r.t.Helper()
	changes := r.changes(block)
	has := func(phase chain.Phase) bool {
		return slices.ContainsFunc(changes.Changes, func(c chain.Change) bool { return c.Phase == phase })
	}
	switch {
	case changes.Missing():
		return "missing"
	case has(chain.Transaction) != (len(block.Transactions()) > 0):
		return "wrong"
	case has(chain.SystemBefore) == changes.Lacks.Overlaps(chain.SystemCalls):
		return "wrong about its system calls"
	case has(chain.SystemBefore):
		return "replay"
	case !changes.Lacks.Overlaps(chain.Preimages):
		return "trace"
	}
	return "trace without preimages"
}

func (r *rig) expect(origin string, blocks ...testkit.Block) {
	r.t.Helper()
	for _, block := range blocks {
		if got := r.origin(block); got != origin {
			r.t.Errorf("block %d's changes: got %s, want %s", block.Number(), got, origin)
		}
	}
}

func (r *rig) awaitCount(counter prometheus.Counter, want float64) {
	r.t.Helper()
	testkit.Await(r.t, func() error {
		var metric dto.Metric
		if err := counter.Write(&metric); err != nil || metric.GetCounter().GetValue() != want {
			return errors.Join(err, errors.New("the counter is at "+metric.String()))
		}
		return nil
	})
}

func awaitAtLeast(t *testing.T, count *atomic.Int64, want int64) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint("there are ", want, " requests"), func() bool { return count.Load() >= want })
}
