package stream

import (
	"bytes"
	"encoding/hex"
	"strconv"

	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams/match"
)

func appendHex(dst, data []byte) []byte { return hex.AppendEncode(append(dst, "0x"...), data) }

// appendData appends prefix, then data as a JSON string of hex.
func appendData(dst []byte, prefix string, data []byte) []byte {
	return append(appendHex(append(append(dst, prefix...), '"'), data), '"')
}

// appendQuantity appends prefix, then a big-endian number as a JSON string of hex.
func appendQuantity(dst []byte, prefix string, number []byte) []byte {
	var buf [64]byte
	digits := bytes.TrimLeft(hex.AppendEncode(buf[:0], number), "0")
	if len(digits) == 0 {
		digits = append(buf[:0], '0')
	}
	return append(append(append(append(dst, prefix...), `"0x`...), digits...), '"')
}

func appendUint(dst []byte, prefix string, number uint64) []byte {
	return append(strconv.AppendUint(append(append(dst, prefix...), `"0x`...), number, 16), '"')
}

func marker(stream match.Stream, pos chain.Position) []byte {
	b := appendUint(make([]byte, 0, 224), `{"progress":{"blockNumber":`, pos.Block.Number)
	b = appendData(b, `,"blockHash":`, pos.Block.Hash[:])
	return append(AppendCursor(append(b, `},"cursor":"`...), stream, pos), `"}`...)
}

// withFields returns object, which isn't empty, with extra after its last field.
func withFields(object, extra []byte) []byte {
	if len(extra) == 0 {
		return object
	}
	b := append(make([]byte, 0, len(object)+len(extra)), object[:len(object)-1]...)
	return append(append(b, extra...), '}')
}

// joinReceipts returns the elements of the nodes' form.
func joinReceipts(receipts []chain.Receipt, atoms []int32) []byte {
	if len(atoms) == 1 {
		return receipts[atoms[0]].JSON
	}
	parts := make([][]byte, len(atoms))
	for i, atom := range atoms {
		parts[i] = receipts[atom].JSON
	}
	return bytes.Join(parts, []byte{','})
}

func removedReceipt(r *chain.Receipt) []byte {
	if len(r.Logs) == 0 {
		return r.JSON
	}
	logs := make([][]byte, len(r.Logs))
	for i := range r.Logs {
		logs[i] = removedLog(&r.Logs[i])
	}
	return replaceField(r.JSON, "logs", append(append([]byte{'['}, bytes.Join(logs, []byte{','})...), ']'))
}

func removedLog(l *chain.Log) []byte { return replaceField(l.JSON, "removed", []byte("true")) }

// replaceField returns object with key set to value, in its place or else last.
func replaceField(object []byte, key string, value []byte) []byte {
	var e jx.Encoder
	found := false
	e.ObjStart()
	// The object was checked when its receipt was parsed.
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

// accountUpdate encodes one field's change, or some of one step's slots.
func accountUpdate(block chain.Ref, changes []chain.Change, atoms []int32, removed bool, extra []byte) []byte {
	first := &changes[atoms[0]]
	b := make([]byte, 0, 256+len(extra)+len(atoms)*(256+2*len(first.Value)+2*len(first.Previous)))
	b = appendData(b, `{"blockHash":`, block.Hash[:])
	b = strconv.AppendUint(append(b, `,"blockNumber":`...), block.Number, 10)
	if first.Phase == chain.Transaction {
		b = appendData(b, `,"transactionHash":`, first.TxHash[:])
		b = appendUint(b, `,"transactionIndex":`, uint64(first.TxIndex))
	}
	b = append(append(append(b, `,"cause":"`...), first.Phase.Cause()...), '"')
	if first.Field == chain.Storage {
		b = appendStorage(b, changes, atoms, removed)
	} else {
		b = appendField(b, first, removed)
	}
	return append(append(b, extra...), '}')
}

// values swaps the two for a removal, so that the last value sent is always the current one.
func values(c *chain.Change, removed bool) (value, previous []byte) {
	if removed {
		return c.Previous, c.Value
	}
	return c.Value, c.Previous
}

func appendField(b []byte, c *chain.Change, removed bool) []byte {
	key, appendValue := `,"codeUpdate":`, appendData
	switch c.Field {
	case chain.Nonce:
		key, appendValue = `,"nonceUpdate":`, appendQuantity
	case chain.Balance:
		key, appendValue = `,"balanceUpdate":`, appendQuantity
	}
	value, previous := values(c, removed)
	b = appendData(b, `,"address":`, c.Address[:])
	b = appendValue(appendValue(b, key, value), `,"previous":`, previous)
	if c.Destroyed {
		b = append(b, `,"destroyed":true`...)
	}
	return b
}

func appendStorage(b []byte, changes []chain.Change, atoms []int32, removed bool) []byte {
	for i, atom := range atoms {
		c := &changes[atom]
		switch {
		case i == 0:
			b = append(appendData(b, `,"storageUpdate":{`, c.Address[:]), ":{"...)
		case c.Address != changes[atoms[i-1]].Address:
			b = append(appendData(b, "},", c.Address[:]), ":{"...)
		default:
			b = append(b, ',')
		}
		b = appendSlot(b, c, removed)
	}
	return append(b, "}}"...)
}

func appendSlot(b []byte, c *chain.Change, removed bool) []byte {
	b = append(appendData(b, "", c.Slot[:]), ":{"...)
	if len(c.Preimages) > 0 {
		prefix := `"preKeccak256StorageKey":[`
		for _, input := range c.Preimages {
			b, prefix = appendData(b, prefix, input), ","
		}
		b = append(b, "],"...)
	}
	if c.Offset != 0 {
		b = append(appendUint(b, `"offset":`, c.Offset), ',')
	}
	value, previous := values(c, removed)
	return append(appendData(appendData(b, `"value":`, value), `,"previous":`, previous), '}')
}
