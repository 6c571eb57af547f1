package guarantee

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ethpush/ethpush/internal/testkit"
)

// Check checks every guarantee that one history can show, which is all but Isolated and Balanced.
func Check(oracle *testkit.Oracle, h History) error { return NewChecker(oracle, h.Query).All(h) }

// All is Check. Its error names the first guarantee that is broken.
func (c *Checker) All(h History) error {
	for _, guarantee := range []struct {
		name  string
		check func(History) error
	}{{"Exact", c.itemsAreTheNodes}, {"Once", c.Once}, {"Ordered", c.Ordered}, {"Complete", c.Complete}, {"Resumable", c.Resumable}, {"Exact", c.Exact}} {
		if err := guarantee.check(h); err != nil {
			return fmt.Errorf("%s is broken for %s: %w", guarantee.name, h.Query, err)
		}
	}
	return nil
}

// Complete checks that no match on the client's path is missing: none before
// an item, none before a marker, and none before End unless an error was given.
func (c *Checker) Complete(h History) error {
	at, err := c.walk(h, c.noGap)
	if err != nil || h.Err != nil || h.End == [32]byte{} {
		return err
	}
	end, err := c.block(h.End)
	if err != nil {
		return err
	}
	return c.reached(end.last, at)
}

func (c *Checker) noGap(m move) error {
	switch {
	case m.Marker:
		return c.reached(m.place, m.before)
	case m.Removed:
		if m.place != m.before && m.place.within(m.before) {
			return fmt.Errorf("the removal of %s was skipped", m.before)
		}
	case !m.place.previous.within(m.before):
		return fmt.Errorf("%s was skipped", m.place.previous)
	}
	return nil
}

func (c *Checker) reached(want, at *place) error {
	if !want.within(at) {
		return fmt.Errorf("%s never came", want)
	}
	if want != at && !c.query.NoRemoved {
		return fmt.Errorf("the removal of %s never came", at)
	}
	return nil
}

// Ordered checks that items go forwards in chain order and back in the exact
// reverse, and that a branch is taken back before another is sent.
func (c *Checker) Ordered(h History) error {
	_, err := c.walk(h, c.inOrder)
	return err
}

func (c *Checker) inOrder(m move) error {
	switch {
	case m.Marker:
	case m.Removed:
		if m.place != m.before {
			return fmt.Errorf("%s is removed, but the last that the client holds is %s", m.place, m.before)
		}
	case m.before.within(m.place.previous):
	case c.query.NoRemoved && m.place.index == 0:
		// A silent walk back, which ends between two blocks.
	default:
		return fmt.Errorf("%s comes after %s", m.place, m.before)
	}
	return nil
}

// Once checks that the sending and the removal of each item alternate. All
// that lies before the start counts as sent. It promises nothing without includeRemoved.
func (c *Checker) Once(h History) error {
	if c.query.NoRemoved {
		return nil
	}
	start, err := c.block(h.Start)
	if err != nil {
		return err
	}
	held := map[*place]bool{}
	for p := start.last; p != nil; p = p.previous {
		held[p] = true
	}
	_, err = c.walk(h, func(m move) error {
		switch {
		case m.Marker:
		case m.Removed && !held[m.place]:
			return fmt.Errorf("%s is removed, but the client doesn't hold it", m.place)
		case !m.Removed && held[m.place]:
			return fmt.Errorf("%s is sent, but the client already holds it", m.place)
		default:
			held[m.place] = !m.Removed
		}
		return nil
	})
	return err
}

func (c *Checker) itemsAreTheNodes(h History) error {
	_, err := c.walk(h, func(move) error { return nil })
	return err
}

// Exact checks that each item is the node's, field for field. If the history
// has all account updates, it also applies them to the starting state, and
// checks the state root at End and at a spread of the markers.
func (c *Checker) Exact(h History) error {
	if err := c.itemsAreTheNodes(h); err != nil || !c.query.WholeState() || c.query.NoRemoved || c.oracle.Traced {
		return err
	}
	mirror, err := c.oracle.Mirror(c.oracle.Block(h.Start))
	if err != nil {
		return err
	}
	const roots = 100 // a root takes a pass over all accounts
	next := 0
	for i, it := range h.Items {
		err := mirror.Apply(it)
		if it.Marker && i >= next {
			err, next = mirror.Check(c.oracle.Block(it.Block)), i+len(h.Items)/roots
		}
		if err != nil {
			return fmt.Errorf("item %d of %d: %w", i, len(h.Items), err)
		}
	}
	if end := c.oracle.Block(h.End); end != nil && h.Err == nil {
		return mirror.Check(end)
	}
	return nil
}

// Resumable checks that every item had a cursor, that no cursor was refused,
// and that after each resumption the stream went on from just that place.
func (c *Checker) Resumable(h History) error {
	if h.Err != nil {
		return fmt.Errorf("the client could not go on after %d items: %w", len(h.Items), h.Err)
	}
	justResumed := false // a marker says nothing of the place within a block, so this lasts to the first other item
	_, err := c.walk(h, func(m move) error {
		if m.Cursor == "" {
			return errors.New("it has no cursor")
		}
		if _, resumed := slices.BinarySearch(h.Resumes, m.index); !resumed && !justResumed {
			return nil
		}
		justResumed = m.Marker
		if err := errors.Join(c.inOrder(m), c.noGap(m)); err != nil {
			return fmt.Errorf("after resuming: %w", err)
		}
		return nil
	})
	return err
}
