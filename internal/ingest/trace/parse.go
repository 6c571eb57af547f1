package trace

import (
	"errors"

	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/upstream"
)

// The tracers that list what a transaction hashed.
const (
	KeccakTracer  = "keccak256PreimageTracer"
	ERC7562Tracer = "erc7562Tracer"
)

// PreimageParsers read the inputs that a transaction hashed from each tracer that lists them.
var PreimageParsers = map[string]func(*jx.Decoder) (*source.KnownHashes, error){
	KeccakTracer: func(d *jx.Decoder) (*source.KnownHashes, error) {
		known := new(source.KnownHashes)
		return known, d.ObjBytes(func(d *jx.Decoder, key []byte) error {
			if err := new(upstream.Quantity).UnmarshalText(key); err != nil {
				return err
			}
			return readInput(d, known)
		})
	},
	ERC7562Tracer: func(d *jx.Decoder) (*source.KnownHashes, error) {
		known := new(source.KnownHashes)
		return known, readFrame(d, known)
	},
}

func readInput(d *jx.Decoder, known *source.KnownHashes) error {
	input, err := query.ReadBytes(d)
	if err == nil {
		known.AddInput(input)
	}
	return err
}

var errNoFrame = errors.New("the result is not a call frame")

// readFrame reads an erc7562Tracer call frame. geth lists all of a
// transaction's inputs in the top frame, and reth each frame's own.
func readFrame(d *jx.Decoder, known *source.KnownHashes) error {
	isFrame := false
	err := query.EachField(d, func(d *jx.Decoder, key []byte) error {
		switch string(key) {
		case "keccak":
			return d.Arr(func(d *jx.Decoder) error { return readInput(d, known) })
		case "calls":
			return d.Arr(func(d *jx.Decoder) error { return readFrame(d, known) })
		case "from":
			isFrame = true
		}
		return d.Skip()
	})
	if err == nil && !isFrame {
		return errNoFrame
	}
	return err
}
