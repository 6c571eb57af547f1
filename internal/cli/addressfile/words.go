package addressfile

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/common"
)

// A regular expression takes microseconds over an address, so none sees a good one.
var (
	// addressLike is an address, or what a mistake or a spreadsheet made of one.
	addressLike  = regexp.MustCompile(`(?i)^(0x[0-9a-z….]*|[0-9a-z]{38,44}|[0-9a-f]{20,}|[0-9][.,][0-9]+e\+4[0-9]|.+\.eth)$`)
	commentStart = regexp.MustCompile(`\s(#|//)`)
)

func isAddressLike(word string) bool { return isAddress(word) || addressLike.MatchString(word) }

func isHash(word string) bool {
	return len(word) > 2*common.HashLength && isHex(word, 2*common.HashLength)
}

func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool {
		if r < utf8.RuneSelf && classes[r]&wordPart != 0 {
			return false
		}
		return unicode.IsSpace(r) || strings.ContainsRune(",;|:=\"'`‘’“”()[]<>/", r)
	})
}

func hasAddress(text string) bool { return slices.ContainsFunc(words(text), isAddress) }

// withoutComment cuts off a comment that follows an address. Before one, a # is part of a label.
func withoutComment(text string) string {
	if !strings.Contains(text, "#") && !strings.Contains(text, "//") {
		return text
	}
	start := 0
	for end := range len(text) {
		if classes[text[end]]&wordPart != 0 {
			continue
		}
		if isAddress(text[start:end]) {
			if comment := commentStart.FindStringIndex(text[end:]); comment != nil {
				return text[:end+comment[0]]
			}
			break
		}
		start = end + 1
	}
	return text
}

// parseAddresses returns the addresses among a row's words, or an error for a word that was meant to be one.
func parseAddresses(words []string) (found []common.Address, err error) {
	beside := slices.ContainsFunc(words, isAddress)
	for _, word := range words {
		// Beside an address, only a near miss is taken for a second one.
		if beside && (len(word) < 38 || isHash(word)) || !isAddressLike(word) {
			continue
		}
		address, err := ParseAddress(word)
		if err != nil {
			return nil, err
		}
		found = append(found, address)
	}
	return found, nil
}
