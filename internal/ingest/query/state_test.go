package query

import (
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

// Where the state is gone, Besu's nonce is zero, and only its balance is null.
func TestANonceIsReadWithItsBalance(t *testing.T) {
	t.Parallel()
	state := NewState(common.Hash{1})
	counted := state.Want(source.Key{Field: chain.Nonce})
	var methods []string
	for _, call := range state.Flush() {
		methods = append(methods, call.Method)
	}
	if want := []string{"eth_getBalance", "eth_getTransactionCount"}; !slices.Equal(methods, want) || counted != len(want) {
		t.Errorf("got %v, counted as %d; want %v", methods, counted, want)
	}
}
