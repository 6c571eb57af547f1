package streams

import (
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/go-faster/jx"
)

// Party is an address to match, or else a list of them.
type Party struct {
	Address common.Address
	List    *ListRef
}

// Is reports whether a is the address, or is in the list.
func (p *Party) Is(a common.Address, back bool) bool {
	if p.List != nil {
		return p.List.Has(a, back)
	}
	return p.Address == a
}

func (p *Parser) party(d *jx.Decoder, at *Path) (party Party, err error) {
	if party.List, err = p.list(d, at); party.List == nil && err == nil {
		party.Address, err = Address(d, at)
	}
	return party, err
}

// Entry is an entry of a filter's addresses.
type Entry struct {
	// Keys has a bit for each key that was given, by its index. With none, the first of Parties is a bare one.
	Keys    uint8
	Parties [3]Party
}

// HasKey reports whether the key with that index was given.
func (e *Entry) HasKey(index int) bool { return e.Keys&(1<<index) != 0 }

// NamesList reports whether any of its parties is a list.
func (e *Entry) NamesList() bool {
	return slices.ContainsFunc(e.Parties[:], func(p Party) bool { return p.List != nil })
}

// Entry reads a bare party, or an object with one or more of keys.
func (p *Parser) Entry(d *jx.Decoder, at *Path, keys []string) (e Entry, err error) {
	if d.Next() == jx.String {
		e.Parties[0], err = p.party(d, at)
		return e, err
	}
	allButLast, last := keys[:len(keys)-1], keys[len(keys)-1]
	if d.Next() != jx.Object {
		return e, Mistyped(d, at, "an address, or an object with "+strings.Join(allButLast, ", ")+" or "+last)
	}
	at = at.AsEntry()
	_, err = Object(d, at, keys, func(at *Path) (err error) {
		i := slices.Index(keys, at.Key())
		e.Keys |= 1 << i
		e.Parties[i], err = p.party(d, at)
		return err
	})
	if err == nil && e.Keys == 0 {
		return e, Invalid(at, "want at least one of %s and %s", strings.Join(allButLast, ", "), last)
	}
	return e, err
}
