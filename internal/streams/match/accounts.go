package match

import (
	"bytes"
	"hash/maphash"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/chain"
)

// maxInput is the longest KECCAK256 input that is kept as a preimage.
const maxInput = 256

// AccountFilter selects account changes.
type AccountFilter struct {
	accounts []common.Address // sorted; nil for all
	slots    []common.Hash    // sorted
	values   [][]byte         // sorted; what slots' keys were hashed from
	fields   fieldSet         // with Storage, every slot
}

// NeedsPreimages reports whether filter selects slots by what their keys were hashed from.
func NeedsPreimages(filter Filter) bool {
	f, ok := filter.(*AccountFilter)
	return ok && len(f.values) > 0
}

type fieldSet uint8

const allFields fieldSet = 1<<chain.Nonce | 1<<chain.Balance | 1<<chain.Code | 1<<chain.Storage

func (s fieldSet) has(f chain.Field) bool { return s&(1<<f) != 0 }

var (
	selectorKeys = []string{"nonce", "balance", "code", "storage", "storageSlots", "preKeccak256StorageKey"}
	fieldsByKey  = map[string]chain.Field{"nonce": chain.Nonce, "balance": chain.Balance, "code": chain.Code, "storage": chain.Storage}
)

func (p *parser) accounts(selector, accounts *jx.Decoder) error {
	p.request.IncludeRemoved = true
	f, err := p.selector(selector)
	if err != nil {
		return err
	}
	if accounts.Next() != jx.Null {
		at := named("accounts")
		list, err := listOf(p, accounts, at, address)
		if err != nil {
			return err
		}
		if len(list) == 0 {
			return invalid(at, "the list is empty, and would match nothing; pass null for all accounts")
		}
		f.accounts = sortedSet(list, common.Address.Cmp)
	}
	if f.fields != allFields || f.accounts != nil || len(f.values) > 0 {
		p.request.Filter = f
	}
	return nil
}

func (p *parser) selector(d *jx.Decoder) (*AccountFilter, error) {
	f, at, chosen := new(AccountFilter), named("selector"), false
	_, err := p.withOptions(d, at, selectorKeys, func(at *path) (err error) {
		chosen = true
		switch at.key {
		case "storageSlots":
			f.slots, err = listOf(p, d, at, slot)
		case "preKeccak256StorageKey":
			f.values, err = listOf(p, d, at, preimageValue)
		default:
			var on bool
			if on, err = boolean(d, at); on {
				f.fields |= 1 << fieldsByKey[at.key]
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
		return nil, invalid(at, "selects nothing; set a field to true or list a slot or a key, or pass {} for everything")
	}
	f.slots, f.values = sortedSet(f.slots, common.Hash.Cmp), sortedSet(f.values, bytes.Compare)
	return f, nil
}

func slot(d *jx.Decoder, at *path) (common.Hash, error) {
	digits, err := hexDigits(d, at)
	if err == nil && (digits == "" || len(digits) > 2*common.HashLength) {
		err = invalid(at, "want 1 to 32 bytes, got %d", (len(digits)+1)/2)
	}
	return common.HexToHash(digits), err
}

func preimageValue(d *jx.Decoder, at *path) ([]byte, error) {
	digits, err := hexDigits(d, at)
	switch {
	case err != nil:
		return nil, err
	case len(digits)%2 != 0:
		return nil, invalid(at, "want whole bytes, got an odd number of hex digits (%d)", len(digits))
	case len(digits) > 2*maxInput:
		return nil, invalid(at, "want at most %d bytes, got %d; longer inputs are not recorded", maxInput, len(digits)/2)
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

// Match reports whether the filter selects c.
func (f *AccountFilter) Match(c *chain.Change) bool {
	inScope := f.accounts == nil || hasAddress(f.accounts, c.Address)
	switch {
	case inScope && f.fields.has(c.Field):
		return true
	case c.Field != chain.Storage:
		return inScope && c.Destroyed && f.followsStorage()
	case inScope && hasHash(f.slots, c.Slot):
		return true
	}
	return f.mayOccurIn(c.Preimages) && eachValue(c.Preimages, func(value []byte) bool {
		_, listed := slices.BinarySearchFunc(f.values, value, bytes.Compare)
		// An address that is both a key and an account is followed into every contract.
		return listed && (inScope || len(value) == common.AddressLength && hasAddress(f.accounts, common.Address(value)))
	})
}

// mayOccurIn quickly rules out most slots for a filter that has few values.
func (f *AccountFilter) mayOccurIn(inputs [][]byte) bool {
	return len(f.values) > few || slices.ContainsFunc(f.values, func(value []byte) bool {
		return slices.ContainsFunc(inputs, func(input []byte) bool { return bytes.Contains(input, value) })
	})
}

// followsStorage reports whether the filter must hear that an account's storage is gone.
func (f *AccountFilter) followsStorage() bool { return f.fields.has(chain.Storage) || len(f.slots) > 0 }

// fieldFact lumps nonce, balance and code together within one account, which
// costs a wallet one key instead of three.
func fieldFact(field chain.Field, scoped bool) fact {
	if scoped && field != chain.Storage {
		field = chain.Nonce
	}
	return fact{kind: byField, detail: uint8(field)}
}

func (f *AccountFilter) keys(yield func(Key)) {
	inScope := func(x fact) {
		if f.accounts == nil {
			yield(x.key())
		}
		for _, a := range f.accounts {
			yield(x.in(a).key())
		}
	}
	for field := chain.Nonce; field <= chain.Storage; field++ {
		if f.fields.has(field) {
			inScope(fieldFact(field, f.accounts != nil))
		}
	}
	if f.followsStorage() {
		inScope(fact{kind: byDestruction})
	}
	for _, s := range f.slots {
		// A key for each pair is exact, but two long lists have too many pairs.
		if x := (fact{kind: bySlot, word: s}); len(f.slots) == 1 || len(f.accounts) == 1 {
			inScope(x)
		} else {
			yield(x.key())
		}
	}
	for _, value := range f.values {
		yield(valueKey(value))
	}
}

func valueKey(value []byte) Key { return Key(maphash.Bytes(seed, value)) }

// ChangeKeys yields the keys under which the filters that match c are indexed.
func ChangeKeys(c *chain.Change, yield func(Key)) {
	scopedOrNot := func(x fact) {
		yield(x.key())
		yield(x.in(c.Address).key())
	}
	yield(fieldFact(c.Field, false).key())
	yield(fieldFact(c.Field, true).in(c.Address).key())
	if c.Destroyed {
		scopedOrNot(fact{kind: byDestruction})
	}
	if c.Field == chain.Storage {
		scopedOrNot(fact{kind: bySlot, word: c.Slot})
		eachValue(c.Preimages, func(value []byte) bool {
			yield(valueKey(value))
			return false
		})
	}
}
