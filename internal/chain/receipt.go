package chain

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// Receipt is a node's own JSON for a receipt, with the few fields that
// matching and checking need picked out of it. Its slices point into JSON.
type Receipt struct {
	JSON      []byte
	TxHash    common.Hash
	BlockHash common.Hash
	From      common.Address
	// To is the recipient or, for a creation, the new contract.
	To common.Address
	// HasFrom and HasTo tell a missing address from the zero address.
	HasFrom, HasTo bool
	// BloomHex is logsBloom as the node wrote it, without quotes; nil if absent.
	BloomHex []byte
	Logs     []Log
}

// Log is one of a receipt's logs.
type Log struct {
	JSON    []byte
	Address common.Address
	Topics  []common.Hash
}

// ParseReceipt checks that raw is a receipt, and keeps it. Fields that it doesn't
// know are left alone. raw must be well-formed JSON: every reply is checked for
// that as it arrives, and every record has a checksum.
func ParseReceipt(raw []byte) (Receipt, error) { return readReceipt(newScanner(raw)) }

// ParseReceipts is ParseReceipt for each element of a JSON array, in one pass. An element
// that is no receipt has its error, and only its JSON. Any other value has no elements.
func ParseReceipts(array []byte) iter.Seq2[Receipt, error] {
	return func(yield func(Receipt, error) bool) {
		s := newScanner(array)
		for listed := s.enter('['); listed && s.more(); {
			start := s.at
			r, err := readReceipt(s)
			if err != nil {
				s.at = start
				r.JSON = s.skip()
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

func readReceipt(s *scanner) (r Receipt, _ error) {
	if !s.enter('{') {
		return Receipt{}, errors.New("receipt is not an object")
	}
	var (
		start              = s.at - 1
		created            common.Address
		hasHash, hasCreate bool
	)
	for s.more() {
		var err error
		key := s.key()
		switch string(key) {
		case "transactionHash":
			hasHash, err = readHex(s, r.TxHash[:])
		case "blockHash":
			_, err = readHex(s, r.BlockHash[:])
		case "from":
			r.HasFrom, err = readHex(s, r.From[:])
		case "to":
			r.HasTo, err = readHex(s, r.To[:])
		case "contractAddress":
			hasCreate, err = readHex(s, created[:])
		case "logsBloom":
			r.BloomHex, err = readString(s)
		case "logs":
			r.Logs, err = readList(s, 2, readLog)
		default:
			s.skip()
		}
		if err != nil {
			return Receipt{}, fmt.Errorf("receipt: %s: %w", key, err)
		}
	}
	// The bytes go out in WebSocket text frames, which a client must refuse if they are not UTF-8.
	if r.JSON = s.text[start:s.at]; !utf8.Valid(r.JSON) {
		return Receipt{}, errors.New("receipt is not UTF-8")
	}
	if !hasHash {
		return Receipt{}, errors.New("receipt has no transactionHash")
	}
	if !r.HasTo && hasCreate {
		r.To, r.HasTo = created, true
	}
	return r, nil
}

func readLog(s *scanner, l *Log) (err error) {
	if !s.enter('{') {
		return errors.New("want an object")
	}
	start := s.at - 1
	for err == nil && s.more() {
		switch string(s.key()) {
		case "address":
			_, err = readHex(s, l.Address[:])
		case "topics":
			l.Topics, err = readList(s, 3, readTopic)
		default:
			s.skip()
		}
	}
	l.JSON = s.text[start:s.at]
	return err
}

// Contents reads the fields that a Log leaves in its JSON. Data that is not hex is an error. index is nil if the node gave none.
func (l *Log) Contents() (data []byte, index *uint64, err error) {
	s := newScanner(l.JSON)
	for object := s.enter('{'); object && err == nil && s.more(); {
		switch string(s.key()) {
		case "data":
			var text []byte
			if text, err = readString(s); err == nil {
				err = (*hexutil.Bytes)(&data).UnmarshalText(text)
			}
		case "logIndex":
			if n, err := strconv.ParseUint(string(bytes.Trim(s.skip(), `"`)), 0, 64); err == nil {
				index = &n
			}
		default:
			s.skip()
		}
	}
	return data, index, err
}

func readTopic(s *scanner, topic *common.Hash) error {
	_, err := readHex(s, topic[:])
	return err
}

// readList reads a list that usually has that many entries, or null as nil.
func readList[T any](s *scanner, usually int, read func(*scanner, *T) error) (list []T, err error) {
	if !s.enter('[') {
		return nil, wantNull(s, "a list")
	}
	for err == nil && s.more() {
		if len(list) == cap(list) { // append would copy a long list five times over
			list = slices.Grow(list, max(usually, len(list)))
		}
		list = append(list, *new(T))
		err = read(s, &list[len(list)-1])
	}
	return list, err
}

// readString reads a string, or null as nil.
func readString(s *scanner) ([]byte, error) {
	if s.peek() != '"' {
		return nil, wantNull(s, "a string")
	}
	return s.str(), nil
}

func wantNull(s *scanner, or string) error {
	if string(s.skip()) != "null" {
		return fmt.Errorf("want %s", or)
	}
	return nil
}

func readHex(s *scanner, dst []byte) (present bool, err error) {
	text, err := readString(s)
	if err != nil {
		return false, err
	}
	return decodeHex(text, dst)
}

// decodeHex fills dst, unless text is one of the ways in which nodes write "none": null, "" or "0x".
func decodeHex(text, dst []byte) (present bool, err error) {
	if len(text) == 0 || string(text) == "0x" {
		return false, nil
	}
	if len(text) != 2+2*len(dst) || text[0] != '0' || text[1] != 'x' {
		return false, fmt.Errorf("want %d bytes of hex", len(dst))
	}
	_, err = hex.Decode(dst, text[2:])
	return err == nil, err
}
