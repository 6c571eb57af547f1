package watch

import (
	"encoding/json"
	"math"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
)

// entry is an item or a marker, on its way from a stream to the printer.
type entry struct {
	receipt  *api.Receipt
	update   *api.AccountUpdate
	transfer *api.Transfer
	details  tokenDetails // of a transfer
	raw      json.RawMessage

	// A marker prints nothing. The one with which its stream starts has the request, and may have no cursor.
	marker  bool
	request []byte

	stream, cursor string
	hash           common.Hash
	block          uint64
	step           uint
	removed        bool
	arrived        time.Time
}

func receiptEntry(r *api.Receipt) entry {
	return entry{receipt: r, raw: r.Raw, cursor: r.Cursor, hash: r.BlockHash, block: r.BlockNumber.Uint64(), step: r.TransactionIndex, removed: r.Removed}
}

func updateEntry(u *api.AccountUpdate) entry {
	e := entry{update: u, raw: u.Raw, cursor: u.Cursor, hash: u.BlockHash, block: u.BlockNumber, step: u.TxIndex, removed: u.Removed}
	if u.Cause == api.CauseWithdrawal || u.Cause == api.CauseReward {
		e.step = math.MaxUint
	}
	return e
}

func transferEntry(t *api.Transfer) entry {
	return entry{transfer: t, raw: t.Raw, cursor: t.Cursor, block: t.BlockNumber, removed: t.Removed}
}
