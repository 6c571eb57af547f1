package rpc

import (
	"context"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/serve/proxy"
	"github.com/ethpush/ethpush/internal/streams"
)

type method func(*handler, context.Context, *request) (result []byte, err error)

// ownMethods returns those that the server answers itself, or has a say in.
func ownMethods(catalog streams.Catalog) map[string]method {
	methods := map[string]method{
		"eth_subscribe":        (*handler).subscribe,
		"eth_unsubscribe":      (*handler).unsubscribe,
		"eth_getFilterChanges": (*handler).getFilterChanges,
		"eth_uninstallFilter":  (*handler).uninstallFilter,
		"ethpush_newFilter":    (*handler).newFilter,
		"ethpush_read":         (*handler).read,
		"ethpush_status":       (*handler).status,
		"rpc.discover":         (*handler).discover,

		"ethpush_addToList":      managing((*handler).addToList),
		"ethpush_removeFromList": managing((*handler).removeFromList),
		"ethpush_deleteList":     managing((*handler).deleteList),
		"ethpush_getList":        managing((*handler).getList),
		"ethpush_getLists":       managing((*handler).getLists),

		"ethpush_createWebhook": withWebhooks((*handler).createWebhook),
		"ethpush_updateWebhook": withWebhooks((*handler).updateWebhook),
		"ethpush_deleteWebhook": withWebhooks((*handler).deleteWebhook),
		"ethpush_getWebhooks":   withWebhooks((*handler).getWebhooks),

		"eth_accounts":              (*handler).accounts,
		"eth_getTransactionReceipt": (*handler).getTransactionReceipt,
		"eth_getFilterLogs":         (*handler).useUpstreamFilter,
	}
	for _, s := range catalog {
		if s.FilterMethod != "" {
			methods[s.FilterMethod] = filterMethod(s)
		}
	}
	return methods
}

func (h *handler) call(r *request) proxy.Call {
	return proxy.Call{Client: h.Client, Room: r.room, Owner: h.owner, Method: r.method, Params: r.params}
}

// passOn handles a method that isn't one of ours.
func (h *handler) passOn(ctx context.Context, r *request) ([]byte, error) {
	// A node that ignores letter case would let these get around our part in them.
	for name := range h.server.methods {
		if strings.EqualFold(name, r.method) {
			return nil, api.Errorf(api.CodeMethodNotFound, "the method %s does not exist; it is spelled %s", streams.Quote(r.method), name)
		}
	}
	return h.server.proxy.Pass(ctx, h.call(r))
}

func (h *handler) accounts(ctx context.Context, r *request) ([]byte, error) {
	return h.server.proxy.Accounts(ctx, h.call(r))
}

func (h *handler) getTransactionReceipt(ctx context.Context, r *request) ([]byte, error) {
	tx := new(common.Hash)
	if args, _ := r.args(1); len(args) != 1 || tx.UnmarshalJSON(args[0]) != nil {
		tx = nil // it is for the node to say what is wrong
	}
	return h.server.proxy.Receipt(ctx, h.call(r), tx)
}

func idResult(id deliver.ID) []byte { return append(id.Append([]byte{'"'}), '"') }
