package watch

import (
	"bytes"
	"math/big"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	encoding "golang.org/x/text/encoding/unicode"
)

const (
	maxSymbol = 12
	// maxDecimals is the most at which a uint256 can still hold one whole token.
	maxDecimals = 77
)

// token is what a contract says of itself, made safe to print.
type token struct {
	symbol   string // empty if it has none
	decimals *int
}

// parseToken reads the return data of symbol() and decimals().
func parseToken(symbol, decimals []byte) token {
	t := token{symbol: safeSymbol(unpackSymbol(symbol))}
	if n := new(big.Int).SetBytes(decimals); len(decimals) == common.HashLength && n.Cmp(big.NewInt(maxDecimals)) <= 0 {
		t.decimals = new(int(n.Int64()))
	}
	return t
}

// unpackSymbol takes a string, or a bytes32 as MKR has.
func unpackSymbol(data []byte) []byte {
	if len(data) == common.HashLength {
		return bytes.TrimRight(data, "\x00")
	}
	values, err := abi.Arguments{{Type: abi.Type{T: abi.BytesTy}}}.Unpack(data)
	if err != nil {
		return nil
	}
	return values[0].([]byte)
}

var plainSymbol = regexp.MustCompile(`^[A-Za-z0-9.$_+-]*$`)

// safeSymbol leaves nothing that a terminal obeys or hides. It quotes
// whatever could pass for our own words, or for another token's Latin letters.
func safeSymbol(raw []byte) string {
	decoded, _ := encoding.UTF8.NewDecoder().Bytes(raw) // it replaces bad bytes, just as a browser does
	runes := []rune(strings.Trim(string(decoded), " "))
	if len(runes) > maxSymbol {
		runes = append(runes[:maxSymbol], '…')
	}
	for i, r := range runes {
		if r != ' ' && !unicode.In(r, unicode.L, unicode.N, unicode.P, unicode.S) {
			runes[i] = utf8.RuneError
		}
	}
	if symbol := string(runes); plainSymbol.MatchString(symbol) {
		return symbol
	}
	return "“" + string(runes) + "”"
}
