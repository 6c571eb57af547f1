package rpc

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/deliver/poll"
	"github.com/ethpush/ethpush/internal/deliver/stream"
	"github.com/ethpush/ethpush/internal/streams/match"
)

type method func(*exchange, context.Context, *request) (result []byte, err error)

// methods are those that the server answers itself, or has a say in.
var methods = map[string]method{
	"eth_subscribe":                   (*exchange).subscribe,
	"eth_unsubscribe":                 (*exchange).unsubscribe,
	"eth_newTransactionReceiptFilter": newFilter(match.Receipts),
	"eth_newStorageUpdateFilter":      newFilter(match.Accounts),
	"eth_getFilterChanges":            (*exchange).getFilterChanges,
	"eth_uninstallFilter":             (*exchange).uninstallFilter,
	"ethpush_status":                  (*exchange).status,
	"rpc.discover":                    (*exchange).discover,

	"eth_accounts":                    (*exchange).accounts,
	"eth_getTransactionReceipt":       (*exchange).getTransactionReceipt,
	"eth_newFilter":                   (*exchange).newUpstreamFilter,
	"eth_newBlockFilter":              (*exchange).newUpstreamFilter,
	"eth_newPendingTransactionFilter": (*exchange).newUpstreamFilter,
	"eth_getFilterLogs":               (*exchange).useUpstreamFilter,
}

var (
	errNoFilter       = api.Errorf(api.CodeNotFound, "filter not found")
	errNoSubscription = api.Errorf(api.CodeNotFound, "subscription not found")
)

func idResult(id stream.ID) []byte { return append(id.Append([]byte{'"'}), '"') }

// walker reads a stream's parameters and finds its start.
func (x *exchange) walker(ctx context.Context, s match.Stream, via match.Transport, params [][]byte) (*stream.Walker, error) {
	g := x.server.Guard
	request, start, err := match.Parse(s, via, params, g.FilterEntries)
	if errors.Is(err, match.ErrTooManyEntries) {
		return nil, g.Refuse(&g.FilterEntries)
	}
	if err != nil {
		return nil, err
	}
	return x.server.Hub.Start(ctx, request, start, x.client.walks())
}

func (x *exchange) subscribe(ctx context.Context, r *request) ([]byte, error) {
	if x.peer == nil {
		return nil, api.Errorf(api.CodeMethodNotFound,
			"eth_subscribe needs a WebSocket; over HTTP use eth_newTransactionReceiptFilter or eth_newStorageUpdateFilter")
	}
	args, err := r.args(3)
	if err != nil {
		return nil, err
	}
	name, err := stringArg(args, 0, "subscription name")
	if err != nil {
		return nil, err
	}
	if name == "newPendingTransactions" {
		return x.subscribePending(ctx, args[1:])
	}
	s, ok := match.StreamNamed(name)
	if !ok {
		return nil, api.Errorf(api.CodeMethodNotFound,
			"no %s subscription; there are transactionReceipts, accountUpdate, newHeads, logs and newPendingTransactions", match.Quote(name))
	}
	w, err := x.walker(ctx, s, match.Pushed, args[1:])
	if err != nil {
		return nil, err
	}
	if err := x.peer.take(int(w.Entries)); err != nil {
		return nil, err
	}
	sub := x.peer.session.Add(w)
	x.afterReply = append(x.afterReply, sub.Begin)
	return idResult(sub.ID), nil
}

func (x *exchange) unsubscribe(_ context.Context, r *request) ([]byte, error) {
	args, err := r.args(1)
	if err != nil {
		return nil, err
	}
	text, err := stringArg(args, 0, "subscription")
	if err != nil {
		return nil, err
	}
	id, ok := stream.ParseID(text)
	if !ok || x.peer == nil {
		return nil, errNoSubscription
	}
	if sub := x.peer.session.Remove(id); sub != nil {
		x.peer.give(1, int(sub.Entries))
	} else if x.server.pending.remove(x.peer, id) {
		x.peer.give(1, 0)
	} else {
		return nil, errNoSubscription
	}
	return []byte("true"), nil
}

func newFilter(s match.Stream) method {
	return func(x *exchange, ctx context.Context, r *request) ([]byte, error) {
		params, err := r.args(2)
		if err != nil {
			return nil, err
		}
		w, err := x.walker(ctx, s, match.Polled, params)
		if err != nil {
			return nil, err
		}
		id, err := x.server.Filters.Create(ctx, x.owner, w, params)
		return idResult(id), err
	}
}

func (x *exchange) getFilterChanges(ctx context.Context, r *request) ([]byte, error) {
	args, err := r.args(2)
	if err != nil {
		return nil, err
	}
	text, err := stringArg(args, 0, "filter")
	if err != nil {
		return nil, err
	}
	var cursor *string
	if len(args) > 1 {
		cursor = new(string)
		if *cursor, err = stringArg(args, 1, "cursor"); err != nil {
			return nil, err
		}
	}
	if id, ok := stream.ParseID(text); ok {
		if result, err := x.poll(ctx, id, cursor); !errors.Is(err, poll.ErrNotFound) {
			return result, err
		}
	}
	if cursor != nil { // only our filters take one
		return nil, errNoFilter
	}
	return x.useUpstreamFilter(ctx, r)
}

// poll takes one of the client's turns, so that polls can overdraw its memory only a few at a time.
func (x *exchange) poll(ctx context.Context, id stream.ID, cursor *string) ([]byte, error) {
	turns := x.client.walks()
	if err := turns.Take(ctx); err != nil {
		return nil, err
	}
	defer turns.Give()
	if overdrawn := x.reserve(0); overdrawn != nil {
		return nil, overdrawn
	}
	results, err := x.server.Filters.Poll(ctx, x.owner, id, cursor)
	return jsonArray(results), err
}

func (x *exchange) uninstallFilter(ctx context.Context, r *request) ([]byte, error) {
	args, err := r.args(1)
	if err != nil {
		return nil, err
	}
	text, err := stringArg(args, 0, "filter")
	if err != nil {
		return nil, err
	}
	if id, ok := stream.ParseID(text); ok {
		if err := x.server.Filters.Remove(ctx, x.owner, id); !errors.Is(err, poll.ErrNotFound) {
			return []byte("true"), err
		}
	}
	result, err := x.useUpstreamFilter(ctx, r)
	if errors.Is(err, errNoFilter) {
		return []byte("false"), nil
	}
	return result, err
}

func (x *exchange) status(_ context.Context, r *request) ([]byte, error) {
	if _, err := r.args(0); err != nil {
		return nil, err
	}
	v := x.server.Journal.View()
	number := func(ref *chain.Ref) *hexutil.Uint64 {
		if ref == nil || v.Empty {
			return nil
		}
		return new(hexutil.Uint64(ref.Number))
	}
	status := api.Status{
		Version: x.server.Version, ChainID: hexutil.Uint64(v.ChainID),
		Oldest: number(&v.Oldest.Ref), Head: number(&v.Head.Ref), Safe: number(v.Safe), Finalized: number(v.Finalized),
		AccountUpdates: api.AccountStatus{
			Source: v.Source.Name, Reason: v.Source.Reason, Preimages: v.Source.Preimages, SystemCalls: v.Source.SystemCalls,
		},
	}
	if v.Source.Name != chain.SourceOff && v.Ready >= v.Oldest.Number {
		status.AccountUpdates.Head = number(&chain.Ref{Number: v.Ready})
	}
	return json.Marshal(status)
}

func (x *exchange) discover(_ context.Context, r *request) ([]byte, error) {
	_, err := r.args(0)
	return api.OpenRPC(), err
}
