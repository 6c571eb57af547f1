package transfers

import (
	"bytes"
	"encoding/binary"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
)

// encodedSize is enough for nearly every item.
const encodedSize = 640

func (definition) Encode(items []*item, n streams.Notification) []byte {
	it := items[0]
	b := streams.AppendData(make([]byte, 0, encodedSize), `{"id":`, it.publicID(n.Block.Hash))
	b = streams.AppendData(b, `,"blockHash":`, n.Block.Hash[:])
	b = streams.AppendUint(b, `,"blockNumber":`, n.Block.Number)
	b = streams.AppendUint(b, `,"blockTimestamp":`, it.blockTime)
	if it.Phase == chain.Transaction {
		b = streams.AppendData(b, `,"transactionHash":`, it.txHash[:])
		b = streams.AppendUint(b, `,"transactionIndex":`, uint64(it.TxIndex))
	}
	b = appendName(b, `,"kind":`, it.Kind.String())
	b = appendParty(appendParty(b, `,"from":`, it.From, it.HasFrom), `,"to":`, it.To, it.HasTo)
	amount := it.Amount.Bytes32()
	if it.Kind == chain.ERC1155 {
		amount = common.Hash(word(it.amounts, it.entry))
	}
	b = streams.AppendQuantity(b, `,"amount":`, amount[:])
	if it.Kind == chain.Withdrawal {
		b = streams.AppendUint(streams.AppendUint(b, `,"withdrawalIndex":`, it.WithdrawalIndex), `,"validatorIndex":`, it.ValidatorIndex)
	}
	if it.Kind.IsToken() {
		b = streams.AppendUint(streams.AppendData(b, `,"token":`, it.token[:]), `,"logIndex":`, it.logIndex)
	}
	if it.ids != nil {
		b = streams.AppendQuantity(b, `,"tokenId":`, word(it.ids, it.entry))
	}
	if it.backing != 0 {
		b = appendName(b, `,"backing":`, backingNames[it.backing])
	}
	return append(b, '}')
}

// publicID is the block's hash and then the item's ID, less the zeros at its end. Users store it, so it never changes.
func (it *item) publicID(block common.Hash) []byte {
	id := it.ID(it.entry)
	b := binary.BigEndian.AppendUint32(append(append(make([]byte, 0, 64), block[:]...), byte(id.Phase)), id.TxIndex)
	return bytes.TrimRight(append(append(b, id.Address[:]...), byte(id.Field)), "\x00")
}

func appendName(b []byte, prefix, name string) []byte {
	return append(append(append(append(b, prefix...), '"'), name...), '"')
}

func appendParty(b []byte, prefix string, address common.Address, present bool) []byte {
	if !present {
		return append(append(b, prefix...), "null"...)
	}
	return streams.AppendData(b, prefix, address[:])
}
