package accounts

import (
	"strconv"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
)

// Encode takes one field's change, or some of one step's slots.
func (definition) Encode(changes []*chain.Change, n streams.Notification) []byte {
	first, size := changes[0], 256
	for _, c := range changes {
		size += 192 + 2*(len(c.Value)+len(c.Previous)+preimageBytes(c)) + 8*len(c.Preimages)
	}
	b := make([]byte, 0, size)
	b = streams.AppendData(b, `{"blockHash":`, n.Block.Hash[:])
	b = strconv.AppendUint(append(b, `,"blockNumber":`...), n.Block.Number, 10)
	if first.Phase == chain.Transaction {
		b = streams.AppendData(b, `,"transactionHash":`, first.TxHash[:])
		b = streams.AppendUint(b, `,"transactionIndex":`, uint64(first.TxIndex))
	}
	b = append(append(append(b, `,"cause":"`...), first.Phase.Cause()...), '"')
	if first.Field == chain.Storage {
		b = appendStorage(b, changes, n.Removed)
	} else {
		b = appendField(b, first, n.Removed)
	}
	return append(b, '}')
}

// values swaps the two for a removal, so that the last value sent is always the current one.
func values(c *chain.Change, removed bool) (value, previous []byte) {
	if removed {
		return c.Previous, c.Value
	}
	return c.Value, c.Previous
}

func appendField(b []byte, c *chain.Change, removed bool) []byte {
	key, appendValue := `,"codeUpdate":`, streams.AppendData
	switch c.Field {
	case chain.Nonce:
		key, appendValue = `,"nonceUpdate":`, streams.AppendQuantity
	case chain.Balance:
		key, appendValue = `,"balanceUpdate":`, streams.AppendQuantity
	}
	value, previous := values(c, removed)
	b = streams.AppendData(b, `,"address":`, c.Address[:])
	b = appendValue(appendValue(b, key, value), `,"previous":`, previous)
	if c.Destroyed {
		b = append(b, `,"destroyed":true`...)
	}
	return b
}

func appendStorage(b []byte, changes []*chain.Change, removed bool) []byte {
	for i, c := range changes {
		switch {
		case i == 0:
			b = append(streams.AppendData(b, `,"storageUpdate":{`, c.Address[:]), ":{"...)
		case c.Address != changes[i-1].Address:
			b = append(streams.AppendData(b, "},", c.Address[:]), ":{"...)
		default:
			b = append(b, ',')
		}
		b = appendSlot(b, c, removed)
	}
	return append(b, "}}"...)
}

func appendSlot(b []byte, c *chain.Change, removed bool) []byte {
	b = append(streams.AppendData(b, "", c.Slot[:]), ":{"...)
	if len(c.Preimages) > 0 {
		prefix := `"preKeccak256StorageKey":[`
		for _, input := range c.Preimages {
			b, prefix = streams.AppendData(b, prefix, input), ","
		}
		b = append(b, "],"...)
	}
	if c.Offset != 0 {
		b = append(streams.AppendUint(b, `"offset":`, c.Offset), ',')
	}
	value, previous := values(c, removed)
	return append(streams.AppendData(streams.AppendData(b, `"value":`, value), `,"previous":`, previous), '}')
}
