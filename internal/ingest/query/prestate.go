package query

import (
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/upstream"
)

// PrestateTracer is built into most nodes.
const PrestateTracer = "prestateTracer"

// TracedAccount is an account in a prestateTracer result. A nil field was left
// out: in a prestate that means zero, and in a diff's post it means unchanged.
type TracedAccount struct {
	Balance, Nonce *upstream.Quantity
	Code           []byte
	CodeHash       *common.Hash
	Storage        map[common.Hash]common.Hash
}

// Prestate is the accounts that a transaction read, as they were before it.
type Prestate map[common.Address]*TracedAccount

// ParsePrestate reads one transaction's result.
func ParsePrestate(d *jx.Decoder) (Prestate, error) {
	accounts := Prestate{}
	return accounts, EachField(d, func(d *jx.Decoder, key []byte) error {
		var address common.Address
		if err := address.UnmarshalText(key); err != nil {
			return err
		}
		account := new(TracedAccount)
		accounts[address] = account
		if err := EachField(d, account.readField); err != nil {
			return fmt.Errorf("account %s: %w", address, err)
		}
		return nil
	})
}

func (a *TracedAccount) readField(d *jx.Decoder, key []byte) (err error) {
	switch string(key) {
	case "balance":
		a.Balance = new(upstream.Quantity)
		return a.Balance.Decode(d)
	case "nonce":
		a.Nonce = new(upstream.Quantity)
		if err = a.Nonce.Decode(d); err == nil && !a.Nonce.IsUint64() {
			err = errors.New("the nonce exceeds 64 bits")
		}
		return err
	case "code":
		a.Code, err = ReadBytes(d)
		return err
	case "codeHash":
		var hash upstream.Quantity
		err = hash.Decode(d)
		a.CodeHash = new(hash.Hash())
		return err
	case "storage":
		a.Storage = map[common.Hash]common.Hash{}
		return EachField(d, func(d *jx.Decoder, key []byte) error {
			var slot, value upstream.Quantity
			if err := slot.UnmarshalText(key); err != nil {
				return err
			}
			err := value.Decode(d)
			a.Storage[slot.Hash()] = value.Hash()
			return err
		})
	}
	return d.Skip()
}

// HasCodeHash reports whether the tracer named code by its hash. geth gives an absent account the zero hash.
func (a *TracedAccount) HasCodeHash() bool {
	return a.CodeHash != nil && *a.CodeHash != (common.Hash{}) && *a.CodeHash != types.EmptyCodeHash
}

// Over returns base with the fields that the tracer gave. a may be nil.
func (a *TracedAccount) Over(base source.Account) source.Account {
	if a == nil {
		return base
	}
	if a.Nonce != nil {
		base.Nonce = a.Nonce.Uint64()
	}
	if a.Balance != nil {
		base.Balance = a.Balance.Int
	}
	if a.Code != nil || a.CodeHash != nil && *a.CodeHash == types.EmptyCodeHash {
		base.Code = a.Code
	}
	return base
}

// Diff is a prestateTracer result in diff mode.
type Diff struct{ Pre, Post Prestate }

// ParseDiff reads one transaction's result.
func ParseDiff(d *jx.Decoder) (result Diff, err error) {
	err = EachField(d, func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "pre":
			result.Pre, err = ParsePrestate(d)
		case "post":
			result.Post, err = ParsePrestate(d)
		default:
			err = d.Skip()
		}
		return err
	})
	if err == nil && (result.Pre == nil || result.Post == nil) {
		err = errors.New("the result is not a diff: it lacks pre or post")
	}
	return result, err
}

// Diffs asks for the diff of each of block's transactions.
func Diffs(dst *[]Diff, block *chain.Block) *Call {
	return Traces(dst, block, Tracer(PrestateTracer, "diffMode"), ParseDiff)
}
