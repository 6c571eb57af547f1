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
	*t = Transfer{Raw: bytes.Clone(data)}
	err := decodeFields(data, func(key []byte) any {
		switch string(key) {
		case "id":
			return &t.ID
		case "blockHash":
			return &t.BlockHash
		case "blockNumber":
			return (*hexutil.Uint64)(&t.BlockNumber)
		case "blockTimestamp":
			return (*hexutil.Uint64)(&t.BlockTime)
		case "transactionHash":
			return &t.TxHash
		case "transactionIndex":
			return (*hexutil.Uint)(&t.TxIndex)
		case "kind":
			return (*string)(&t.Kind)
		case "from":
			return allocate(&t.From)
		case "to":
			return allocate(&t.To)
		case "amount":
			return (*hexutil.Big)(allocate(&t.Amount))
		case "token":
			return allocate(&t.Token)
		case "logIndex":
			return (*hexutil.Uint)(&t.LogIndex)
		case "tokenId":
			return (*hexutil.Big)(allocate(&t.TokenID))
		case "backing":
			return (*string)(&t.Backing)
		case "withdrawalIndex":
			return (*hexutil.Uint64)(&t.WithdrawalIndex)
		case "validatorIndex":
			return (*hexutil.Uint64)(&t.ValidatorIndex)
		case "removed":
			return &t.Removed
		case "cursor":
			return &t.Cursor
		}
		return nil
	})
	if err == nil && (t.Kind == "" || t.Amount == nil) {
		return errors.New("a transfer has no kind or no amount")
	}
	return err
}

// MarshalJSON returns Raw.
func (t Transfer) MarshalJSON() ([]byte, error) { return t.Raw.MarshalJSON() }
