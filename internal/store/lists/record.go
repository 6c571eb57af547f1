package lists

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/rlp"
)

// recordFormat is a record's first byte, on disk, in NATS and in a backup. The rest is RLP.
const recordFormat = 1

// Op is what a record does.
type Op uint8

// The operations. Their numbers are stored.
const (
	// begin starts a snapshot, and does nothing but give its version.
	begin Op = iota
	// Add adds addresses, to a new list if there is none.
	Add
	// Remove removes addresses, and keeps them for walks back.
	Remove
	// Delete deletes a list.
	Delete
	// wasRemoved is in a snapshot. It keeps addresses for walks back, and leaves the members alone.
	wasRemoved
)

// Record is an edit, or a piece of a snapshot. Applying records a second time, in their order, changes nothing.
type Record struct {
	Op          Op
	Owner, Name string
	// ID is that of the list, should it be new.
	ID uint64
	// Time is that of a removal, in Unix seconds.
	Time uint64
	// Addresses ascend.
	Addresses []common.Address
	// Version is that of the lists afterwards. A snapshot's pieces have none.
	Version Version
}

// Encode returns the record's stored bytes.
func (r *Record) Encode() []byte {
	raw, _ := rlp.EncodeToBytes(r) // RLP takes every value of these types
	return append([]byte{recordFormat}, raw...)
}

// ErrNewer is in the error for a record of a later release.
var ErrNewer = errors.New("upgrade ethpush")

// Decode is Encode's opposite.
func Decode(raw []byte) (*Record, error) {
	if len(raw) == 0 {
		return nil, errors.New("a list's record is empty")
	}
	if raw[0] > recordFormat {
		return nil, fmt.Errorf("a list's record has format %d, and this ethpush reads up to %d; %w", raw[0], recordFormat, ErrNewer)
	}
	r := new(Record)
	if err := rlp.DecodeBytes(raw[1:], r); err != nil {
		return nil, fmt.Errorf("a list's record: %w", err)
	}
	if r.Op > wasRemoved || !slices.IsSortedFunc(r.Addresses, compare) {
		return nil, errors.New("a list's record is malformed")
	}
	return r, nil
}
