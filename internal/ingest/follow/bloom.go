package follow

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/bitutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/upstream"
)

// hasStrictHeaders reports whether a chain's headers are known to hold just the
// bloom and the gas of its receipts. Those of Cronos, for one, have bits for
// logs that no receipt shows.
func hasStrictHeaders(chainID uint64) bool {
	switch chainID {
	case 1, 11155111, 17000, 560048: // mainnet, Sepolia, Holesky, Hoodi
		return true
	}
	return upstream.IsDevChain(chainID)
}

// bloomer works out the blooms of logs.
type bloomer struct {
	keccak crypto.KeccakState
	// known holds recent items by their last byte. Hashing is most of the cost, and about half of them recur.
	known [256]hashedItem

	// computed is one receipt's bloom. digits is the same in hex, which spares decoding the node's.
	computed types.Bloom
	digits   [2 * types.BloomByteLength]byte
}

type hashedItem struct {
	item   [common.HashLength]byte
	length uint8
	sum    [6]byte
}

func newBloomer() *bloomer { return &bloomer{keccak: crypto.NewKeccakState()} }

var emptyBloomDigits = bytes.Repeat([]byte("00"), types.BloomByteLength)

// agree reports whether r's logs explain its bloom, and if so adds them to covered.
func (bl *bloomer) agree(r *chain.Receipt, covered *types.Bloom) bool {
	clear(bl.computed[:])
	copy(bl.digits[:], emptyBloomDigits)
	for i := range r.Logs {
		log := &r.Logs[i]
		bl.add(log.Address[:])
		for j := range log.Topics {
			bl.add(log.Topics[j][:])
		}
	}
	if digits := bytes.TrimPrefix(r.BloomHex, []byte("0x")); len(digits) == len(bl.digits) && !bytes.Equal(digits, bl.digits[:]) {
		var stated types.Bloom
		if _, err := hex.Decode(stated[:], digits); err != nil || !explains(&bl.computed, &stated) {
			return false
		}
	}
	bitutil.ORBytes(covered[:], covered[:], bl.computed[:])
	return true
}

func (bl *bloomer) add(item []byte) {
	known := &bl.known[item[len(item)-1]]
	if !bytes.Equal(known.item[:known.length], item) {
		known.length = uint8(copy(known.item[:], item))
		bl.keccak.Reset()
		_, _ = bl.keccak.Write(item) // a hash never fails
		_, _ = bl.keccak.Read(known.sum[:])
	}
	for i := 0; i < len(known.sum); i += 2 {
		bit := binary.BigEndian.Uint16(known.sum[i:]) % types.BloomBitLength
		at := types.BloomByteLength - 1 - bit/8
		bl.computed[at] |= 1 << (bit % 8)
		hex.Encode(bl.digits[2*at:], bl.computed[at:at+1])
	}
}

var fullBloom = types.BytesToBloom(bytes.Repeat([]byte{0xff}, types.BloomByteLength))

// explains reports whether computed has every bit of stated. Chains without
// real blooms state all zeros or all ones, and some add logs that the bloom
// leaves out; all of those pass.
func explains(computed, stated *types.Bloom) bool {
	if *computed == *stated || *stated == fullBloom {
		return true
	}
	for i := range stated {
		if stated[i]&^computed[i] != 0 {
			return false
		}
	}
	return true
}
