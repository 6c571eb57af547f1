package follow

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"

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

// bloomer works out the blooms of logs. Hashing is most of what checking a
// block costs, and about half of the items recur, so it remembers them.
type bloomer struct {
	keccak crypto.KeccakState
	sum    [6]byte
	known  map[string][6]byte
}

func newBloomer() *bloomer {
	return &bloomer{keccak: crypto.NewKeccakState(), known: map[string][6]byte{}}
}

// agree reports whether r's logs explain its bloom, and if so adds them to covered.
func (bl *bloomer) agree(r *chain.Receipt, covered *types.Bloom) bool {
	var computed, stated types.Bloom
	for i := range r.Logs {
		log := &r.Logs[i]
		bl.add(&computed, log.Address[:])
		for j := range log.Topics {
			bl.add(&computed, log.Topics[j][:])
		}
	}
	if digits := bytes.TrimPrefix(r.BloomHex, []byte("0x")); len(digits) == 2*len(stated) {
		if _, err := hex.Decode(stated[:], digits); err != nil || !explains(&computed, &stated) {
			return false
		}
	}
	for i := range covered {
		covered[i] |= computed[i]
	}
	return true
}

func (bl *bloomer) add(bloom *types.Bloom, item []byte) {
	sum, ok := bl.known[string(item)]
	if !ok {
		bl.keccak.Reset()
		_, _ = bl.keccak.Write(item) // a hash never fails
		_, _ = bl.keccak.Read(bl.sum[:])
		sum, bl.known[string(item)] = bl.sum, bl.sum
	}
	for i := 0; i < len(sum); i += 2 {
		bit := binary.BigEndian.Uint16(sum[i:]) % types.BloomBitLength
		bloom[types.BloomByteLength-1-bit/8] |= 1 << (bit % 8)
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
