package query

import (
	"errors"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/upstream"
)

func TestPrunedWording(t *testing.T) {
	for message, want := range map[string]bool{
		"historical state is not available":                                  true,
		"historical state " + strings.Repeat("ab", 32) + " is not available": true,
		"required historical state unavailable (reexec=128)":                 true,
		"missing trie node 1a2b (path ) <nil>":                               true,
		"state at block #12 is pruned":                                       true,
		"Node 0x1a2b is missing from the DB":                                 true,
		"project ID does not have access to archive state":                   true,
		"header for hash not found":                                          false,
		"internal error":                                                     false,
		"the method debug_traceBlockByHash does not exist/is not available":  false,
	} {
		if got := errors.Is(classify(upstream.Request{Method: "eth_getBalance", Err: &api.Error{Code: -32000, Message: message}}), source.ErrPruned); got != want {
			t.Errorf("%q: pruned is %v, want %v", message, got, want)
		}
	}
}
