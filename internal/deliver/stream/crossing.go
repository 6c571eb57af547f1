package stream

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams/match"
)

var (
	// errPending says that the move must wait for account changes.
	errPending = errors.New("the block's changes are pending")
	// errStale says that the block went away after the move was chosen.
	errStale = errors.New("the route is out of date")
)

// crossing is a move with its block's items at hand. It encodes each
// notification once for all who cross with it, and is safe for concurrent use.
type crossing struct {
	move
	stream match.Stream
	page   page
	// changes is nil outside the account stream, and for a bare move.
	changes *chain.Derived
	// all lists every atom of the page.
	all    []int32
	marker func() []byte
	// bodies holds, by form and then by first atom, the notifications that
	// carry a whole item.
	bodies [8]atomic.Pointer[[]atomic.Pointer[[]byte]]
}

func bareCrossing(stream match.Stream, m move) *crossing {
	return &crossing{move: m, stream: stream, marker: sync.OnceValue(func() []byte { return marker(stream, m.to) })}
}

// newCrossing reads a move's block. Unless filtered is set, the page can be encoded but not matched.
func (h *Hub) newCrossing(v *journal.View, stream match.Stream, m move, filtered bool) (*crossing, error) {
	x := bareCrossing(stream, m)
	if m.bare {
		return x, nil
	}
	var err error
	if stream == match.Accounts {
		if x.changes, err = h.journal.Derived(m.block); err == nil {
			x.page = changePage{m.block, x.changes.Changes}
		}
	} else {
		read := h.journal.BlockJSON
		if filtered || m.back { // a removal marks each log
			read = h.journal.Block
		}
		var block *chain.Block
		if block, err = read(m.block); err == nil {
			x.page = blockPage(stream, block)
		}
	}
	if errors.Is(err, journal.ErrNotFound) {
		return nil, h.explainAbsence(v, stream, m)
	}
	if err != nil {
		return nil, err
	}
	x.all = make([]int32, x.page.len())
	for i := range x.all {
		x.all[i] = int32(i)
	}
	return x, nil
}

func (h *Hub) explainAbsence(v *journal.View, stream match.Stream, m move) error {
	current := h.journal.Hold() // an update that is being made counts as a change
	defer h.journal.Release()
	switch {
	case current != v:
		return errStale
	case stream == match.Accounts && m.back:
		return errPending
	default:
		return h.journal.Damaged(fmt.Errorf("it has lost a record of block %s", m.block))
	}
}

// nextGroup splits off the atoms of the next notification.
func (x *crossing) nextGroup(atoms []int32, wholeBlock bool) (group, rest []int32) {
	if wholeBlock {
		return atoms, nil
	}
	if x.back {
		i := len(atoms) - 1
		for i > 0 && x.page.together(atoms[i-1], atoms[i]) {
			i--
		}
		return atoms[i:], atoms[:i]
	}
	i := 1
	for i < len(atoms) && x.page.together(atoms[i-1], atoms[i]) {
		i++
	}
	return atoms[:i], atoms[i:]
}

// selected returns the atoms that filter matches. It doesn't modify atoms.
func (x *crossing) selected(atoms []int32, filter match.Filter) []int32 {
	if filter == nil {
		return atoms
	}
	unwanted := func(atom int32) bool { return !x.page.matches(atom, filter) }
	i := slices.IndexFunc(atoms, unwanted)
	if i < 0 {
		return atoms
	}
	kept := atoms[:i:i]
	for _, atom := range atoms[i+1:] {
		if !unwanted(atom) {
			kept = append(kept, atom)
		}
	}
	return kept
}

// past returns the position of one who has just been sent the atom's item.
func (x *crossing) past(atom int32) chain.Position {
	return chain.Position{Block: x.block, Place: chain.Place{Item: x.page.item(atom), After: !x.back}}
}

// body returns the result of the notification that carries atoms.
func (x *crossing) body(atoms []int32, form match.Form) []byte {
	if !x.isWhole(atoms, form) {
		return x.encode(atoms, form)
	}
	// Two who race here both encode, to the same bytes.
	shared := &x.bodiesOf(form)[atoms[0]]
	if body := shared.Load(); body != nil {
		return *body
	}
	body := x.encode(atoms, form)
	shared.Store(&body)
	return body
}

func (x *crossing) isWhole(atoms []int32, form match.Form) bool {
	if form.Arrays {
		return len(atoms) == len(x.all)
	}
	first, last := atoms[0], atoms[len(atoms)-1]
	return int(last-first) == len(atoms)-1 &&
		(first == 0 || !x.page.together(first-1, first)) &&
		(int(last) == len(x.all)-1 || !x.page.together(last, last+1))
}

func (x *crossing) bodiesOf(form match.Form) []atomic.Pointer[[]byte] {
	n := 0
	for bit, set := range [...]bool{form.Arrays, form.IncludeRemoved, form.IncludeCursor} {
		if set {
			n |= 1 << bit
		}
	}
	if x.bodies[n].Load() == nil {
		bodies := make([]atomic.Pointer[[]byte], len(x.all))
		x.bodies[n].CompareAndSwap(nil, &bodies)
	}
	return *x.bodies[n].Load()
}

func (x *crossing) encode(atoms []int32, form match.Form) []byte {
	var extra []byte
	if form.IncludeRemoved || form.IncludeCursor {
		extra = make([]byte, 0, 128)
	}
	if form.IncludeRemoved {
		extra = strconv.AppendBool(append(extra, `,"removed":`...), x.back)
	}
	if form.IncludeCursor {
		extra = append(AppendCursor(append(extra, `,"cursor":"`...), x.stream, x.past(atoms[0])), '"')
	}
	return x.page.encode(atoms, form, x.back, extra)
}
