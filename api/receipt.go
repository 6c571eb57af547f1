package api

import (
	"bytes"
	"encoding/json"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
)

// Receipt is one notification of the receipts stream.
type Receipt struct {
	types.Receipt
	From common.Address
	// To is nil for a contract creation.
	To *common.Address
	// Removed says that the receipt's block was abandoned.
	Removed bool
	// Cursor resumes the stream just after this notification.
	Cursor string
	// Raw is the notification as it was sent, with any L2 fields.
	Raw json.RawMessage
	// BlockTime is in Unix seconds. It may be zero unless timestamps were asked for.
	BlockTime uint64
}

// UnmarshalJSON implements json.Unmarshaler.
func (r *Receipt) UnmarshalJSON(data []byte) error {
	var extra struct {
		From    common.Address  `json:"from"`
		To      *common.Address `json:"to"`
		Removed bool            `json:"removed"`
		Cursor  string          `json:"cursor"`
		Time    json.RawMessage `json:"blockTimestamp"`
	}
	if err := json.Unmarshal(data, &extra); err != nil {
		return err
	}
	*r = Receipt{From: extra.From, To: extra.To, Removed: extra.Removed, Cursor: extra.Cursor, Raw: bytes.Clone(data)}
	// Unless it was asked for, it is the node's own field, which may be missing or in another form.
	_ = (*hexutil.Uint64)(&r.BlockTime).UnmarshalJSON(extra.Time)
	return r.Receipt.UnmarshalJSON(data)
}

// MarshalJSON returns Raw. The embedded receipt's method would drop fields.
func (r Receipt) MarshalJSON() ([]byte, error) { return r.Raw.MarshalJSON() }
