package chain

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/go-faster/jx"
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

const jsonSpace = " \t\r\n"

// ParseReceipt checks that raw is a receipt, and keeps it. Fields that it doesn't
// know are left alone. raw must be one JSON value: every reply is checked for
// that as it arrives, and every record has a checksum.
func ParseReceipt(raw []byte) (Receipt, error) {
	r := Receipt{JSON: bytes.Trim(raw, jsonSpace)}
	// The bytes go out in WebSocket text frames, which a client must refuse if they are not UTF-8.
	if !utf8.Valid(r.JSON) {
		return Receipt{}, errors.New("receipt is not UTF-8")
	}
	var (
		created            common.Address
		hasHash, hasCreate bool
	)
	err := jx.DecodeBytes(r.JSON).ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "transactionHash":
			hasHash, err = readHex(d, r.TxHash[:])
		case "blockHash":
			_, err = readHex(d, r.BlockHash[:])
		case "from":
			r.HasFrom, err = readHex(d, r.From[:])
		case "to":
			r.HasTo, err = readHex(d, r.To[:])
		case "contractAddress":
			hasCreate, err = readHex(d, created[:])
		case "logsBloom":
			r.BloomHex, err = readString(d)
		case "logs":
			r.Logs, err = readList(d, 2, readLog)
		default:
			err = d.Skip()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		return nil
	})
	switch {
	case err != nil:
		return Receipt{}, fmt.Errorf("not a receipt: %w", err)
	case !hasHash:
		return Receipt{}, errors.New("receipt has no transactionHash")
	case !r.HasTo && hasCreate:
		r.To, r.HasTo = created, true
	}
	return r, nil
}

func readLog(d *jx.Decoder, l *Log) error {
	raw, err := d.Raw()
	if err != nil {
		return err
	}
	l.JSON = bytes.TrimLeft(raw, jsonSpace)
	return jx.DecodeBytes(raw).ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "address":
			_, err = readHex(d, l.Address[:])
		case "topics":
			l.Topics, err = readList(d, 3, func(d *jx.Decoder, topic *common.Hash) error {
				_, err := readHex(d, topic[:])
				return err
			})
		default:
			err = d.Skip()
		}
		return err
	})
}

// readList reads a list that usually has that many entries, or null as nil.
func readList[T any](d *jx.Decoder, usually int, read func(*jx.Decoder, *T) error) (list []T, err error) {
	if d.Next() == jx.Null {
		return nil, d.Null()
	}
	err = d.Arr(func(d *jx.Decoder) error {
		if list == nil {
			list = make([]T, 0, usually)
		}
		list = append(list, *new(T))
		return read(d, &list[len(list)-1])
	})
	return list, err
}

// readString reads a string, or null as nil.
func readString(d *jx.Decoder) ([]byte, error) {
	if d.Next() == jx.Null {
		return nil, d.Null()
	}
	return d.StrBytes()
}

// readHex fills dst from a hex string. Nodes write "none" as null, "" or "0x".
func readHex(d *jx.Decoder, dst []byte) (present bool, err error) {
	text, err := readString(d)
	if err != nil || len(text) == 0 || string(text) == "0x" {
		return false, err
	}
	err = hexutil.UnmarshalFixedText("this field", text, dst)
	return err == nil, err
}
