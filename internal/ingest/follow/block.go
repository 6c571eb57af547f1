package follow

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/upstream"
)

// block is a block that is being put together.
type block struct {
	chain.Header
	headerJSON []byte // nil while only the number is known
	txs        []common.Hash
	bloom      types.Bloom
	gasUsed    uint64

	receipts []chain.Receipt // one place for each of txs, then any that the list leaves out
	covered  types.Bloom     // of the logs of the receipts so far
	lastErr  error           // why a receipt was last turned down
	asked    bool            // eth_getBlockReceipts has been tried
	singly   bool            // trying it again is no use
	whole    bool
	size     int // bytes of JSON

	elsewhere map[int]chain.Ref // by place in txs, the other block that the node says a receipt is from
	absent    bool              // the node gave no block for this number
	below     *block            // of a skipped height: the last block below it
}

func numbered(number uint64) *block {
	return &block{Header: chain.Header{Ref: chain.Ref{Number: number}}}
}

// skipped returns what the journal holds for a height above below that has no block.
func skipped(number uint64, below *block) *block {
	header := chain.Header{Ref: chain.Ref{Number: number, Hash: below.Hash}, Parent: below.Hash, Time: below.Time}
	return &block{Header: header, whole: true, below: below}
}

// lacksParent reports whether the block names no parent, though it has one.
func (b *block) lacksParent() bool { return b.Number > 0 && b.Parent == common.Hash{} }

func toChainBlocks(blocks []*block) []*chain.Block {
	done := make([]*chain.Block, len(blocks))
	for i, b := range blocks {
		done[i] = &chain.Block{Header: b.Header, HeaderJSON: b.headerJSON, Receipts: b.receipts}
	}
	return done
}

var errNull = errors.New("the node does not have it")

func (f *fetcher) readBlock(raw []byte) (*block, error) {
	b, err := parseBlock(raw)
	if err == nil && f.strict && len(b.txs) == 0 && b.gasUsed > 0 {
		return nil, errors.New("it used gas, but lists no transactions")
	}
	return b, err
}

// optionalFields are those that geth's newHeads has as null before their forks.
var optionalFields = []string{
	"baseFeePerGas", "withdrawalsRoot", "blobGasUsed", "excessBlobGas",
	"parentBeaconBlockRoot", "requestsHash", "blockAccessListHash", "slotNumber",
}

// parseBlock reads a block object, with its transactions whole or as hashes.
func parseBlock(raw []byte) (*block, error) {
	if string(raw) == "null" {
		return nil, errNull
	}
	var (
		b        = &block{}
		header   = jx.Writer{Buf: make([]byte, 0, 2048)}
		required = []string{"number", "hash", "parentHash", "timestamp", "transactions"}
		absent   = slices.Clone(optionalFields)
	)
	err := jx.DecodeBytes(compact(raw)).Obj(func(d *jx.Decoder, key string) error {
		isKey := func(name string) bool { return name == key }
		required, absent = slices.DeleteFunc(required, isKey), slices.DeleteFunc(absent, isKey)
		switch key {
		case "transactions":
			return d.Arr(b.readTransaction)
		case "uncles", "withdrawals", "size", "totalDifficulty":
			return d.Skip()
		}
		value, err := d.Raw()
		if err != nil {
			return err
		}
		header.Comma()
		header.FieldStart(key)
		header.Raw(value)
		if err := b.readField(key, value); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("not a block: %w", err)
	case len(required) > 0:
		return nil, fmt.Errorf("not a block: it has no %s", required[0])
	case b.Hash == common.Hash{} || b.Hash == b.Parent || !utf8.Valid(header.Buf):
		return nil, errors.New("not a block: its hash is zero or its parent's, or its text is not UTF-8")
	}
	for _, key := range absent {
		header.RawStr(`,"` + key + `":null`)
	}
	header.Buf[0] = '{'
	b.headerJSON = append(header.Buf, '}')
	b.size = len(b.headerJSON)
	return b, nil
}

func (b *block) readField(key string, value []byte) (err error) {
	switch key {
	case "number":
		b.Number, err = parseQuantity(value)
	case "timestamp":
		b.Time, err = parseQuantity(value)
	case "hash":
		err = b.Hash.UnmarshalJSON(value)
	case "parentHash":
		err = b.Parent.UnmarshalJSON(value)
	case "gasUsed": // this and the bloom only serve checks, which go without them
		b.gasUsed, _ = parseQuantity(value)
	case "logsBloom":
		if json.Unmarshal(value, &b.bloom) != nil {
			b.bloom = types.Bloom{}
		}
	}
	return err
}

func (b *block) readTransaction(d *jx.Decoder) error {
	raw, err := d.Raw()
	if err != nil {
		return err
	}
	if raw.Type() == jx.Object {
		var tx struct{ Hash json.RawMessage }
		if err := json.Unmarshal(raw, &tx); err != nil {
			return err
		}
		raw = jx.Raw(tx.Hash)
	}
	b.txs = append(b.txs, common.Hash{})
	return b.txs[len(b.txs)-1].UnmarshalJSON(raw)
}

// parseRef picks the number and hash out of a block or an announcement.
func parseRef(raw []byte) (ref chain.Ref, err error) {
	var number, hash jx.Raw
	err = jx.DecodeBytes(raw).ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "number":
			number, err = d.Raw()
		case "hash":
			hash, err = d.Raw()
		default:
			err = d.Skip()
		}
		return err
	})
	if err != nil {
		return ref, err
	}
	ref.Number, err = parseQuantity(bytes.TrimSpace(number))
	return ref, errors.Join(err, ref.Hash.UnmarshalJSON(bytes.TrimSpace(hash)))
}

// parseQuantity keeps to 63 bits, so that sums of block numbers and of times can't wrap.
func parseQuantity(raw []byte) (uint64, error) {
	var q upstream.Quantity
	if err := q.UnmarshalJSON(raw); err != nil {
		return 0, err
	}
	if q.BitLen() > 63 || string(raw) == "null" || string(raw) == `"0x"` {
		return 0, errors.New("want a number of up to 63 bits")
	}
	return q.Uint64(), nil
}

// compact drops the white space of a node that pretty-prints. The others pay
// only for a vectorised search.
func compact(raw []byte) []byte {
	for _, space := range []byte(" \n\t\r") {
		if bytes.IndexByte(raw, space) >= 0 {
			var out bytes.Buffer
			if json.Compact(&out, raw) == nil {
				return out.Bytes()
			}
			break
		}
	}
	return raw
}
