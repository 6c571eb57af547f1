package transfers

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/chain"
)

const wordSize = common.HashLength

var (
	transferEvent   = crypto.Keccak256Hash([]byte("Transfer(address,address,uint256)"))
	singleEvent     = crypto.Keccak256Hash([]byte("TransferSingle(address,address,address,uint256,uint256)"))
	batchEvent      = crypto.Keccak256Hash([]byte("TransferBatch(address,address,address,uint256[],uint256[])"))
	depositEvent    = crypto.Keccak256Hash([]byte("Deposit(address,uint256)"))
	withdrawalEvent = crypto.Keccak256Hash([]byte("Withdrawal(address,uint256)"))
)

// tokenTransfers returns one for each of a receipt's logs that has the shape of a transfer between two addresses.
func (def definition) tokenTransfers(receipt *chain.Receipt, logsBefore int) (transfers []*transfer) {
	for i := range receipt.Logs {
		log := &receipt.Logs[i]
		kind, from, to := def.readTopics(log)
		if kind == 0 || from == to || !isAddress(from) || !isAddress(to) {
			continue
		}
		t := &transfer{token: log.Address, logIndex: uint64(logsBefore + i), Transfer: chain.Transfer{
			Kind: kind, Index: uint32(i), From: common.BytesToAddress(from[:]), To: common.BytesToAddress(to[:]), HasFrom: true, HasTo: true,
		}}
		data, index, err := log.Contents()
		if index != nil {
			t.logIndex = *index
		}
		if err == nil && t.readData(log.Topics, data) {
			transfers = append(transfers, t)
		}
	}
	return transfers
}

// readTopics returns the zero kind for a log that is no transfer's.
func (def definition) readTopics(log *chain.Log) (kind chain.TransferKind, from, to common.Hash) {
	switch topics := log.Topics; {
	case len(topics) < 2, log.Address == params.SystemAddress: // under EIP-7708 that one logs ether
	case len(topics) == 3 && topics[0] == transferEvent:
		return chain.ERC20, topics[1], topics[2]
	case len(topics) == 4 && topics[0] == transferEvent:
		return chain.ERC721, topics[1], topics[2]
	case len(topics) == 4 && (topics[0] == singleEvent || topics[0] == batchEvent):
		return chain.ERC1155, topics[2], topics[3]
	case len(topics) > 2 || !slices.Contains(def.wrapped, log.Address):
	case topics[0] == depositEvent:
		return chain.ERC20, common.Hash{}, topics[1]
	case topics[0] == withdrawalEvent:
		return chain.ERC20, topics[1], common.Hash{}
	}
	return 0, from, to
}

func isAddress(topic common.Hash) bool { return [12]byte(topic[:12]) == [12]byte{} }

// readData reports whether data is what a log with those topics should have.
func (t *transfer) readData(topics []common.Hash, data []byte) bool {
	switch {
	case t.Kind == chain.ERC20:
		return len(data) == wordSize && !t.Amount.SetBytes(data).IsZero()
	case t.Kind == chain.ERC721:
		t.ids, t.Amount = topics[3][:], *uint256.NewInt(1)
		return len(data) == 0
	case len(data) < 2*wordSize:
		return false
	case topics[0] == singleEvent:
		t.ids, t.amounts = data[:wordSize], data[wordSize:]
	default:
		t.ids, t.amounts = abiArray(data, data[:wordSize]), abiArray(data, data[wordSize:2*wordSize])
	}
	return len(t.ids) == len(t.amounts) && len(t.ids) > 0
}

// abiArray returns the words of the array at an offset in data, or nil unless they are all there. It copies nothing.
func abiArray(data, offset []byte) []byte {
	start := new(uint256.Int).SetBytes(offset)
	if start.GtUint64(uint64(len(data) - wordSize)) {
		return nil
	}
	array := data[start.Uint64():]
	length, words := new(uint256.Int).SetBytes(array[:wordSize]), array[wordSize:]
	if length.GtUint64(uint64(len(words) / wordSize)) {
		return nil
	}
	return words[:length.Uint64()*wordSize]
}

// appendItems adds one for each entry that has an amount.
func (t *transfer) appendItems(items []item) []item {
	if t.Kind != chain.ERC1155 {
		return append(items, item{transfer: t})
	}
	entries := len(t.amounts) / wordSize
	items = slices.Grow(items, entries)
	for entry := range uint32(entries) {
		if common.Hash(word(t.amounts, entry)) != (common.Hash{}) {
			items = append(items, item{t, entry})
		}
	}
	return items
}

func word(words []byte, index uint32) []byte { return words[index*wordSize:][:wordSize] }
