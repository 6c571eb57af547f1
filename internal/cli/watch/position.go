package watch

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const positionVersion = 1

// position says where each stream goes on. Its JSON is the format of a cursor file.
type position struct {
	Version int `json:"version"`
	// Cursors has a key for each stream of the mode, which is null until that stream has sent something.
	Cursors map[string]*string `json:"cursors"`
	// These are for the streams that have no cursor. A start that is yet to come has
	// none, and --since would name a later one at the next run.
	FromBlock *uint64   `json:"fromBlock,omitempty"`
	FromTime  time.Time `json:"fromTime,omitzero"`
	// Narrowed says that the run asked for less than it should, as its server had no ether transfers or no preimages.
	Narrowed bool `json:"narrowed,omitempty"`
}

func firstPosition(cfg Config) position {
	p := position{Version: positionVersion, Cursors: map[string]*string{}, FromBlock: cfg.FromBlock, FromTime: cfg.FromTime.UTC()}
	for _, name := range streamNames(cfg.Transfers) {
		p.Cursors[name] = nil
	}
	return p
}

// streamNames returns those of a mode, sorted.
func streamNames(transfers bool) []string {
	if transfers {
		return []string{transferStream}
	}
	return []string{updateStream, receiptStream}
}

func (p position) hasStart() bool { return p.FromBlock != nil || !p.FromTime.IsZero() }

// parsePosition leaves the cursors themselves for the server to check.
func parsePosition(data []byte, transfers bool) (p position, _ error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err == nil {
		err = json.Unmarshal(data, &p)
	}
	names, cursors := slices.Sorted(maps.Keys(p.Cursors)), slices.Collect(maps.Values(p.Cursors))
	cursors = slices.DeleteFunc(cursors, func(cursor *string) bool { return cursor == nil })
	switch {
	case p.Version > positionVersion:
		return p, fmt.Errorf("it has version %d, and this ethpush reads up to %d; use a newer ethpush", p.Version, positionVersion)
	case len(data) == 0:
		err = errors.New("it is empty")
	case err != nil:
	case p.Version < 1:
		err = errors.New("it has no version")
	case slices.Equal(names, streamNames(!transfers)):
		return p, fmt.Errorf("it was made %s --transfers; do the same again, or name another file", map[bool]string{true: "without", false: "with"}[transfers])
	case !slices.Equal(names, streamNames(transfers)):
		err = fmt.Errorf("it has cursors for %q, in place of %q", names, streamNames(transfers))
	case len(cursors) == 0 && !p.hasStart(), slices.ContainsFunc(cursors, func(cursor *string) bool { return *cursor == "" }):
		err = errors.New("a cursor is blank")
	}
	if err != nil {
		return p, fmt.Errorf("it is damaged, or not a cursor file: %w; to start again, delete it and give --from-block or --since", err)
	}
	return p, nil
}
