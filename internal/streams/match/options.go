package match

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-faster/jx"
)

// optionKeys are the keys that a receipt filter and a selector share.
var optionKeys = []string{"includeRemoved", "includeCursor", "cursor", "fromBlock", "finality", "progress"}

// withOptions reads an object that has its own keys and optionKeys.
func (p *parser) withOptions(d *jx.Decoder, at *path, own []string, field func(at *path) error) (met []string, err error) {
	var includeCursor *bool
	met, err = object(d, at, slices.Concat(own, optionKeys), func(at *path) (err error) {
		switch at.key {
		case "includeRemoved":
			p.request.IncludeRemoved, err = boolean(d, at)
		case "includeCursor":
			includeCursor = new(bool)
			*includeCursor, err = boolean(d, at)
		case "cursor":
			if d.Next() != jx.String {
				return mistyped(d, at, "a string")
			}
			p.start.Cursor = new(string)
			*p.start.Cursor, err = d.Str()
		case "fromBlock":
			p.start.FromBlock = new(BlockName)
			*p.start.FromBlock, err = blockName(d, at, Earliest, Safe, Finalized, Latest)
		case "finality":
			p.request.Finality, err = finality(d, at)
		case "progress":
			p.request.WantsProgress = true
			p.request.Progress, err = seconds(d, at)
		default:
			err = field(at)
		}
		return err
	})
	p.request.IncludeCursor = p.start != Start{}
	if includeCursor != nil {
		p.request.IncludeCursor = *includeCursor
	}
	return met, err
}

func seconds(d *jx.Decoder, at *path) (time.Duration, error) {
	const never = 1e9 // 31 years; much more would overflow a Duration
	n, err := number(d, at, "a number of seconds")
	return time.Duration(min(n, never) * float64(time.Second)), err
}

func finality(d *jx.Decoder, at *path) (Finality, error) {
	const want = `"latest", "safe", "finalized" or a JSON number of blocks`
	if d.Next() != jx.String {
		depth, err := wholeNumber(d, at, want)
		return Finality{Depth: depth}, err
	}
	name, _ := d.Str() // a string that can't be read is no tag either
	if tag, ok := tagNamed(name, Latest, Safe, Finalized); ok {
		return Finality{Tag: tag}, nil
	}
	return Finality{}, invalid(at, "want %s, got %s", want, Quote(name))
}

func blockName(d *jx.Decoder, at *path, tags ...Tag) (BlockName, error) {
	want := "a block number"
	for i, tag := range tags {
		if i == len(tags)-1 {
			want += " or "
		} else {
			want += ", "
		}
		want += strconv.Quote(tag.String())
	}
	if d.Next() != jx.String {
		n, err := wholeNumber(d, at, want)
		return BlockName{Number: n, Tag: Numbered}, err
	}
	name, _ := d.Str() // a string that can't be read is no tag or number either
	if tag, ok := tagNamed(name, tags...); ok {
		return BlockName{Tag: tag}, nil
	}
	if digits, err := cutHex(name, at); err == nil && len(digits) <= maxDigits {
		if n, err := strconv.ParseUint(digits, 16, 53); err == nil {
			return BlockName{Number: n, Tag: Numbered}, nil
		}
	}
	return BlockName{}, invalid(at, "want %s, got %s", want, Quote(name))
}

func tagNamed(name string, among ...Tag) (Tag, bool) {
	i := slices.IndexFunc(among, func(t Tag) bool { return strings.EqualFold(t.String(), name) })
	return among[max(i, 0)], i >= 0
}
