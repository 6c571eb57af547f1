package chain

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/common"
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

// ParseReceipt checks that raw is a receipt in well-formed JSON, and keeps it.
// Fields that it doesn't know are left alone.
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
	d := jx.DecodeBytes(r.JSON)
	err := d.ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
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
			r.Logs, err = readLogs(d)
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
		return Receipt{}, fmt.Errorf("receipt: %w", err)
	case !errors.Is(d.Skip(), io.EOF) || r.JSON[len(r.JSON)-1] != '}':
		return Receipt{}, errors.New("receipt is followed by other text")
	case !hasHash:
		return Receipt{}, errors.New("receipt has no transactionHash")
	}
	if !r.HasTo && hasCreate {
		r.To, r.HasTo = created, true
	}
	return r, nil
}

func readLogs(d *jx.Decoder) (logs []Log, err error) {
	if d.Next() == jx.Null {
		return nil, d.Null()
	}
	var one jx.Decoder
	err = d.Arr(func(d *jx.Decoder) error {
		raw, err := d.Raw()
		if err != nil {
			return err
		}
		log := Log{JSON: bytes.TrimLeft(raw, jsonSpace)}
		one.ResetBytes(log.JSON)
		err = one.ObjBytes(log.readField)
		logs = append(logs, log)
		return err
	})
	return logs, err
}

func (l *Log) readField(d *jx.Decoder, key []byte) error {
	switch {
	case string(key) == "address":
		_, err := readHex(d, l.Address[:])
		return err
	case string(key) == "topics" && d.Next() != jx.Null:
		l.Topics = make([]common.Hash, 0, 4)
		return d.Arr(func(d *jx.Decoder) error {
			l.Topics = append(l.Topics, common.Hash{})
			_, err := readHex(d, l.Topics[len(l.Topics)-1][:])
			return err
		})
	}
	return d.Skip()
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
	s, err := readString(d)
	if err != nil || len(s) == 0 || string(s) == "0x" {
		return false, err
	}
	if len(s) != 2+2*len(dst) || s[0] != '0' || s[1] != 'x' {
		return false, fmt.Errorf("want %d bytes of hex", len(dst))
	}
	_, err = hex.Decode(dst, s[2:])
	return err == nil, err
}
