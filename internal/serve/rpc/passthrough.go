package rpc

import (
	"context"
	"errors"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/lru"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/serve/access"
	"github.com/ethpush/ethpush/internal/streams/match"
	"github.com/ethpush/ethpush/internal/upstream"
)

// passThrough handles a method that isn't one of ours.
func (x *exchange) passThrough(ctx context.Context, r *request) ([]byte, error) {
	// A node that ignores letter case would let these get around our part in them.
	for name := range methods {
		if strings.EqualFold(name, r.method) {
			return nil, api.Errorf(api.CodeMethodNotFound, "the method %s does not exist; it is spelled %s", match.Quote(r.method), name)
		}
	}
	switch {
	case !access.Forwardable(r.method), strings.HasPrefix(r.method, "ethpush_"):
		return nil, api.Errorf(api.CodeMethodNotFound, "the method %s does not exist", match.Quote(r.method))
	case !x.server.Allow.Permit(r.method):
		return nil, api.Errorf(api.CodeMethodNotFound, "the method %s is not available here; the operator can pass it on with --allow", r.method)
	}
	return x.forward(ctx, r)
}

// forward is the only way to the upstream. It sends the method that was
// checked, in an envelope of our own.
func (x *exchange) forward(ctx context.Context, r *request) ([]byte, error) {
	return x.server.Upstream.Forward(ctx, r.method, r.params)
}

// accounts hides the node's accounts from those who can't use them.
func (x *exchange) accounts(ctx context.Context, r *request) ([]byte, error) {
	if allow := x.server.Allow; allow.Permit(r.method) || allow.Permit("eth_sendTransaction") {
		return x.forward(ctx, r)
	}
	return []byte("[]"), nil
}

// getTransactionReceipt asks the upstream, and the journal if that lags or is
// away: a receipt that we have announced is never null.
func (x *exchange) getTransactionReceipt(ctx context.Context, r *request) ([]byte, error) {
	result, err := x.forward(ctx, r)
	if err == nil && !isNull(result) {
		return result, nil
	}
	var tx common.Hash
	if args, _ := r.args(1); len(args) == 1 && tx.UnmarshalJSON(args[0]) == nil {
		if receipt, err := x.server.Journal.Receipt(tx); err == nil {
			return receipt, nil
		}
	}
	return result, err
}

// filterOwners remembers which API key made each of the upstream's own filters.
type filterOwners = lru.Cache[string, string]

func newFilterOwners(most int) *filterOwners { return lru.NewCache[string, string](most) }

// upstreamFilterName is the same for every spelling of an ID that a node may accept.
func upstreamFilterName(id string) string {
	return strings.TrimLeft(strings.TrimPrefix(strings.ToLower(id), "0x"), "0")
}

func (x *exchange) newUpstreamFilter(ctx context.Context, r *request) ([]byte, error) {
	result, err := x.forward(ctx, r)
	if err == nil && x.owner != "" {
		x.server.filterOwners.Add(upstreamFilterName(stringValue(result)), x.owner)
	}
	return result, err
}

func (x *exchange) useUpstreamFilter(ctx context.Context, r *request) ([]byte, error) {
	args, err := r.args(1)
	if err != nil {
		return nil, err
	}
	id, err := stringArg(args, 0, "filter")
	if err != nil {
		return nil, err
	}
	if owner, known := x.server.filterOwners.Get(upstreamFilterName(id)); known && owner != x.owner {
		return nil, errNoFilter
	}
	result, err := x.forward(ctx, r)
	// Client libraries install a filter again only on these very words.
	node, _ := errors.AsType[*api.Error](err)
	if err == nil && isNull(result) || upstream.Unsupported(err) || node != nil && strings.EqualFold(node.Message, errNoFilter.Message) {
		return nil, errNoFilter
	}
	return result, err
}
