package devnet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/common/math"
	"github.com/ethereum/go-ethereum/core/types"
)

// devAPI is the dev namespace. Its numbers may be JSON numbers or hex quantities.
type devAPI struct{ node *Node }

type newHead struct {
	Number hexutil.Uint64 `json:"number"`
	Hash   common.Hash    `json:"hash"`
}

func toNewHead(block *types.Block, err error) (*newHead, error) {
	if err != nil {
		return nil, err
	}
	return &newHead{Number: hexutil.Uint64(block.NumberU64()), Hash: block.Hash()}, nil
}

// maxMined is as many blocks as take a few seconds, so that the call ends before its caller gives up.
const maxMined = 1000

// Mine is dev_mine. The count defaults to 1.
func (api devAPI) Mine(ctx context.Context, count *math.HexOrDecimal64) (*newHead, error) {
	blocks := orOne(count)
	if blocks == 0 || blocks > maxMined {
		return nil, badParams{fmt.Errorf("the count is %d; want 1 to %d blocks", blocks, maxMined)}
	}
	for range blocks - 1 {
		if _, err := api.node.Mine(); err != nil || ctx.Err() != nil {
			return nil, cmp.Or(err, ctx.Err())
		}
	}
	return toNewHead(api.node.Mine())
}

type reorgOptions struct {
	Drop bool `json:"drop"`
}

// UnmarshalJSON refuses unknown keys: a misspelt "drop" would quietly mine everything again.
func (o *reorgOptions) UnmarshalJSON(text []byte) error {
	type plain reorgOptions
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode((*plain)(o)); err != nil {
		return fmt.Errorf(`want {"drop": true} or {"drop": false}: %w`, err)
	}
	return nil
}

// Reorg is dev_reorg. The depth defaults to 1.
func (api devAPI) Reorg(depth *math.HexOrDecimal64, options *reorgOptions) (*newHead, error) {
	if options != nil && options.Drop {
		return toNewHead(api.node.ReorgAndDrop(orOne(depth)))
	}
	return toNewHead(api.node.Reorg(orOne(depth)))
}

func orOne(number *math.HexOrDecimal64) uint64 {
	if number == nil {
		return 1
	}
	return uint64(*number)
}

// withdrawal is the argument of geth's own dev_addWithdrawal.
type withdrawal struct {
	Index     math.HexOrDecimal64  `json:"index"`
	Validator math.HexOrDecimal64  `json:"validatorIndex"`
	Address   *common.Address      `json:"address"`
	Gwei      *math.HexOrDecimal64 `json:"amount"`
}

// AddWithdrawal is dev_addWithdrawal.
func (api devAPI) AddWithdrawal(w withdrawal) error {
	if w.Address == nil || w.Gwei == nil {
		return badParams{errors.New(`a withdrawal needs "address", and "amount" in gwei`)}
	}
	api.node.queueWithdrawal(&types.Withdrawal{
		Index: uint64(w.Index), Validator: uint64(w.Validator), Address: *w.Address, Amount: uint64(*w.Gwei),
	})
	return nil
}

// badParams is an error with JSON-RPC's code for invalid parameters.
type badParams struct{ error }

func (badParams) ErrorCode() int { return -32602 }
