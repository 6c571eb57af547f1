package statediff

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/go-faster/jx"
	"github.com/holiman/uint256"
)

// word is a number of up to 256 bits as any node writes one: hex with or
// without leading zeros, or a JSON number.
type word struct{ uint256.Int }

func (w *word) UnmarshalJSON(raw []byte) error { return w.read(jx.DecodeBytes(raw)) }

func (w *word) read(d *jx.Decoder) error {
	switch d.Next() {
	case jx.Null:
		return d.Null()
	case jx.Number:
		digits, err := d.Num()
		if err != nil {
			return err
		}
		return w.SetFromDecimal(string(digits))
	}
	text, err := d.StrBytes()
	if err != nil {
		return err
	}
	hash, err := parseHash(text)
	w.SetBytes32(hash[:])
	return err
}

func (w *word) hash() common.Hash { return w.Bytes32() }

var errNoPrefix = errors.New("hex lacks its 0x")

// parseHash reads up to 64 hex digits, padding them on the left.
func parseHash(text []byte) (hash common.Hash, err error) {
	digits, ok := bytes.CutPrefix(text, []byte("0x"))
	if !ok {
		return hash, errNoPrefix
	}
	var padded [2 * common.HashLength]byte
	if len(digits) > len(padded) {
		return hash, fmt.Errorf("%d hex digits are more than 32 bytes", len(digits))
	}
	pad := len(padded) - len(digits)
	for i := range pad {
		padded[i] = '0'
	}
	copy(padded[pad:], digits)
	_, err = hex.Decode(hash[:], padded[:])
	return hash, err
}

func parseAddress(text []byte) (address common.Address, err error) {
	err = address.UnmarshalText(text)
	if err == nil && len(text) == 0 {
		err = errors.New("an address is empty")
	}
	return address, err
}

// readBytes reads a hex string into a new slice that is never nil.
func readBytes(d *jx.Decoder) ([]byte, error) {
	text, err := d.StrBytes()
	if err != nil {
		return nil, err
	}
	digits, ok := bytes.CutPrefix(text, []byte("0x"))
	if !ok && len(text) > 0 {
		return nil, errNoPrefix
	}
	return hex.AppendDecode(make([]byte, 0, len(digits)/2), digits)
}

// eachField calls visit for an object's fields, leaving out those that are null.
func eachField(d *jx.Decoder, visit func(d *jx.Decoder, key []byte) error) error {
	return d.ObjBytes(func(d *jx.Decoder, key []byte) error {
		if d.Next() == jx.Null {
			return d.Null()
		}
		return visit(d, key)
	})
}
