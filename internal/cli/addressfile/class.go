package addressfile

import (
	"strings"

	"github.com/ethereum/go-ethereum/common"
)

const addressDigits = 2 * common.AddressLength

// class is a set of kinds of byte. They are looked up, as a processor
// can't predict comparisons of random digits, and a file is little else.
type class uint8

const (
	lowerHex class = 1 << iota // a to f
	upperHex                   // A to F
	notHex
	wordPart // an ASCII letter, a digit or _

	mixedCase = lowerHex | upperHex
)

var classes = func() (table [256]class) {
	for i := range table {
		switch b := byte(i); {
		case '0' <= b && b <= '9':
			table[i] = wordPart
		case 'a' <= b && b <= 'f':
			table[i] = wordPart | lowerHex
		case 'A' <= b && b <= 'F':
			table[i] = wordPart | upperHex
		case 'g' <= b && b <= 'z', 'G' <= b && b <= 'Z', b == '_':
			table[i] = wordPart | notHex
		default:
			table[i] = notHex
		}
	}
	return table
}()

// classOf returns the kinds of all of text's bytes.
func classOf(text string) (all class) {
	for i := range len(text) {
		all |= classes[text[i]]
	}
	return all
}

// isHex reports whether word is so many hex digits, with or without 0x.
func isHex(word string, digits int) bool {
	if strings.HasPrefix(word, "0x") || strings.HasPrefix(word, "0X") {
		word = word[2:]
	}
	return len(word) == digits && classOf(word)&notHex == 0
}

func isAddress(word string) bool { return isHex(word, addressDigits) }
