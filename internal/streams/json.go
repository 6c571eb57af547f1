package streams

import (
	"bytes"
	"encoding/hex"
	"strconv"

	"github.com/go-faster/jx"
)

// AppendData appends prefix, then data as a JSON string of hex.
func AppendData(dst []byte, prefix string, data []byte) []byte {
	return append(hex.AppendEncode(append(append(dst, prefix...), `"0x`...), data), '"')
}

// AppendQuantity appends prefix, then a big-endian number as a JSON string of hex.
func AppendQuantity(dst []byte, prefix string, number []byte) []byte {
	var buf [64]byte
	digits := bytes.TrimLeft(hex.AppendEncode(buf[:0], number), "0")
	if len(digits) == 0 {
		digits = append(buf[:0], '0')
	}
	return append(append(append(append(dst, prefix...), `"0x`...), digits...), '"')
}

// AppendUint is AppendQuantity for a small number.
func AppendUint(dst []byte, prefix string, number uint64) []byte {
	return append(strconv.AppendUint(append(append(dst, prefix...), `"0x`...), number, 16), '"')
}

// ReplaceField returns object with key set to value, in its place or else last. object must be well-formed.
func ReplaceField(object []byte, key string, value []byte) []byte {
	var e jx.Encoder
	found := false
	e.ObjStart()
	_ = jx.DecodeBytes(object).Obj(func(d *jx.Decoder, name string) error {
		raw, err := d.Raw()
		if name == key {
			raw, found = value, true
		}
		e.FieldStart(name)
		e.Raw(raw)
		return err
	})
	if !found {
		e.FieldStart(key)
		e.Raw(value)
	}
	e.ObjEnd()
	return e.Bytes()
}
