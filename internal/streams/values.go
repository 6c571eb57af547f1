package streams

import (
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/common"
	"github.com/go-faster/jx"
)

// Bool reads true or false.
func Bool(d *jx.Decoder, at *Path) (bool, error) {
	if d.Next() != jx.Bool {
		return false, Mistyped(d, at, "true or false")
	}
	return d.Bool()
}

// String reads a string.
func String(d *jx.Decoder, at *Path) (*string, error) {
	if d.Next() != jx.String {
		return nil, Mistyped(d, at, "a string")
	}
	s, err := d.Str()
	return &s, err
}

// HexDigits reads a string of hex digits after "0x". Unlike hexutil it takes
// any number of them, and names the one that is wrong.
func HexDigits(d *jx.Decoder, at *Path) (string, error) {
	if d.Next() != jx.String {
		return "", Mistyped(d, at, "a hex string")
	}
	s, err := d.Str()
	if err != nil {
		return "", Invalid(at, "%v", err)
	}
	if len(s) < 2 || !strings.EqualFold(s[:2], "0x") {
		return "", Invalid(at, "want hex that starts with 0x, got %s", Quote(s))
	}
	if bad := strings.TrimLeft(s[2:], "0123456789abcdefABCDEF"); bad != "" {
		c, _ := utf8.DecodeRuneInString(bad)
		return "", Invalid(at, "%q is not a hex digit", c)
	}
	return s[2:], nil
}

func fixedBytes(d *jx.Decoder, at *Path, dst []byte) error {
	digits, err := HexDigits(d, at)
	switch {
	case err != nil:
		return err
	case len(digits)%2 != 0:
		return Invalid(at, "want %d bytes, got an odd number of hex digits (%d)", len(dst), len(digits))
	case len(digits) != 2*len(dst):
		return Invalid(at, "want %d bytes, got %d", len(dst), len(digits)/2)
	}
	_, err = hex.Decode(dst, []byte(digits))
	return err
}

// Address reads 20 bytes of hex.
func Address(d *jx.Decoder, at *Path) (a common.Address, err error) {
	err = fixedBytes(d, at, a[:])
	return a, err
}

// Hash reads 32 bytes of hex.
func Hash(d *jx.Decoder, at *Path) (h common.Hash, err error) {
	err = fixedBytes(d, at, h[:])
	return h, err
}

// maxDigits keeps padding out of the filters that are stored.
const maxDigits = 64

// number reads a JSON number that isn't negative.
func number(d *jx.Decoder, at *Path, want string) (float64, error) {
	if d.Next() != jx.Number {
		return 0, Mistyped(d, at, want)
	}
	raw, err := d.Raw()
	if err != nil {
		return 0, Invalid(at, "%v", err)
	}
	text := strings.TrimSpace(string(raw))
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || n < 0 || len(text) > maxDigits {
		return 0, Invalid(at, "want %s, got %s", want, Quote(text))
	}
	return n, nil
}

// maxBlock is the greatest block number that a JSON number can hold exactly.
const maxBlock = 1<<53 - 1

func wholeNumber(d *jx.Decoder, at *Path, want string) (uint64, error) {
	n, err := number(d, at, want)
	if err == nil && (n != math.Trunc(n) || n > maxBlock) {
		return 0, Invalid(at, "want a whole number below 2^53, got %v", n)
	}
	return uint64(n), err
}

// Limit reads how many results are wanted, as a number or a quantity. More than most is most.
func Limit(d *jx.Decoder, at *Path, most int) (int, error) {
	const want = "a number above zero"
	n, err := quantity(d, at, want)
	if err == nil && n == 0 {
		return 0, Invalid(at, "want %s, got 0", want)
	}
	return int(min(n, uint64(most))), err
}

// quantity reads a whole number, from JSON or from hex.
func quantity(d *jx.Decoder, at *Path, want string) (uint64, error) {
	if d.Next() != jx.String {
		return wholeNumber(d, at, want)
	}
	text, _ := d.Str() // a string that can't be read is no number either
	return hexQuantity(text, at, want)
}

func hexQuantity(text string, at *Path, want string) (uint64, error) {
	if digits, ok := strings.CutPrefix(strings.ToLower(text), "0x"); ok && len(digits) <= maxDigits {
		if n, err := strconv.ParseUint(digits, 16, 53); err == nil {
			return n, nil
		}
	}
	return 0, Invalid(at, "want %s, got %s", want, Quote(text))
}

// BlockNumber reads a block number, or one of tags.
func BlockNumber(d *jx.Decoder, at *Path, tags ...Tag) (BlockName, error) {
	want := "a block number"
	for i, tag := range tags {
		if i == len(tags)-1 {
			want += " or "
		} else {
			want += ", "
		}
		want += strconv.Quote(tag.String())
	}
	if d.Next() != jx.String {
		n, err := wholeNumber(d, at, want)
		return BlockName{Number: n, Tag: Numbered}, err
	}
	name, _ := d.Str() // a string that can't be read is no tag or number either
	if tag, ok := tagNamed(name, tags...); ok {
		return BlockName{Tag: tag}, nil
	}
	n, err := hexQuantity(name, at, want)
	return BlockName{Number: n, Tag: Numbered}, err
}

func tagNamed(name string, among ...Tag) (Tag, bool) {
	i := slices.IndexFunc(among, func(t Tag) bool { return strings.EqualFold(t.String(), name) })
	return among[max(i, 0)], i >= 0
}
