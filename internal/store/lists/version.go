package lists

import (
	"cmp"
	"slices"
	"time"
)

// Version is a version vector: it says which edits some lists have had. It has a stamp for each
// server that has made any, in the order of their writers. It is never modified.
type Version []Stamp

// Stamp names a writer's last edit.
type Stamp struct {
	// Writer is random, and stays with a registry.
	Writer uint64
	// Serial rises with each edit. It starts from the time, so that one that was lost is not used again.
	Serial uint64
}

func (v Version) find(writer uint64) (int, bool) {
	return slices.BinarySearchFunc(v, writer, func(s Stamp, writer uint64) int { return cmp.Compare(s.Writer, writer) })
}

func (v Version) serial(writer uint64) uint64 {
	if i, found := v.find(writer); found {
		return v[i].Serial
	}
	return 0
}

// Equal reports whether two have had the same edits.
func (v Version) Equal(other Version) bool { return slices.Equal(v, other) }

// Covers reports whether v has had every edit that other has.
func (v Version) Covers(other Version) bool {
	return !slices.ContainsFunc(other, func(s Stamp) bool { return v.serial(s.Writer) < s.Serial })
}

// with returns the version that has had those edits too.
func (v Version) with(stamps ...Stamp) Version {
	v = slices.Clone(v)
	for _, s := range stamps {
		if i, found := v.find(s.Writer); found {
			v[i].Serial = max(v[i].Serial, s.Serial)
		} else {
			v = slices.Insert(v, i, s)
		}
	}
	return v
}

// next returns the version after an edit by writer.
func (v Version) next(writer uint64) Version {
	return v.with(Stamp{writer, max(v.serial(writer)+1, uint64(time.Now().UnixNano()))})
}
