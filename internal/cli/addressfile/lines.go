package addressfile

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	numbered   = regexp.MustCompile(`^#[0-9]`)
	numberCell = regexp.MustCompile(`^#[0-9]+[,;|\t]`)
)

// lines is a file as a CSV reader needs it: UTF-8 with \n, and with blank lines for
// comments, so that a quotation mark in one opens nothing and the line numbers stay.
type lines struct {
	comma rune

	scanner   *bufio.Scanner
	onComment func(line int, text string)
	ahead     []string // scanned in search of the first row
	hasRows   bool
	number    int // of the last line given out
	unread    bytes.Buffer
}

// newLines reads as far as the first line that gives an address, which shows the delimiter.
func newLines(r io.Reader, onComment func(line int, text string)) (*lines, error) {
	text := transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	l := &lines{comma: ',', scanner: bufio.NewScanner(text), onComment: onComment}
	l.scanner.Buffer(make([]byte, 64<<10), math.MaxInt) // all the addresses may be on one line
	l.scanner.Split(new(lineSplitter).split)
	for !l.hasRows {
		line, err := l.scan()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		if l.ahead = append(l.ahead, line); hasAddress(line) && !isComment(line) {
			l.comma, l.hasRows = delimiter(line), true
		}
	}
	return l, nil
}

func (l *lines) Read(p []byte) (int, error) {
	if l.unread.Len() == 0 {
		line, err := l.next()
		if err != nil {
			return 0, err
		}
		l.unread.WriteString(line)
		l.unread.WriteByte('\n')
	}
	return l.unread.Read(p)
}

func (l *lines) next() (line string, err error) {
	above := len(l.ahead) > 0
	if above {
		line, l.ahead = l.ahead[0], l.ahead[1:]
	} else if line, err = l.scan(); err != nil {
		return "", err
	}
	l.number++
	if isComment(line) && (!above || !l.hasRows || !isHeader(line, l.comma)) {
		l.onComment(l.number, line)
		return "", nil
	}
	return line, nil
}

func (l *lines) scan() (string, error) {
	// After a failed read the scanner still gives what it has, which may be half a line.
	if !l.scanner.Scan() || l.scanner.Err() != nil {
		return "", cmp.Or(l.scanner.Err(), io.EOF)
	}
	line := l.scanner.Text()
	for _, invisible := range []string{"\ufeff", "\u200b", "\x1a"} {
		line = strings.ReplaceAll(line, invisible, "")
	}
	return line, nil
}

// lineSplitter ends lines at \n, \r\n and \r.
type lineSplitter struct {
	searched int // so that a long line is searched once, and not after each read
}

func (s *lineSplitter) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	for ; s.searched < len(data); s.searched++ {
		end := s.searched
		switch data[end] {
		case 0:
			return 0, nil, errors.New("this is not a text file: save it as CSV or plain text, in UTF-8")
		case '\r', '\n':
			if data[end] == '\r' && end+1 == len(data) && !atEOF {
				return 0, nil, nil // a \n may follow
			}
			s.searched = 0
			if bytes.HasPrefix(data[end:], []byte("\r\n")) {
				return end + 2, data[:end], nil
			}
			return end + 1, data[:end], nil
		}
	}
	if !atEOF || len(data) == 0 {
		return 0, nil, nil
	}
	s.searched = 0
	return len(data), data, nil
}

// isComment reports whether a line starts with // or #, and isn't a numbered row such as "#2 cold wallet,0x…".
func isComment(line string) bool {
	line = strings.TrimSpace(line)
	if !strings.HasPrefix(line, "#") || !numbered.MatchString(line) {
		return strings.HasPrefix(line, "#") || strings.HasPrefix(line, "//")
	}
	all := words(line[1:])
	return isAddressLike(all[0]) || !numberCell.MatchString(line) && !slices.ContainsFunc(all, isAddressLike)
}

// isHeader reports whether what looks like a comment names columns, as "#,Wallet" and "#id,address" do.
func isHeader(line string, comma rune) bool {
	cells := strings.Split(line, string(comma))
	first := strings.TrimSpace(cells[0])
	named := first == "#" || !strings.HasPrefix(first, "//") && !strings.HasPrefix(first, "# ") && addressColumn(cells) >= 0
	return named && len(cells) > 1 && !hasAddress(line)
}

// delimiter returns what sets a row's address apart from its other cells.
func delimiter(row string) rune {
	isAddressCell := func(cell string) bool { return isAddress(strings.Trim(cell, ` "'`)) }
	for _, candidate := range "\t;|" {
		if cells := strings.Split(row, string(candidate)); len(cells) > 1 && slices.ContainsFunc(cells, isAddressCell) {
			return candidate
		}
	}
	return ','
}
