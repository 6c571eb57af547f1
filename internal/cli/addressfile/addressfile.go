// Package addressfile reads addresses as people give them: typed, or in a plain list or a table.
// It opens no file and reaches no server.
package addressfile

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/ethereum/go-ethereum/common"
)

// Read returns the addresses of a plain list or a table, ascending and without repeats. A line
// gives addresses, or is blank, a comment or a heading, or is an error that has
// its number. Each heading gets a note, and so does each address that is passed over.
//
// Of the text, it holds only the lines above the first address, and then one row at a time.
func Read(r io.Reader) (addresses []common.Address, notes []string, err error) {
	list := list{column: -1}
	lines, err := newLines(r, list.notes.addComment)
	if err != nil {
		return nil, nil, err
	}
	table := csv.NewReader(lines)
	table.Comma, table.TrimLeadingSpace = lines.comma, lines.comma != '\t'
	table.FieldsPerRecord, table.LazyQuotes, table.ReuseRecord = -1, true, true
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
	if list.addresses.count == 0 {
		return nil, nil, errors.New("the file has no address outside comments: put one on each line")
	}
	return list.addresses.sorted(), list.notes.texts(&list.addresses), nil
}

type list struct {
	addresses pile
	notes     notes
	table     bool // a header has several columns
	column    int  // the one that a header gave to addresses, or -1
}

func (l *list) add(line int, row []string) error {
	if len(row) == 1 && l.column <= 0 && isAddress(row[0]) { // as nearly every line of a long file is
		address, err := ParseAddress(row[0])
		if err == nil {
			l.addresses.add(address)
		}
		return err
	}
	if slices.ContainsFunc(row, takesInRows) {
		return errors.New("a quotation mark opens here and takes in the addresses below: close it or remove it")
	}
	text := l.addressCells(row)
	values := words(withoutComment(text))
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
		l.addresses.add(address)
	}
	if countAddressRuns(text) > len(found) {
		l.notes.addPassedOver(line, text, l.addresses.count)
	}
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

// addHeading takes a row with no address. Unless it is blank, it must stand above the addresses and their header.
func (l *list) addHeading(line int, row []string) error {
	text := strings.TrimSpace(strings.Join(row, " "))
	switch {
	case len(words(text)) == 0:
		return nil
	case l.column >= 0:
		return fmt.Errorf("column %d has no address: correct the line, or start it with # and a space", l.column+1)
	case l.addresses.count > 0:
		return fmt.Errorf("%.70q has no address: correct the line, or start it with # and a space", text)
	}
	l.column, l.table = addressColumn(row), len(row) > 1
	note := fmt.Sprintf("line %d has no address, and is taken as a heading", line)
	if l.column >= 0 {
		note += fmt.Sprintf(": only column %d is read", l.column+1)
	}
	l.notes.add(line, note)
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
