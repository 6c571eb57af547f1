package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/api"
)

// This file has the calls that a server passes on to its node.

var errOtherBranch = errors.New("the node and the server are on different blocks")

type blockID struct {
	Number hexutil.Uint64 `json:"number"`
	Hash   common.Hash    `json:"hash"`
}

// param names the block as EIP-1898 does, so that no other block's state can answer for it.
func (b blockID) param() any { return map[string]common.Hash{"blockHash": b.Hash} }

// block returns the node's block for a number or a tag, or the zero blockID.
func (s *server) block(ctx context.Context, numberOrTag any) (block blockID, err error) {
	err = s.callOnce(ctx, &block, "eth_getBlockByNumber", numberOrTag, false)
	return block, err
}

func (s *server) checkCanonical(ctx context.Context, want blockID) error {
	got, err := s.block(ctx, want.Number)
	if err == nil && got.Hash != want.Hash {
		return errOtherBranch
	}
	return err
}

// onBranch returns what ask does, if the node has the block both before and after.
// The node answers for its own chain, which may lag the block or have left it.
func onBranch[T any](ctx context.Context, s *server, block blockID, ask func() (T, error)) (none T, _ error) {
	if err := s.checkCanonical(ctx, block); err != nil {
		return none, err
	}
	answer, err := ask()
	if err == nil {
		err = s.checkCanonical(ctx, block)
	}
	if err != nil {
		return none, err
	}
	return answer, nil
}

// mined returns nil if the node has no receipt for the transaction.
func (s *server) mined(ctx context.Context, tx common.Hash) (*outcome, error) {
	var receipt *api.Receipt
	if err := s.callOnce(ctx, &receipt, "eth_getTransactionReceipt", tx); err != nil || receipt == nil || receipt.BlockNumber == nil {
		return nil, err
	}
	return outcomeOf(receipt), nil
}

func outcomeOf(receipt *api.Receipt) *outcome {
	return &outcome{NonceUse: NonceUse{Receipt: receipt}, block: blockID{hexutil.Uint64(receipt.BlockNumber.Uint64()), receipt.BlockHash}}
}

// rpcTransaction has the fields that a wait needs. Unlike geth's own type, it decodes an L2's transactions.
type rpcTransaction struct {
	Hash           common.Hash       `json:"hash"`
	BlockHash      *common.Hash      `json:"blockHash"`
	ChainID        *hexutil.Big      `json:"chainId"`
	From           common.Address    `json:"from"`
	Nonce          hexutil.Uint64    `json:"nonce"`
	NonceKey       *hexutil.Big      `json:"nonceKey"`
	To             *common.Address   `json:"to"`
	Value          *hexutil.Big      `json:"value"`
	Input          hexutil.Bytes     `json:"input"`
	Authorizations []json.RawMessage `json:"authorizationList"`
}

// hasAccountNonce is false where an account has several series of nonces, and this is not from the first.
func (tx *rpcTransaction) hasAccountNonce() bool { return orZero(tx.NonceKey.ToInt()).Sign() == 0 }

func (tx *rpcTransaction) does(call Call) bool {
	sameTo := tx.To == call.To || tx.To != nil && call.To != nil && *tx.To == *call.To
	return sameTo && orZero(tx.Value.ToInt()).Cmp(orZero(call.Value)) == 0 && bytes.Equal(tx.Input, call.Data)
}

// authorizes returns the delegate in one of tx's authorizations, if that is valid for an account that is at the nonce.
func (tx *rpcTransaction) authorizes(raw json.RawMessage, at accountNonce) (delegate common.Address, valid bool) {
	var auth types.SetCodeAuthorization
	if json.Unmarshal(raw, &auth) != nil || auth.Nonce != at.value {
		return delegate, false
	}
	if !auth.ChainID.IsZero() && auth.ChainID.CmpBig(orZero(tx.ChainID.ToInt())) != 0 {
		return delegate, false
	}
	authority, err := auth.Authority()
	return auth.Address, err == nil && authority == at.from
}

func orZero(n *big.Int) *big.Int { return cmp.Or(n, new(big.Int)) }
