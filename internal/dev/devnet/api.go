package devnet

import (
	"errors"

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

// Mine is dev_mine.
func (api devAPI) Mine() (*newHead, error) { return toNewHead(api.node.Mine()) }

// Reorg is dev_reorg. The depth defaults to 1.
func (api devAPI) Reorg(depth *math.HexOrDecimal64) (*newHead, error) {
	if depth == nil {
		return toNewHead(api.node.Reorg(1))
	}
	return toNewHead(api.node.Reorg(uint64(*depth)))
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
