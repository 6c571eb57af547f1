package source_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

func expectMismatch(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !errors.Is(err, source.ErrMismatch) || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want %q with %q", err, kind, text)
	}
}

// The blocks are empty, so that no receipt can differ.
func TestAChainThatHasOutrunItsRules(t *testing.T) {
	t.Parallel()
	geth := testkit.NewChain(t, devnet.Config{Genesis: testkit.Genesis(devnet.AmsterdamRules())})
	geth.Add()
	proxy := nodes.NewProxy(t, geth.HTTPURL())
	// A field that we don't know counts towards the hash, and so does this one.
	unknownField := editBlock(func(block object) { block["extraData"] = "0xf0" })
	for name, test := range map[string]struct {
		genesis *params.ChainConfig
		public  bool
		fault   nodes.Fault
		remedy  string
	}{
		"--genesis lacks the fork":              {genesis: devnet.MainnetRules(), remedy: "update --genesis"},
		"a network's rules lack it":             {genesis: devnet.MainnetRules(), public: true, remedy: "upgrade ethpush"},
		"a network's header has a new field":    {genesis: geth.Rules(), public: true, fault: unknownField, remedy: "upgrade ethpush"},
		"a private chain's header gains one":    {genesis: geth.Rules(), fault: unknownField, remedy: "upgrade ethpush"},
		"no guess has the fields of its header": {fault: editBlock(func(block object) { delete(block, "requestsHash") }), remedy: "upgrade ethpush"},
	} {
		t.Run(name, func(t *testing.T) {
			proxy.SetFault(nil)
			s := newSources(t, proxy.HTTPURL(), test.genesis)
			s.report.Rules.Public = test.public
			request := s.requestAt(t, 1)
			if test.fault != nil {
				testkit.Must(s.replay.Derive(t.Context(), request))
				proxy.SetFault(test.fault)
			}
			_, err := s.replay.Derive(t.Context(), request)
			expectMismatch(t, err, source.ErrUnknownFork, test.remedy)
		})
	}

	// Some chains never hash their headers as Ethereum does.
	proxy.SetFault(unknownField)
	s := newSources(t, proxy.HTTPURL(), geth.Rules())
	_, err := s.replay.Derive(t.Context(), s.requestAt(t, 1))
	testkit.OK(t, err)
}
