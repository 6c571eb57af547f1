package watch

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/ethereum/go-ethereum/common"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	// addressLike is an address, or what a mistake or a spreadsheet made of one.
	addressLike = regexp.MustCompile(`(?i)^(0x[0-9a-z….]*|[0-9a-z]{38,44}|[0-9a-f]{20,}|[0-9][.,][0-9]+e\+4[0-9]|.+\.eth)$`)
	hashLike    = regexp.MustCompile(`(?i)^0x[0-9a-f]{64}$`)
	comment     = regexp.MustCompile(`(^|\s)(#|//).*`)
	numberedRow = regexp.MustCompile(`^#[0-9]+[,;\t]`)
)

// ParseAddress reads an address in any letter case, with or without its 0x.
func ParseAddress(text string) (common.Address, error) {
	if common.IsHexAddress(text) {
		return common.HexToAddress(text), nil
	}
	lower := strings.ToLower(text)
	digits := strings.TrimPrefix(lower, "0x")
	cause := fmt.Sprintf("want 40 hex digits, got %d", len(digits))
	switch stray := strings.Trim(digits, "0123456789abcdef"); {
	case strings.HasSuffix(lower, ".eth"):
		cause = "ENS names are not looked up, so give the 0x address"
	case strings.Contains(lower, "e+"):
		cause = "a spreadsheet has turned it into a number, so format the column as text"
	case stray != "":
		cause = fmt.Sprintf("%q is not a hex digit", []rune(stray)[0])
	}
	return common.Address{}, fmt.Errorf("%.70q is not an address: %s", text, cause)
}

// ReadList reads addresses from a plain list or a table, without repeats. Blank
// lines and comments are passed over. Each other line gives an address, or is
// above them all and gets a note, or is an error that has its number.
func ReadList(r io.Reader) (addresses []common.Address, notes []string, err error) {
	data, err := io.ReadAll(transform.NewReader(r, textunicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, nil, err
	}
	if bytes.ContainsRune(data, 0) {
		return nil, nil, errors.New("this is not a text file: save it as CSV or plain text, in UTF-8")
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "", "\u200b", "", "\x1a", "").Replace(string(data)), "\n")
	for i, line := range lines {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "//") || strings.HasPrefix(line, "#") && !numberedRow.MatchString(line) {
			lines[i] = ""
		}
	}
	table := csv.NewReader(strings.NewReader(strings.Join(lines, "\n")))
	table.Comma, table.FieldsPerRecord, table.LazyQuotes = delimiter(lines), -1, true
	table.TrimLeadingSpace = table.Comma != '\t'

	list := list{seen: map[common.Address]bool{}, column: -1}
	for {
		row, err := table.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, nil, err
		}
		line, _ := table.FieldPos(0)
		if err := list.add(line, row); err != nil {
			return nil, nil, fmt.Errorf("line %d: %w", line, err)
		}
	}
	if len(list.addresses) == 0 {
		return nil, nil, errors.New("the file has no address: put one on each line")
	}
	return list.addresses, list.notes, nil
}

// delimiter returns the one that sets the first address apart from other cells.
func delimiter(lines []string) rune {
	first := slices.IndexFunc(lines, func(line string) bool { return slices.ContainsFunc(words(line), common.IsHexAddress) })
	if first < 0 {
		return ','
	}
	isAddress := func(cell string) bool { return common.IsHexAddress(strings.Trim(cell, ` "'`)) }
	for _, candidate := range "\t;|" {
		if cells := strings.Split(lines[first], string(candidate)); len(cells) > 1 && slices.ContainsFunc(cells, isAddress) {
			return candidate
		}
	}
	return ','
}

func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune(",;|:=\"'`‘’“”()[]<>/", r)
	})
}

type list struct {
	addresses []common.Address
	seen      map[common.Address]bool
	notes     []string
	table     bool // a header has several columns
	column    int  // the one that a header gave to addresses, or -1
}

func (l *list) add(line int, row []string) error {
	var found, malformed []string
	var text string
	for i, cell := range row {
		if _, below, ok := strings.Cut(cell, "\n"); ok && slices.ContainsFunc(words(below), common.IsHexAddress) {
			return errors.New("a quotation mark opens here and takes in the addresses below: close it or remove it")
		}
		// After an address, a comment runs to the end of the line.
		bare := comment.ReplaceAllString(cell, "")
		text += " " + bare
		if l.column < 0 || i == l.column {
			for _, word := range words(bare) {
				if common.IsHexAddress(word) {
					found = append(found, word)
				} else if addressLike.MatchString(word) {
					malformed = append(malformed, word)
				}
			}
		}
		if bare != cell && len(found) > 0 {
			break
		}
	}
	if len(found) > 0 {
		// Beside an address, only a near miss is taken for a second one.
		malformed = slices.DeleteFunc(malformed, func(word string) bool { return len(word) < 38 || hashLike.MatchString(word) })
	}
	switch {
	case len(malformed) > 0:
		_, err := ParseAddress(malformed[0])
		return err
	case len(found) > 1 && (len(found) < len(words(text)) || l.table):
		return fmt.Errorf("%d addresses stand among other values: add a header row that calls one column \"address\"", len(found))
	case len(found) > 0:
		for _, word := range found {
			if address := common.HexToAddress(word); !l.seen[address] {
				l.seen[address] = true
				l.addresses = append(l.addresses, address)
			}
		}
	case len(words(strings.Join(row, " "))) == 0:
	case len(l.addresses) == 0 && l.column < 0:
		l.column, l.table = addressColumn(row), len(row) > 1
		l.notes = append(l.notes, fmt.Sprintf("line %d has no address, and is taken as a heading", line))
	case l.column >= 0:
		return fmt.Errorf("column %d has no address: correct the line, or start it with #", l.column+1)
	default:
		return fmt.Errorf("%.70q has no address: correct the line, or start it with #", strings.TrimSpace(strings.Join(row, " ")))
	}
	return nil
}

// addressColumn returns the one column that a header calls the address, or -1.
func addressColumn(header []string) int {
	column, named := -1, 0
	for i, cell := range header {
		switch strings.Join(strings.FieldsFunc(strings.ToLower(cell), func(r rune) bool { return !unicode.IsLetter(r) }), "") {
		case "address", "addresses", "walletaddress", "accountaddress", "depositaddress", "ethaddress", "holderaddress":
			column = i
			named++
		}
	}
	if named != 1 || len(header) == 1 {
		return -1
	}
	return column
}
