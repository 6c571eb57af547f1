package derive

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/ingesttest"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

// toy is a source that derive knows nothing of. It signs its work with its name, as a change of code.
type toy struct {
	name  string
	lacks chain.Parts
	// fail says why a request fails, or returns nil.
	fail func(source.Request) error
}

func (s toy) Name() string       { return s.name }
func (s toy) Lacks() chain.Parts { return s.lacks }

func (s toy) Derive(_ context.Context, request source.Request) (*chain.Derived, error) {
	if err := s.fail(request); err != nil {
		return nil, err
	}
	var changes source.ChangeList
	changes.Begin(chain.Withdrawals)
	changes.AddAccount(common.Address{1}, &source.Account{}, &source.Account{Code: []byte(s.name)})
	return changes.Finish(s.lacks), nil
}

func (r *rig) schedule(sources ...source.Source) {
	ingesttest.Start(r.t, func(ctx context.Context) error {
		d := newDeriver(r.Config)
		d.Sources = sources
		d.schedule(ctx)
		return nil
	})
}

func TestSourcesAreAskedInOrder(t *testing.T) {
	r := newRig(t, devnet.Config{})
	r.GiveUpAfter = time.Millisecond
	blocks := r.Grow(6)
	r.follow(blocks...)
	errRefused := errors.New("refused")
	sources := []source.Source{
		toy{"first", 0, func(request source.Request) error {
			if request.Number == 5 && request.LastTry {
				return nil
			}
			return map[uint64]error{2: source.ErrMismatch, 3: errRefused, 4: source.ErrMismatch, 5: errRefused, 6: source.ErrUnknownBlock}[request.Number]
		}},
		toy{"second", chain.Preimages, func(request source.Request) error {
			return map[uint64]error{3: source.ErrMismatch, 4: errRefused}[request.Number]
		}},
		toy{"third", chain.SystemCalls, func(request source.Request) error {
			return map[uint64]error{4: errRefused}[request.Number]
		}},
	}
	r.schedule(sources...)
	for i, want := range []struct {
		source string
		lacks  chain.Parts
	}{
		{"first", 0}, {"second", chain.Preimages}, {"third", chain.SystemCalls},
		{"", chain.AllParts}, // every source fails
		{"first", 0},         // on its last try
		{"", chain.AllParts}, // the node lacks the block, so no other source is asked
	} {
		derived, name := r.changes(blocks[i]), ""
		for _, change := range derived.Changes {
			name += string(change.Value)
		}
		if name != want.source || derived.Lacks != want.lacks {
			t.Errorf("block %d is from %q and lacks %b, want %+v", i+1, name, derived.Lacks, want)
		}
	}
	r.awaitCount(r.Metrics.SourceFallbacks, 3)
}

func TestABlockThatIsThrottledIsWaitedFor(t *testing.T) {
	testkit.SkipIfShort(t)
	r := newRig(t, devnet.Config{})
	r.HoldUpFor = time.Nanosecond
	blocks := r.Grow(2)
	r.follow(blocks...)
	limited := nodes.NewProxy(t, r.HTTPURL())
	node := query.Node{Client: ingesttest.Dial(t, upstream.Config{}, limited.HTTPURL())}
	limited.SetFault(func(x *nodes.Exchange) { x.Status = http.StatusTooManyRequests })
	_, throttled := node.Height(t.Context())

	r.schedule(toy{"only", 0, func(request source.Request) error {
		if request.Number == 1 && request.Failures < minFailures {
			return throttled
		}
		return nil
	}})
	if r.changes(blocks[0]).Missing() {
		t.Error("it was given up")
	}
}
