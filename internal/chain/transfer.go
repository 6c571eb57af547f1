package chain

import (
	"encoding/binary"

	"github.com/ethereum/go-ethereum/common"
	"github.com/holiman/uint256"
)

// TransferKind is what sort of movement a transfer is. The values are stored in cursors and in the journal.
type TransferKind uint8

// The kinds. Those of ether come first, in the order in which a step's are sent.
const (
	TransactionValue TransferKind = iota + 1
	Internal
	Fee
	Tip
	Withdrawal
	Reward
	Adjustment
	ERC20
	ERC721
	ERC1155
)

// TransferKindNames are the kinds' names on the wire, from the first on.
var TransferKindNames = []string{"transaction", "internal", "fee", "tip", "withdrawal", "reward", "adjustment", "erc20", "erc721", "erc1155"}

func (k TransferKind) String() string { return TransferKindNames[k-1] }

// IsToken reports whether transfers of this kind come from logs.
func (k TransferKind) IsToken() bool { return k >= ERC20 }

// Transfer is one movement of ether or of a token.
type Transfer struct {
	Step
	Kind TransferKind
	// Index is its place among the step's internal transfers, the block's withdrawals or the receipt's logs.
	Index    uint32
	From, To common.Address
	// HasFrom and HasTo tell nobody from the zero address.
	HasFrom, HasTo bool
	Amount         uint256.Int
	// These are a withdrawal's.
	WithdrawalIndex, ValidatorIndex uint64
}

// ID names a transfer, or that entry of an ERC-1155 batch. The 21 bytes of Address and
// Field hold its kind, and then what tells it from the step's others of that kind.
func (t *Transfer) ID(entry uint32) ItemID {
	var key [1 + common.AddressLength]byte
	switch key[0] = byte(min(t.Kind, ERC20)); { // tokens come in the order of their logs, whatever their kinds
	case t.Kind != Reward && t.Kind != Adjustment:
		binary.BigEndian.PutUint32(key[1:], t.Index)
		binary.BigEndian.PutUint32(key[5:], entry)
	case t.HasTo:
		copy(key[1:], t.To[:])
	default:
		copy(key[1:], t.From[:])
	}
	return ItemID{Step: t.Step, Address: common.Address(key[:common.AddressLength]), Field: Field(key[common.AddressLength])}
}
