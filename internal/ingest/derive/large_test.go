package derive

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/testkit/journaltest"
)

// slowSource holds that many bytes for each block, until it may go on.
type slowSource struct {
	source.Source
	holds   map[chain.Ref]int
	working chan chain.Ref
	goOn    chan struct{}
}

func (s slowSource) Derive(_ context.Context, request source.Request) (*chain.Derived, error) {
	request.Reserve(s.holds[request.Ref])
	s.working <- request.Ref
	<-s.goOn
	return nil, source.ErrUnreachable
}

func TestLargeBlocksTakeTurnsAndSmallOnesPassThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := journaltest.New(t)
		manyLogs := &chain.Block{Header: journaltest.Child(j.Root, "logs"), HeaderJSON: make([]byte, largeBytes)}
		j.Must(chain.Update{Blocks: []*chain.Block{manyLogs}, Head: &manyLogs.Ref})
		manyHashes := j.Add(manyLogs.Header, "hashes", 1)
		small := j.Add(manyHashes, "small", 1)
		var (
			d       = newDeriver(Config{Journal: j.Journal})
			s       = slowSource{holds: map[chain.Ref]int{manyHashes.Ref: largeBytes}, working: make(chan chain.Ref, 3), goOn: make(chan struct{})}
			running sync.WaitGroup
		)
		for _, ref := range []chain.Ref{manyLogs.Ref, manyHashes.Ref, small.Ref} {
			running.Go(func() { _ = d.try(t.Context(), s, ref, new(tries)) })
			synctest.Wait()
		}
		close(s.goOn)
		running.Wait()
		got := []chain.Ref{<-s.working, <-s.working, <-s.working}
		if !slices.Equal(got, []chain.Ref{manyLogs.Ref, small.Ref, manyHashes.Ref}) {
			t.Errorf("they began in the order %v", got)
		}
	})
}
