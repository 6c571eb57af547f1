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
	// values are what slots' keys were hashed from. The first anywhere of them count in
	// every contract, and the rest only in accounts. Each part is a valueSet.
	values   [][]byte
	anywhere int32
	fields   fieldSet // with Storage, every slot
}

// sortValues makes the two parts of values. An address that is both a key and an account is followed into every contract.
func (f *filter) sortValues() {
	f.values = streams.SortedSet(f.values, bytes.Compare)
	var rest [][]byte
	for _, value := range f.values {
		if f.accounts == nil || len(value) == common.AddressLength && streams.HasAddress(f.accounts, common.Address(value)) {
			f.values[f.anywhere] = value
			f.anywhere++
		} else {
			rest = append(rest, value)
		}
	}
	copy(f.values[f.anywhere:], rest)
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
		if f.accounts, f.accountLists, err = streams.ValuesOrLists(p, accounts, at, streams.Address); err != nil {
			return nil, err
		}
		if len(f.accounts)+len(f.accountLists) == 0 {
			return nil, streams.Invalid(at, "the list is empty, and would match nothing; pass null for all accounts")
		}
		f.accounts = streams.SortedSet(f.accounts, common.Address.Cmp)
	}
	f.sortValues()
	for _, value := range f.values {
		p.Request.Entries += int32((len(value) - 1) / (2 * common.HashLength)) // it takes the memory of several
	}
	needs, optional := f.needs()
	p.Request.Needs, p.Request.Optional = p.Request.Needs|needs|optional, optional
	switch {
	case len(p.Request.Lists) > 0:
		return f, nil
	case f.fields == allFields && f.accounts == nil && len(f.values) == 0:
		return nil, nil
	}
	return f.filter, nil
}

// needs returns the parts of derived data that the filter asks for, and those that it merely covers.
func (f *listFilter) needs() (named, optional chain.Parts) {
	if len(f.values)+len(f.keyLists) > 0 {
		named |= chain.Preimages
	}
	if f.fields.has(chain.Balance) { // anyone may be a miner
		optional |= chain.MiningRewards
	}
	switch {
	case !f.followsStorage(): // no key selects a system contract's slots, which are not hashed
	case slices.ContainsFunc(chain.SystemContracts, f.namesAccount):
		named |= chain.SystemCalls
	case f.accounts == nil, len(f.accountLists) > 0:
		optional |= chain.SystemCalls
	}
	return named, optional
}

func (f *filter) namesAccount(a common.Address) bool { return streams.HasAddress(f.accounts, a) }

func parseSelector(p *streams.Parser, d *jx.Decoder) (*listFilter, error) {
	f, at, chosen := &listFilter{filter: new(filter)}, streams.Named("selector"), false
	_, err := p.ObjectWithOptions(d, at, selectorKeys, func(at *streams.Path) (err error) {
		chosen = true
		switch at.Key() {
		case "storageSlots":
			f.slots, err = streams.ListOf(p, d, at, slot)
		case "preKeccak256StorageKey":
			f.values, f.keyLists, err = streams.ValuesOrLists(p, d, at, preimageValue)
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
	case f.fields == 0 && len(f.slots)+len(f.values)+len(f.keyLists) == 0:
		return nil, streams.Invalid(at, "selects nothing; set a field to true or list a slot or a key, or pass {} for everything")
	}
	f.slots = streams.SortedSet(f.slots, common.Hash.Cmp)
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

func (f *filter) Match(c *chain.Change, _ bool) bool {
	return f.matches(c, f.accounts == nil || f.namesAccount(c.Address))
}

// matches is told whether the change is of one of the filter's accounts.
func (f *filter) matches(c *chain.Change, inScope bool) bool {
	switch {
	case inScope && f.fields.has(c.Field):
		return true
	case c.Field != chain.Storage:
		return inScope && c.Destroyed && f.followsStorage()
	case inScope && streams.HasHash(f.slots, c.Slot):
		return true
	}
	return valueSet(f.values[:f.anywhere]).matches(c.Preimages) || inScope && valueSet(f.values[f.anywhere:]).matches(c.Preimages)
}

// followsStorage reports whether the filter must hear that an account's storage is gone.
func (f *filter) followsStorage() bool { return f.fields.has(chain.Storage) || len(f.slots) > 0 }
