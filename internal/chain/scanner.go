package chain

import (
	"bytes"

	"github.com/go-faster/jx"
)

// scanner takes a third less time than jx, which BenchmarkScanner measures.
//
// It finds its way through JSON without checking it. Receipts are nearly
// all long hex strings, whose ends it finds by a vectorised search, and it knows
// where each value lies, so that nested ones need no second pass. On text that
// isn't JSON it yields nonsense, but it always ends, and stays within the text.
type scanner struct {
	text []byte
	at   int
	// escapes says that the text has a backslash, so that a quote may not end a string.
	escapes bool
}

const jsonSpace = " \t\r\n"

func newScanner(text []byte) *scanner {
	return &scanner{text: text, escapes: bytes.IndexByte(text, '\\') >= 0}
}

// peek passes over space and separators, and returns the next byte, or zero at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.text); s.at++ {
		if c := s.text[s.at]; c > ' ' && c != ',' && c != ':' {
			return c
		}
	}
	return 0
}

// enter steps into the next value if it starts with open.
func (s *scanner) enter(open byte) bool {
	if s.peek() != open {
		return false
	}
	s.at++
	return true
}

// more reports whether the object or array has another member, and otherwise steps out of it.
func (s *scanner) more() bool {
	next := s.peek()
	if next == '}' || next == ']' {
		s.at++
		return false
	}
	return next != 0
}

// str reads the string that comes next.
func (s *scanner) str() []byte {
	rest := s.text[s.at:]
	if s.escapes {
		if raw, err := jx.DecodeBytes(rest).Raw(); err == nil {
			s.at += len(raw)
			value, _ := jx.DecodeBytes(raw).StrBytes() // half a surrogate pair names no field of ours
			return value
		}
	}
	length := bytes.IndexByte(rest[1:], '"')
	if length < 0 {
		s.at = len(s.text)
		return nil
	}
	s.at += length + 2
	return rest[1 : length+1]
}

// key reads the next member's name.
func (s *scanner) key() []byte {
	if s.peek() != '"' {
		s.skip()
		return nil
	}
	return s.str()
}

// skip passes over the next value, and returns it.
func (s *scanner) skip() []byte {
	s.peek()
	start := s.at
	for depth := 0; s.peek() != 0; {
		switch s.text[s.at] {
		case '"':
			s.str()
		case '{', '[':
			s.at, depth = s.at+1, depth+1
		case '}', ']':
			s.at, depth = s.at+1, depth-1
		default: // a number, true, false or null
			for s.at++; s.at < len(s.text) && bytes.IndexByte([]byte(",]}"+jsonSpace), s.text[s.at]) < 0; {
				s.at++
			}
		}
		if depth <= 0 {
			break
		}
	}
	return s.text[start:s.at]
}
