package chain

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/common"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/testkit/mainnet"
	"github.com/ethpush/ethpush/internal/testkit/shareddata"
)

// jxReceipts is Elements and ParseReceipt on jx: the scanner's baseline, and its
// second opinion. jx doesn't say where a value lies, so each receipt and each
// log takes one pass to be cut out and another to be read.
func jxReceipts(list []byte) (receipts []Receipt, err error) {
	err = jx.DecodeBytes(list).Arr(func(d *jx.Decoder) error {
		raw, err := d.Raw()
		if err != nil {
			return err
		}
		r, err := jxReceipt(raw)
		receipts = append(receipts, r)
		return err
	})
	return receipts, err
}

func jxReceipt(raw []byte) (Receipt, error) {
	r := Receipt{JSON: bytes.Trim(raw, jsonSpace)}
	if !utf8.Valid(r.JSON) {
		return r, errors.New("receipt is not UTF-8")
	}
	var (
		created            common.Address
		hasHash, hasCreate bool
	)
	err := jx.DecodeBytes(raw).ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "transactionHash":
			hasHash, err = jxHex(d, r.TxHash[:])
		case "blockHash":
			_, err = jxHex(d, r.BlockHash[:])
		case "from":
			r.HasFrom, err = jxHex(d, r.From[:])
		case "to":
			r.HasTo, err = jxHex(d, r.To[:])
		case "contractAddress":
			hasCreate, err = jxHex(d, created[:])
		case "logsBloom":
			r.BloomHex, err = jxString(d)
		case "logs":
			r.Logs, err = jxList(d, 2, jxLog)
		default:
			err = d.Skip()
		}
		return err
	})
	if err == nil && !hasHash {
		err = errors.New("receipt has no transactionHash")
	}
	if !r.HasTo && hasCreate {
		r.To, r.HasTo = created, true
	}
	return r, err
}

func jxLog(d *jx.Decoder, l *Log) error {
	raw, err := d.Raw()
	if err != nil {
		return err
	}
	l.JSON = bytes.TrimLeft(raw, jsonSpace)
	return jx.DecodeBytes(raw).ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "address":
			_, err = jxHex(d, l.Address[:])
		case "topics":
			l.Topics, err = jxList(d, 3, func(d *jx.Decoder, topic *common.Hash) error {
				_, err := jxHex(d, topic[:])
				return err
			})
		default:
			err = d.Skip()
		}
		return err
	})
}

func jxList[T any](d *jx.Decoder, usually int, read func(*jx.Decoder, *T) error) (list []T, err error) {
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

func jxString(d *jx.Decoder) ([]byte, error) {
	if d.Next() == jx.Null {
		return nil, d.Null()
	}
	return d.StrBytes()
}

func jxHex(d *jx.Decoder, dst []byte) (bool, error) {
	text, err := jxString(d)
	if err != nil {
		return false, err
	}
	return decodeHex(text, dst)
}

func scanReceipts(list []byte) (receipts []Receipt, err error) {
	for r, err := range ParseReceipts(list) {
		if err != nil {
			return nil, err
		}
		receipts = append(receipts, r)
	}
	return receipts, nil
}

// BenchmarkScanner splits and parses the receipts of the recorded mainnet blocks,
// with the scanner and with jx, which must agree. The two alternate, and each
// block's fastest run counts, so that a busy machine slows neither.
func BenchmarkScanner(b *testing.B) {
	blocks, err := mainnet.LoadAll(shareddata.Path(b, "mainnet"))
	if err != nil {
		b.Fatal(err)
	}
	lists, count, size := make([][]byte, len(blocks)), 0, 0
	for i, block := range blocks {
		if lists[i], err = json.Marshal(block.Receipts); err != nil {
			b.Fatal(err)
		}
		got, err := scanReceipts(lists[i])
		want, wantErr := jxReceipts(lists[i])
		if err != nil || wantErr != nil || len(got) != len(block.Receipts) || !reflect.DeepEqual(got, want) {
			b.Fatalf("block %d: the scanner (%v) and jx (%v) differ", block.Number(), err, wantErr)
		}
		count, size = count+len(got), size+len(lists[i])
	}
	fastest := make([][2]time.Duration, len(lists))
	for round := 0; b.Loop(); round++ {
		for i, list := range lists {
			for which, parse := range []func([]byte) ([]Receipt, error){scanReceipts, jxReceipts} {
				start := time.Now()
				_, _ = parse(list) // checked above
				if took := time.Since(start); round == 0 || took < fastest[i][which] {
					fastest[i][which] = took
				}
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(size)/float64(count), "bytes/receipt")
	for which, name := range []string{"scanner", "jx"} {
		var total time.Duration
		for _, times := range fastest {
			total += times[which]
		}
		b.ReportMetric(total.Seconds()*1000*200/float64(count), name+"-ms/200-receipts")
	}
}
