package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/rlp"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/chain"
)

// A block's ether transfers are a zstd frame of RLP, inside a frame that zstd skips:
//
//	transfersMagic 4, the size of the inner frame 4 (little-endian), the inner frame
//
// So releases that have no transfers read the rest of the record, and keep them for one that has.
// The label's version covers them.
const transfersMagic = "\x51\x2a\x4d\x18"

// storedTransfers names accounts by number, since addresses would be most of its size and don't compress.
// 0 is nobody. Then come the accounts whose balances change, in the order of the changes, and then Others.
type storedTransfers struct {
	Others    []common.Address
	Transfers []storedTransfer
}

type storedTransfer struct {
	Phase    chain.Phase
	TxIndex  uint32
	Kind     chain.TransferKind
	From, To uint32
	Amount   *uint256.Int

	Index           uint32 `rlp:"optional"`
	WithdrawalIndex uint64 `rlp:"optional"`
	ValidatorIndex  uint64 `rlp:"optional"`
}

// accountNumbers numbers accounts from 1, as they are first met.
type accountNumbers struct {
	accounts []common.Address
	numbers  map[common.Address]uint32
}

func numberAccounts(changes []chain.Change) *accountNumbers {
	n := &accountNumbers{numbers: map[common.Address]uint32{}}
	for i := range changes {
		n.number(changes[i].Address, changes[i].Field == chain.Balance)
	}
	return n
}

func (n *accountNumbers) number(account common.Address, present bool) uint32 {
	if !present {
		return 0
	}
	if n.numbers[account] == 0 {
		n.accounts = append(n.accounts, account)
		n.numbers[account] = uint32(len(n.accounts))
	}
	return n.numbers[account]
}

func appendTransfers(b []byte, d *chain.Derived) []byte {
	if d.Lacks.Overlaps(chain.EtherTransfers) {
		return b
	}
	n, stored := numberAccounts(d.Changes), storedTransfers{Transfers: make([]storedTransfer, len(d.Transfers))}
	changed := len(n.accounts)
	for i := range d.Transfers {
		t := &d.Transfers[i]
		stored.Transfers[i] = storedTransfer{t.Phase, t.TxIndex, t.Kind, n.number(t.From, t.HasFrom), n.number(t.To, t.HasTo), &t.Amount,
			t.Index, t.WithdrawalIndex, t.ValidatorIndex}
	}
	stored.Others = n.accounts[changed:]
	plain, _ := rlp.EncodeToBytes(&stored) // RLP takes every value of these types
	frame := derivedPacker.pack(nil, len(plain), func(w io.Writer) { _, _ = w.Write(plain) })
	return append(binary.LittleEndian.AppendUint32(append(b, transfersMagic...), uint32(len(frame))), frame...)
}

// cutTransfers splits what follows a label into the transfers' inner frame, if that is there, and the rest.
func cutTransfers(data []byte) (frame, rest []byte, found bool) {
	sized, found := bytes.CutPrefix(data, []byte(transfersMagic))
	if !found || len(sized) < 4 || uint64(binary.LittleEndian.Uint32(sized)) > uint64(len(sized)-4) {
		return nil, data, false
	}
	end := 4 + int(binary.LittleEndian.Uint32(sized))
	return sized[4:end], sized[end:], true
}

func decodeTransfers(data []byte, changes []chain.Change) (transfers []chain.Transfer, _ error) {
	frame, _, found := cutTransfers(data)
	if !found {
		return nil, errors.New("they are not there")
	}
	var stored storedTransfers
	if err := unpackRLP(frame, &stored); err != nil {
		return nil, err
	}
	accounts := slices.Concat([]common.Address{{}}, numberAccounts(changes).accounts, stored.Others)
	transfers = slices.Grow(transfers, len(stored.Transfers))
	for _, t := range stored.Transfers {
		if t.Kind == 0 || t.Kind.IsToken() || int(max(t.From, t.To)) >= len(accounts) {
			return nil, errors.New("one has an unknown kind or account")
		}
		transfers = append(transfers, chain.Transfer{
			Step: chain.Step{Phase: t.Phase, TxIndex: t.TxIndex}, Kind: t.Kind, Index: t.Index,
			From: accounts[t.From], To: accounts[t.To], HasFrom: t.From > 0, HasTo: t.To > 0, Amount: *t.Amount,
			WithdrawalIndex: t.WithdrawalIndex, ValidatorIndex: t.ValidatorIndex,
		})
	}
	return transfers, nil
}
