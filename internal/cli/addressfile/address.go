package addressfile

import (
	"fmt"
	"strings"

	"github.com/ethereum/go-ethereum/common"
)

// ParseAddress reads an address as a person gives it, with or without its 0x.
// One in mixed case must pass its EIP-55 checksum.
func ParseAddress(text string) (common.Address, error) {
	if !isAddress(text) {
		return common.Address{}, fmt.Errorf("%.70q is not an address: %s", text, whyNoAddress(text))
	}
	address, digits := common.HexToAddress(text), text[len(text)-addressDigits:]
	if classOf(digits)&mixedCase == mixedCase && digits != address.Hex()[2:] {
		// The right capitals aren't offered: with them, a mistyped digit would pass.
		return common.Address{}, fmt.Errorf("%q fails its EIP-55 checksum, so it may be mistyped: copy it again, or write it in lower case if you are sure of it", text)
	}
	return address, nil
}

func whyNoAddress(text string) string {
	digits := strings.TrimPrefix(strings.ToLower(text), "0x")
	switch stray := strings.Trim(digits, "0123456789abcdef"); {
	case strings.HasSuffix(digits, ".eth"):
		return "ENS names are not looked up, so give the 0x address"
	case strings.Contains(digits, "e+"):
		return "a spreadsheet has turned it into a number, so format the column as text"
	case stray != "":
		return fmt.Sprintf("%q is not a hex digit", []rune(stray)[0])
	}
	return fmt.Sprintf("want 40 hex digits, got %d", len(digits))
}
