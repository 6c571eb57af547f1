package accounts

import (
	"bytes"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
)

// maxInput is the longest KECCAK256 input that is kept as a preimage.
const maxInput = 256

// filter selects account changes.
type filter struct {
	accounts []common.Address // sorted; nil for all
	slots    []common.Hash    // sorted
	values   [][]byte         // sorted; what slots' keys were hashed from
	fields   fieldSet         // with Storage, every slot
}

type fieldSet uint8

const allFields fieldSet = 1<<chain.Nonce | 1<<chain.Balance | 1<<chain.Code | 1<<chain.Storage

func (s fieldSet) has(f chain.Field) bool { return s&(1<<f) != 0 }

var (
	selectorKeys = []string{"nonce", "balance", "code", "storage", "storageSlots", "preKeccak256StorageKey"}
	fieldsByKey  = map[string]chain.Field{"nonce": chain.Nonce, "balance": chain.Balance, "code": chain.Code, "storage": chain.Storage}
)

func (definition) ParseFilter(p *streams.Parser, params []*jx.Decoder) (streams.Filter[chain.Change], error) {
	p.Request.Form.Set(streams.IncludeRemoved, true)
	f, err := parseSelector(p, params[0])
	if err != nil {
		return nil, err
	}
	if accounts := params[1]; accounts.Next() != jx.Null {
		at := streams.Named("accounts")
		list, err := streams.ListOf(p, accounts, at, streams.Address)
		if err != nil {
			return nil, err
		}
		if len(list) == 0 {
			return nil, streams.Invalid(at, "the list is empty, and would match nothing; pass null for all accounts")
		}
		f.accounts = streams.SortedSet(list, common.Address.Cmp)
	}
	needs, optional := f.needs()
	p.Request.Needs, p.Request.Optional = p.Request.Needs|needs|optional, optional
	if f.fields == allFields && f.accounts == nil && len(f.values) == 0 {
		return nil, nil
	}
	return f, nil
}

// needs returns the parts of derived data that the filter asks for, and those that it merely covers.
func (f *filter) needs() (named, optional chain.Parts) {
	if len(f.values) > 0 {
		named |= chain.Preimages
	}
	if f.fields.has(chain.Balance) { // anyone may be a miner
		optional |= chain.MiningRewards
	}
	switch listed := func(contract common.Address) bool { return streams.HasAddress(f.accounts, contract) }; {
	case !f.followsStorage(): // no key selects a system contract's slots, which are not hashed
	case f.accounts == nil:
		optional |= chain.SystemCalls
	case slices.ContainsFunc(chain.SystemContracts, listed):
		named |= chain.SystemCalls
	}
	return named, optional
}

func parseSelector(p *streams.Parser, d *jx.Decoder) (*filter, error) {
	f, at, chosen := new(filter), streams.Named("selector"), false
	_, err := p.ObjectWithOptions(d, at, selectorKeys, func(at *streams.Path) (err error) {
		chosen = true
		switch at.Key() {
		case "storageSlots":
			f.slots, err = streams.ListOf(p, d, at, slot)
		case "preKeccak256StorageKey":
			f.values, err = streams.ListOf(p, d, at, preimageValue)
		default:
			var on bool
			if on, err = streams.Bool(d, at); on {
				f.fields |= 1 << fieldsByKey[at.Key()]
			}
		}
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case !chosen:
		f.fields = allFields
	case f.fields == 0 && len(f.slots)+len(f.values) == 0:
		return nil, streams.Invalid(at, "selects nothing; set a field to true or list a slot or a key, or pass {} for everything")
	}
	f.slots, f.values = streams.SortedSet(f.slots, common.Hash.Cmp), streams.SortedSet(f.values, bytes.Compare)
	return f, nil
}

func slot(d *jx.Decoder, at *streams.Path) (common.Hash, error) {
	digits, err := streams.HexDigits(d, at)
	if err == nil && (digits == "" || len(digits) > 2*common.HashLength) {
		err = streams.Invalid(at, "want 1 to 32 bytes, got %d", (len(digits)+1)/2)
	}
	return common.HexToHash(digits), err
}

func preimageValue(d *jx.Decoder, at *streams.Path) ([]byte, error) {
	digits, err := streams.HexDigits(d, at)
	switch {
	case err != nil:
		return nil, err
	case len(digits)%2 != 0:
		return nil, streams.Invalid(at, "want whole bytes, got an odd number of hex digits (%d)", len(digits))
	case len(digits) > 2*maxInput:
		return nil, streams.Invalid(at, "want at most %d bytes, got %d; longer inputs are not recorded", maxInput, len(digits)/2)
	}
	return common.Hex2Bytes(digits), nil
}

// eachValue visits every filter value that would match one of inputs, until
// visit returns true: the input itself, its aligned words, and any 20 bytes of it.
func eachValue(inputs [][]byte, visit func([]byte) bool) bool {
	for _, input := range inputs {
		if visit(input) {
			return true
		}
		for i := 0; i+common.HashLength <= len(input); i += common.HashLength {
			if visit(input[i : i+common.HashLength]) {
				return true
			}
		}
		for i := 0; i+common.AddressLength <= len(input); i++ {
			if visit(input[i : i+common.AddressLength]) {
				return true
			}
		}
	}
	return false
}

func (f *filter) Match(c *chain.Change) bool {
	inScope := f.accounts == nil || streams.HasAddress(f.accounts, c.Address)
	switch {
	case inScope && f.fields.has(c.Field):
		return true
	case c.Field != chain.Storage:
		return inScope && c.Destroyed && f.followsStorage()
	case inScope && streams.HasHash(f.slots, c.Slot):
		return true
	}
	return f.mayOccurIn(c.Preimages) && eachValue(c.Preimages, func(value []byte) bool {
		_, listed := slices.BinarySearchFunc(f.values, value, bytes.Compare)
		// An address that is both a key and an account is followed into every contract.
		return listed && (inScope || len(value) == common.AddressLength && streams.HasAddress(f.accounts, common.Address(value)))
	})
}

// mayOccurIn quickly rules out most slots for a filter that has few values.
func (f *filter) mayOccurIn(inputs [][]byte) bool {
	return len(f.values) > streams.ShortList || slices.ContainsFunc(f.values, func(value []byte) bool {
		return slices.ContainsFunc(inputs, func(input []byte) bool { return bytes.Contains(input, value) })
	})
}

// followsStorage reports whether the filter must hear that an account's storage is gone.
func (f *filter) followsStorage() bool { return f.fields.has(chain.Storage) || len(f.slots) > 0 }
