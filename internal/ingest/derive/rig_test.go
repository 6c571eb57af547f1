package derive

import (
	"bytes"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

// rig is a geth behind a proxy, and a journal that the test fills in the follower's place.
type rig struct {
	*testkit.Chain
	Config
	t     *testing.T
	proxy *nodes.Proxy
	log   testkit.Log
}

func (r *rig) logged(part string) bool { return strings.Contains(r.log.String(), part) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t *testing.T, node devnet.Config) *rig {
	t.Parallel()
	r := &rig{Chain: testkit.NewChain(t, node), t: t}
	r.proxy = nodes.NewProxy(t, r.HTTPURL())
	var err error
	r.Upstream, err = upstream.Dial(t.Context(), upstream.Config{URLs: []string{r.proxy.HTTPURL()}})
	check(t, err)
	t.Cleanup(r.Upstream.Close)
	r.Journal, err = journal.Open(t.TempDir(), journal.Options{})
	check(t, err)
	t.Cleanup(func() { check(t, r.Journal.Close()) })
	r.Write, r.Log, r.Metrics = r.Journal.Apply, slog.New(slog.NewTextHandler(&r.log, nil)), metrics.New()
	r.follow(r.Head())
	return r
}

func (r *rig) start() {
	done := make(chan error)
	go func() { done <- Run(r.t.Context(), r.Config) }()
	r.t.Cleanup(func() { check(r.t, <-done) })
}

func ref(block testkit.Block) chain.Ref {
	return chain.Ref{Number: block.NumberU64(), Hash: block.Hash()}
}

// follow adds blocks to the journal, and makes the last its head.
func (r *rig) follow(blocks ...testkit.Block) {
	r.t.Helper()
	update := chain.Update{Head: new(ref(blocks[len(blocks)-1]))}
	for _, block := range blocks {
		added := &chain.Block{Header: chain.Header{Ref: ref(block), Parent: block.ParentHash(), Time: block.Time()}}
		for _, receipt := range r.Node.Chain().GetReceiptsByHash(block.Hash()) {
			raw, err := receipt.MarshalJSON()
			check(r.t, err)
			parsed, err := chain.ParseReceipt(raw)
			check(r.t, err)
			added.Receipts = append(added.Receipts, parsed)
		}
		update.Blocks = append(update.Blocks, added)
	}
	check(r.t, r.Journal.Apply(r.t.Context(), update))
}

func (r *rig) changes(block testkit.Block) (changes *chain.Derived) {
	r.t.Helper()
	testkit.Await(r.t, func() (err error) {
		changes, err = r.Journal.Derived(ref(block))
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

// refuse fails the calls that mention any of the texts, and counts them.
func refuse(count *atomic.Int64, message string, texts ...string) nodes.Fault {
	return func(x *nodes.Exchange) {
		for _, call := range x.Calls {
			if slices.ContainsFunc(texts, func(text string) bool { return bytes.Contains(call.Params, []byte(text)) }) {
				count.Add(1)
				call.Fail(-32000, message)
			}
		}
	}
}

func awaitAtLeast(t *testing.T, count *atomic.Int64, want int64) {
	t.Helper()
	testkit.Await(t, func() error {
		if count.Load() < want {
			return errors.New("too few requests")
		}
		return nil
	})
}
