package query

import (
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/go-faster/jx"
)

// ReadBytes reads a hex string into a new slice that is never nil.
func ReadBytes(d *jx.Decoder) ([]byte, error) {
	text, err := d.StrBytes()
	if err != nil {
		return nil, err
	}
	var decoded hexutil.Bytes
	err = decoded.UnmarshalText(text)
	return decoded, err
}

// EachField calls visit for an object's fields, leaving out those that are null.
func EachField(d *jx.Decoder, visit func(d *jx.Decoder, key []byte) error) error {
	return d.ObjBytes(func(d *jx.Decoder, key []byte) error {
		if d.Next() == jx.Null {
			return d.Null()
		}
		return visit(d, key)
	})
}
