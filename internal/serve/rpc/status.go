package rpc

import (
	"context"
	"encoding/json"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/chain"
)

func (h *handler) status(_ context.Context, r *request) ([]byte, error) {
	if _, err := r.args(0); err != nil {
		return nil, err
	}
	v := h.server.Journal.View()
	number := func(ref *chain.Ref) *hexutil.Uint64 {
		if ref == nil || v.Empty {
			return nil
		}
		return new(hexutil.Uint64(ref.Number))
	}
	shortfall := h.server.Journal.Shortfall()
	status := api.Status{
		Version: h.server.Version, ChainID: hexutil.Uint64(v.ChainID),
		Oldest: number(&v.Oldest.Ref), Head: number(&v.Head.Ref), Safe: number(v.Safe), Finalized: number(v.Finalized),
		AccountUpdates: api.AccountStatus{
			Source: v.Source.Name, Reason: v.Source.Reason,
			Preimages:   v.Source.Preimages && !shortfall.Overlaps(chain.Preimages),
			SystemCalls: v.Source.SystemCalls && !shortfall.Overlaps(chain.SystemCalls),
		},
	}
	if v.Source.Name != chain.SourceOff && v.Ready >= v.Oldest.Number {
		status.AccountUpdates.Head = number(&chain.Ref{Number: v.Ready})
	}
	return json.Marshal(status)
}

func (h *handler) discover(_ context.Context, r *request) ([]byte, error) {
	_, err := r.args(0)
	return api.OpenRPC(), err
}
