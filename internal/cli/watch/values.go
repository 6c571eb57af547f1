package watch

import (
	"fmt"
	"math/big"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// amountBits is the size up to which a word is read as a number. Few addresses
// are that small, and few token balances are larger.
const amountBits = 128

func ether(wei *big.Int) string { return decimal(wei, 18) + " ETH" }

// amount writes a number exactly. A token's decimals are unknown here, but most
// have eighteen, so a large number is easier to read as 12.5e18.
func amount(n *big.Int) string {
	if len(n.String()) <= 15 {
		return n.String()
	}
	return decimal(n, 18) + "e18"
}

// decimal writes n exactly, with the point moved left by some places.
func decimal(n *big.Int, places int) string {
	digits := fmt.Sprintf("%0*d", places+1, n)
	point := len(digits) - places
	return strings.TrimSuffix(digits[:point]+"."+strings.TrimRight(digits[point:], "0"), ".")
}

func shortHex(data []byte) string {
	text := hexutil.Encode(data)
	if len(data) <= 5 {
		return text
	}
	return text[:6] + "…" + text[len(text)-4:]
}

// word writes a slot's value or a mapping's key as what it most likely is.
func (b addressBook) word(word common.Hash) string {
	address := common.BytesToAddress(word[:])
	switch n := word.Big(); {
	case word == common.MaxHash:
		return "max"
	case n.BitLen() > 8*common.AddressLength:
		return shortHex(word[:])
	case n.BitLen() > amountBits || b[address] != "":
		return b.name(address)
	default:
		return amount(n)
	}
}
