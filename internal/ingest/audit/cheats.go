package audit

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/upstream"
)

var errUnsettled = errors.New("the node's state after the block changed while it was read")

// allowForCheatCodes sets aside a development node's state after the block, since
// what differs there is as a rule a cheat code's work, and no part of the block.
// But a fee account that differs shows other fees than the source's, and then balances count.
func (a *Audit) allowForCheatCodes(ctx context.Context) error {
	wrong := a.WrongAfter()
	if len(wrong) == 0 {
		return nil
	}
	if cheats, err := a.hasCheatCodes(ctx); !cheats {
		return err
	}
	otherFees := slices.ContainsFunc(wrong, func(key source.Key) bool { return slices.Contains(feeAccounts, key.Address) })
	for _, c := range a.claims {
		c.holdsAfter = c.holdsAfter && otherFees && c.Field == chain.Balance
	}
	return a.ReadAgain(ctx, a.WrongAfter())
}

func (a *Audit) hasCheatCodes(ctx context.Context) (bool, error) {
	version := a.version.Load()
	if version == nil {
		version = new(string)
		if err := a.node.Ask(ctx, query.Optional(query.Into(version, "web3_clientVersion"))); err != nil {
			return false, err
		}
		a.version.Store(version)
	}
	return upstream.IsDevNode(*version), nil
}

// ReadAgain fails if a value after the block has changed. While a development node mines,
// a read at its newest block can be answered from the next one.
func (a *Audit) ReadAgain(ctx context.Context, keys []source.Key) error {
	again := query.NewState(a.block.Hash)
	for _, key := range keys {
		again.Want(key)
	}
	if err := a.node.Ask(ctx, again.Flush()...); err != nil {
		return err
	}
	if slices.ContainsFunc(keys, func(key source.Key) bool { return !bytes.Equal(again.Value(key), a.block.After.Value(key)) }) {
		return errUnsettled
	}
	return nil
}
