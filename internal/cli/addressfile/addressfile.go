// Package addressfile reads addresses as people give them: typed, or in a plain list or a table.
// It opens no file and reaches no server.
package addressfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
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
	longHex     = regexp.MustCompile(`(?i)(0x)?[0-9a-f]{40,}`)
	// lastComment follows an address. Before one, a # is part of a label.
	lastComment = regexp.MustCompile(`(?is)(\b(?:0x)?[0-9a-f]{40}\b.*?)\s(#|//).*`)
	numbered    = regexp.MustCompile(`^#[0-9]`)
	numberCell  = regexp.MustCompile(`^#[0-9]+[,;|\t]`)
)

// Read reads addresses from a plain list or a table, without repeats. A line
// gives addresses, or is blank, a comment or a heading, or is an error that has
// its number. Each heading gets a note, and so does each address that is passed over.
func Read(r io.Reader) (addresses []common.Address, notes []string, err error) {
	lines, err := readLines(r)
	if err != nil {
		return nil, nil, err
	}
	list := list{seen: map[common.Address]bool{}, notes: map[int][]string{}, column: -1}
	first, comma := firstRow(lines)
	for i, line := range lines {
		if isComment(line) && (i > first || !isHeader(line, comma)) {
			list.notePassedOver(i+1, line)
			lines[i] = ""
		}
	}
	table := csv.NewReader(strings.NewReader(strings.Join(lines, "\n")))
	table.Comma, table.FieldsPerRecord, table.LazyQuotes, table.TrimLeadingSpace = comma, -1, true, comma != '\t'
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
		return nil, nil, errors.New("the file has no address outside comments: put one on each line")
	}
	for _, line := range slices.Sorted(maps.Keys(list.notes)) {
		notes = append(notes, list.notes[line]...)
	}
	return list.addresses, notes, nil
}

func readLines(r io.Reader) ([]string, error) {
	data, err := io.ReadAll(transform.NewReader(r, textunicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	if bytes.ContainsRune(data, 0) {
		return nil, errors.New("this is not a text file: save it as CSV or plain text, in UTF-8")
	}
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "", "\u200b", "", "\x1a", "").Replace(string(data)), "\n"), nil
}

// isComment reports whether a line starts with // or #, and isn't a numbered row such as "#2 cold wallet,0x…".
func isComment(line string) bool {
	line = strings.TrimSpace(line)
	if !numbered.MatchString(line) {
		return strings.HasPrefix(line, "#") || strings.HasPrefix(line, "//")
	}
	all := words(line[1:])
	return addressLike.MatchString(all[0]) || !numberCell.MatchString(line) && !slices.ContainsFunc(all, addressLike.MatchString)
}

// isHeader reports whether what looks like a comment names columns, as "#,Wallet" and "#id,address" do.
func isHeader(line string, comma rune) bool {
	cells := strings.Split(line, string(comma))
	first := strings.TrimSpace(cells[0])
	named := first == "#" || !strings.HasPrefix(first, "//") && !strings.HasPrefix(first, "# ") && addressColumn(cells) >= 0
	return named && len(cells) > 1 && !hasAddress(line)
}

// firstRow returns the index of the first line that gives an address, and the delimiter that sets that apart from other cells.
func firstRow(lines []string) (first int, comma rune) {
	first = slices.IndexFunc(lines, func(line string) bool { return hasAddress(line) && !isComment(line) })
	if first < 0 {
		return first, ','
	}
	isAddress := func(cell string) bool { return common.IsHexAddress(strings.Trim(cell, ` "'`)) }
	for _, candidate := range "\t;|" {
		if cells := strings.Split(lines[first], string(candidate)); len(cells) > 1 && slices.ContainsFunc(cells, isAddress) {
			return first, candidate
		}
	}
	return first, ','
}

func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune(",;|:=\"'`‘’“”()[]<>/", r)
	})
}

func hasAddress(text string) bool { return slices.ContainsFunc(words(text), common.IsHexAddress) }

type list struct {
	addresses []common.Address
	seen      map[common.Address]bool
	notes     map[int][]string // by line
	table     bool             // a header has several columns
	column    int              // the one that a header gave to addresses, or -1
}

func (l *list) add(line int, row []string) error {
	if slices.ContainsFunc(row, takesInRows) {
		return errors.New("a quotation mark opens here and takes in the addresses below: close it or remove it")
	}
	text := l.addressCells(row)
	values := words(lastComment.ReplaceAllString(text, "$1"))
	found, err := parseAddresses(values)
	switch {
	case err != nil:
		return err
	case len(found) == 0:
		err = l.addHeading(line, row)
	case len(found) > 1 && (len(found) < len(values) || l.table && l.column < 0):
		return fmt.Errorf("%d addresses stand among other values: give each a line, or add a header row that calls one column \"address\"", len(found))
	}
	for _, address := range found {
		if !l.seen[address] {
			l.seen[address] = true
			l.addresses = append(l.addresses, address)
		}
	}
	l.notePassedOver(line, text)
	return err
}

// takesInRows reports whether a quoted cell runs on into lines with addresses.
func takesInRows(cell string) bool {
	_, below, _ := strings.Cut(cell, "\n")
	return hasAddress(below)
}

// addressCells returns the part of a row in which addresses are looked for.
func (l *list) addressCells(row []string) string {
	switch {
	case l.column < 0:
		return strings.Join(row, " ")
	case l.column < len(row):
		return row[l.column]
	}
	return ""
}

// parseAddresses returns the addresses among a row's words, or an error for a word that was meant to be one.
func parseAddresses(words []string) (found []common.Address, err error) {
	beside := slices.ContainsFunc(words, common.IsHexAddress)
	for _, word := range words {
		// Beside an address, only a near miss is taken for a second one.
		if !addressLike.MatchString(word) || beside && (len(word) < 38 || hashLike.MatchString(word)) {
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

// addHeading takes a row with no address. Unless it is blank, it must stand above the addresses and their header.
func (l *list) addHeading(line int, row []string) error {
	text := strings.TrimSpace(strings.Join(row, " "))
	switch {
	case len(words(text)) == 0:
		return nil
	case l.column >= 0:
		return fmt.Errorf("column %d has no address: correct the line, or start it with # and a space", l.column+1)
	case len(l.addresses) > 0:
		return fmt.Errorf("%.70q has no address: correct the line, or start it with # and a space", text)
	}
	l.column, l.table = addressColumn(row), len(row) > 1
	note := fmt.Sprintf("line %d has no address, and is taken as a heading", line)
	if l.column >= 0 {
		note += fmt.Sprintf(": only column %d is read", l.column+1)
	}
	l.notes[line] = append(l.notes[line], note)
	return nil
}

// notePassedOver notes each address in text that isn't on the list, wherever in a word it stands.
func (l *list) notePassedOver(line int, text string) {
	for _, hex := range longHex.FindAllString(text, -1) {
		if common.IsHexAddress(hex) && !l.seen[common.HexToAddress(hex)] {
			l.notes[line] = append(l.notes[line], fmt.Sprintf("line %d: %s is passed over, as it is in a comment or joined to other text", line, hex))
		}
	}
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
