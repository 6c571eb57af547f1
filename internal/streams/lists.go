package streams

import (
	"regexp"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/api"
)

// List is a set of addresses that the server keeps, as it is at each moment. Package lists documents the methods.
type List interface {
	ID() uint64
	Revision() uint64
	Deleted() bool
	Has(a common.Address, lately bool) bool
	HasAny(addresses []common.Address, lately bool) bool
}

// ListRef is a place where a filter names a list. Whoever knows the client sets its List, before the filter is used.
type ListRef struct {
	Name string
	List
}

// Lists are some of the lists that a filter names.
type Lists []*ListRef

// Have reports whether a is in any of them. On a walk back, so are those that were lately removed.
func (lists Lists) Have(a common.Address, back bool) bool {
	for _, l := range lists {
		if l.Has(a, back) {
			return true
		}
	}
	return false
}

// Check returns the error for a subscriber one of whose lists has been deleted, or nil.
func (lists Lists) Check() error {
	if i := slices.IndexFunc(lists, (*ListRef).Deleted); i >= 0 {
		return ListNotFound(lists[i].Name)
	}
	return nil
}

// ListNotFound returns the error for a list that the client doesn't have, whoever else may.
func ListNotFound(name string) error { return api.Errorf(api.CodeNotFound, "list not found: %q", name) }

// ListNameRule says in words what IsListName takes.
const ListNameRule = `1 to 64 of a-z, 0-9, ".", "_" and "-"`

var listName = regexp.MustCompile(`^[a-z0-9._-]{1,64}$`)

// IsListName reports whether a list may have that name.
func IsListName(name string) bool { return listName.MatchString(name) }

// CheckListName returns the error for what can't be a list's name, or nil.
func CheckListName(at *Path, name string) error {
	if !IsListName(name) {
		return Invalid(at, "want a list's name, which is %s; got %s", ListNameRule, Quote(name))
	}
	return nil
}

// maxListRefs bounds what one item can cost to match, since it is looked up in each.
const maxListRefs = 100

// list reads a list's name with its prefix. If anything else comes next, it reads nothing and returns nil.
func (p *Parser) list(d *jx.Decoder, at *Path) (*ListRef, error) {
	var name string
	var found bool
	_ = d.Capture(func(d *jx.Decoder) error { // what can't be read is for the caller to report
		if text, err := d.StrBytes(); err == nil && len(text) > 0 && text[0] != '0' {
			name, found = strings.CutPrefix(string(text), api.ListPrefix)
		}
		return nil
	})
	if !found {
		return nil, nil
	}
	if err := CheckListName(at, name); err != nil {
		return nil, err
	}
	if len(p.Request.Lists) == maxListRefs {
		return nil, Invalid(at, "a filter may name lists in at most %d places", maxListRefs)
	}
	ref := &ListRef{Name: name}
	p.Request.Lists = append(p.Request.Lists, ref)
	return ref, d.Skip()
}

// ValuesOrLists is ListOf where a list may stand for a value.
func ValuesOrLists[T any](p *Parser, d *jx.Decoder, at *Path, read func(*jx.Decoder, *Path) (T, error)) (values []T, lists Lists, err error) {
	values = []T{}
	err = p.List(d, at, func(at *Path) error {
		if list, err := p.list(d, at); list != nil || err != nil {
			lists = append(lists, list)
			return err
		}
		value, err := read(d, at)
		values = append(values, value)
		return err
	})
	return values, lists, err
}
