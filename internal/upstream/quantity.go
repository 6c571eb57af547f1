package upstream

import (
	"bytes"
	"encoding/hex"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/go-faster/jx"
	"github.com/holiman/uint256"
)

// Quantity is a number of up to 256 bits as any node writes one: hex with or
// without leading zeros, or a JSON number. hexutil refuses all but the shortest
// hex, so this is the one place that is lenient. "0x" is zero, and null changes nothing.
type Quantity struct{ uint256.Int }

// UnmarshalJSON implements json.Unmarshaler.
func (q *Quantity) UnmarshalJSON(raw []byte) error { return q.Decode(jx.DecodeBytes(raw)) }

// Decode reads the next value.
func (q *Quantity) Decode(d *jx.Decoder) error {
	switch d.Next() {
	case jx.Null:
		return d.Null()
	case jx.Number:
		digits, err := d.Num()
		if err != nil {
			return err
		}
		return q.SetFromDecimal(string(digits))
	}
	text, err := d.StrBytes()
	if err != nil {
		return err
	}
	return q.UnmarshalText(text)
}

// UnmarshalText reads 0x and up to 64 hex digits.
func (q *Quantity) UnmarshalText(text []byte) error {
	digits, ok := bytes.CutPrefix(text, []byte("0x"))
	if !ok {
		return hexutil.ErrMissingPrefix
	}
	var padded [2 * common.HashLength]byte
	if len(digits) > len(padded) {
		return hexutil.ErrBig256Range
	}
	copy(padded[:], zeroDigits)
	copy(padded[len(padded)-len(digits):], digits)
	var word common.Hash
	_, err := hex.Decode(word[:], padded[:])
	q.SetBytes32(word[:])
	return err
}

var zeroDigits = strings.Repeat("0", 2*common.HashLength)

// Hash returns the number as 32 bytes.
func (q *Quantity) Hash() common.Hash { return q.Bytes32() }
