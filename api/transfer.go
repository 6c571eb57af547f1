package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// TransferKind is what sort of movement a transfer is.
type TransferKind string

// The kinds. The last three are tokens', and the others ether's.
const (
	// KindTransaction is a transaction's own value.
	KindTransaction TransferKind = "transaction"
	// KindInternal is value that a contract's CALL, CREATE, CREATE2 or SELFDESTRUCT moved.
	KindInternal TransferKind = "internal"
	// KindFee is all that a sender paid, and KindTip the part that the fee recipient got.
	KindFee        TransferKind = "fee"
	KindTip        TransferKind = "tip"
	KindWithdrawal TransferKind = "withdrawal"
	KindReward     TransferKind = "reward"
	// KindAdjustment is whatever else changed a balance, such as a burn or an L2's mint.
	KindAdjustment TransferKind = "adjustment"
	KindERC20      TransferKind = "erc20"
	KindERC721     TransferKind = "erc721"
	KindERC1155    TransferKind = "erc1155"
)

// Backing says whether an ERC-20 log agrees with the token's own storage. It shows consistency, not worth.
type Backing string

// The backings.
const (
	// BackingExact says that both sides' slots changed by just what the transaction's logs say.
	BackingExact Backing = "exact"
	// BackingDifferent says that a side's changed by something else, as with a fee on transfer.
	BackingDifferent Backing = "different"
	// BackingNone says that a side has no slot that changed, as with a counterfeit.
	BackingNone Backing = "none"
)

// Transfer is one notification of the transfers stream: one movement of ether or of a token.
type Transfer struct {
	// ID names this movement in this block, and is the same on every server.
	ID          string
	BlockHash   common.Hash
	BlockNumber uint64
	// BlockTime is in Unix seconds.
	BlockTime uint64
	// TxHash and TxIndex are zero outside a transaction.
	TxHash  common.Hash
	TxIndex uint

	Kind TransferKind
	// From is nil for ether that no account paid, such as a withdrawal, and To for ether that none got, such as a fee.
	From, To *common.Address
	Amount   *big.Int

	// Token is nil for ether. LogIndex goes with it.
	Token    *common.Address
	LogIndex uint
	// TokenID is set for KindERC721 and KindERC1155.
	TokenID *big.Int
	// Backing is set for KindERC20, unless the server has no preimages for the block.
	Backing Backing
	// WithdrawalIndex and ValidatorIndex are for KindWithdrawal.
	WithdrawalIndex, ValidatorIndex uint64

	// Removed says that the block was abandoned. Nothing is swapped.
	Removed bool
	// Cursor resumes the stream just after this notification.
	Cursor string
	// Raw is the notification as it was sent.
	Raw json.RawMessage
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *Transfer) UnmarshalJSON(data []byte) error {
	var wire struct {
		ID, Cursor                      string
		BlockHash, TransactionHash      common.Hash
		BlockNumber, BlockTimestamp     hexutil.Uint64
		TransactionIndex, LogIndex      hexutil.Uint
		Kind                            TransferKind
		From, To, Token                 *common.Address
		Amount, TokenID                 *hexutil.Big
		Backing                         Backing
		WithdrawalIndex, ValidatorIndex hexutil.Uint64
		Removed                         bool
	}
	if err := json.Unmarshal(data, &wire); err != nil {
		return err
	}
	if wire.Kind == "" || wire.Amount == nil {
		return errors.New("a transfer has no kind or no amount")
	}
	*t = Transfer{
		ID: wire.ID, BlockHash: wire.BlockHash, BlockNumber: uint64(wire.BlockNumber), BlockTime: uint64(wire.BlockTimestamp),
		TxHash: wire.TransactionHash, TxIndex: uint(wire.TransactionIndex),
		Kind: wire.Kind, From: wire.From, To: wire.To, Amount: wire.Amount.ToInt(),
		Token: wire.Token, LogIndex: uint(wire.LogIndex), TokenID: wire.TokenID.ToInt(), Backing: wire.Backing,
		WithdrawalIndex: uint64(wire.WithdrawalIndex), ValidatorIndex: uint64(wire.ValidatorIndex),
		Removed: wire.Removed, Cursor: wire.Cursor, Raw: bytes.Clone(data),
	}
	return nil
}

// MarshalJSON returns Raw.
func (t Transfer) MarshalJSON() ([]byte, error) { return t.Raw.MarshalJSON() }
