package watch

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/api"
)

// slotPath writes a slot as source code would reach it: 6[owner][spender] for a
// nested mapping at slot 6, with +2 for a struct's third word. Layouts aren't on
// chain, so this is a reading of the preimages, and only ever shown to a person.
func (b addressBook) slotPath(slot api.SlotChange) string {
	if len(slot.Preimages) == 0 {
		return b.word(slot.Slot)
	}
	last := len(slot.Preimages) - 1
	return b.hashPath(slot.Preimages[last], slot.Offset, slot.Preimages[:last])
}

// hashPath writes keccak256(input) + offset. The input's words may in turn be
// hashes of others.
func (b addressBook) hashPath(input []byte, offset uint64, others [][]byte) string {
	plus := ""
	if offset > 0 {
		plus = "+" + strconv.FormatUint(offset, 10)
	}
	if len(input) < common.HashLength {
		return b.packed(input) + plus
	}
	split := len(input) - common.HashLength
	first, last := common.Hash(input[:common.HashLength]), common.Hash(input[split:])
	base, isBase := b.basePath(last, others)
	if split == 0 {
		if !isBase {
			return b.packed(input) + plus
		}
		return fmt.Sprintf("%s.data[%d]", base, offset) // an array's or a long string's words
	}
	// Solidity hashes the key and then the slot; Vyper the slot and then the key.
	if vyperBase, ok := b.basePath(first, others); ok && !isBase && split == common.HashLength &&
		(first.Big().BitLen() > 64 || last.Big().BitLen() <= 8*common.AddressLength) {
		return vyperBase + "[" + b.word(last) + "]" + plus
	}
	if !isBase && split != common.HashLength {
		return b.packed(input) + plus
	}
	return base + "[" + b.key(input[:split]) + "]" + plus
}

// basePath writes word as the slot of a mapping or an array, and reports whether
// it looks like one: a small number, or a slot that was itself hashed.
func (b addressBook) basePath(word common.Hash, others [][]byte) (string, bool) {
	for i, input := range others {
		offset := new(big.Int).Sub(word.Big(), crypto.Keccak256Hash(input).Big())
		if offset.IsUint64() {
			return b.hashPath(input, offset.Uint64(), slices.Concat(others[:i], others[i+1:])), true
		}
	}
	return b.word(word), word.Big().BitLen() <= 64
}

func (b addressBook) key(key []byte) string {
	if len(key) == common.HashLength {
		return b.word(common.Hash(key))
	}
	if !slices.ContainsFunc(key, func(c byte) bool { return c < ' ' || c > '~' }) {
		return strconv.Quote(string(key))
	}
	return shortHex(key)
}

// packed writes the hash of a layout of its own, such as Solady's, by the known
// addresses in it.
func (b addressBook) packed(input []byte) string {
	var parts []string
	rest := 0
	for i := 0; i+common.AddressLength <= len(input); i++ {
		address := common.Address(input[i : i+common.AddressLength])
		if _, known := b[address]; known && i >= rest {
			if i > rest {
				parts = append(parts, shortHex(input[rest:i]))
			}
			parts = append(parts, b.name(address))
			rest = i + common.AddressLength
		}
	}
	if rest < len(input) {
		parts = append(parts, shortHex(input[rest:]))
	}
	return "keccak(" + strings.Join(parts, ", ") + ")"
}
