package query

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/upstream"
)

// This file knows how nodes say that a state is gone. They have no error code for it.

// stateReads are the methods whose result is never null on a node that has the state.
var stateReads = []string{"eth_getBalance", "eth_getTransactionCount", "eth_getCode", "eth_getStorageAt"}

// prunedWording is that of geth and its forks, Erigon, reth, Nethermind, anvil and hosted endpoints.
var prunedWording = regexp.MustCompile(`(?i)missing trie node|pruned|pruning|no state (available|found)|` +
	`state.{0,90}(not available|unavailable)|old data not available|BlockOutOfRange|` +
	`MissingTrieNode|is missing from the DB|archive (state|data|request)`)

// saysPruned reports whether an answer says so in words that we know, or with nothing, as Besu's do.
func saysPruned(r upstream.Request) bool {
	if refusal, ok := errors.AsType[*api.Error](r.Err); ok {
		return prunedWording.MatchString(refusal.Message) || prunedWording.Match(refusal.Data)
	}
	needsState := slices.Contains(stateReads, r.Method) || strings.HasPrefix(r.Method, "debug_trace")
	return needsState && errors.Is(r.Err, errNull) || errors.Is(r.Err, errNoTraces)
}

// lostState reports whether the node may lack the state, in whatever words.
func lostState(r upstream.Request) bool {
	return saysPruned(r) || r.Err != nil && slices.Contains(stateReads, r.Method)
}

func classify(r upstream.Request) error {
	switch {
	case r.Err == nil:
		return nil
	case saysPruned(r):
		return fmt.Errorf("%w: %s: %w", source.ErrPruned, r.Method, r.Err)
	}
	return fmt.Errorf("%s: %w", r.Method, r.Err)
}

// AnyState returns a call that succeeds if the node has the state after a block.
func AnyState(block common.Hash) *Call {
	return Into(new(upstream.Quantity), "eth_getBalance", common.Address{}, AtBlock{Hash: block})
}

// StateErrors returns, for each block, why its state can't be read, or nil.
func (n Node) StateErrors(ctx context.Context, blocks ...common.Hash) ([]error, error) {
	calls := make([]*Call, len(blocks))
	for i, hash := range blocks {
		calls[i] = Optional(AnyState(hash))
	}
	if err := n.Ask(ctx, calls...); err != nil {
		return nil, err
	}
	failures := make([]error, len(blocks))
	for i, c := range calls {
		failures[i] = c.Err
	}
	return failures, nil
}

// Pruned reports whether err says that a state is gone: as we know nodes to, or
// in the words of like, an error that has proved to last.
func Pruned(err, like error) bool {
	return errors.Is(err, source.ErrPruned) || wording(err) != "" && wording(err) == wording(like)
}

var numbers = regexp.MustCompile(`(0x)?[0-9a-fA-F]*[0-9][0-9a-fA-F]*`)

// wording returns a node's error message without its numbers and hashes, or "" for any other error.
func wording(err error) string {
	var refusal *api.Error
	if !errors.As(err, &refusal) {
		return ""
	}
	return numbers.ReplaceAllString(refusal.Message, "#")
}
