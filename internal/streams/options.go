package streams

import (
	"slices"
	"time"

	"github.com/go-faster/jx"
)

// optionKeys are the keys for resuming, finality and markers.
var optionKeys = []string{"includeRemoved", "includeCursor", "cursor", "fromBlock", "finality", "progress"}

// ObjectWithOptions is Object for a filter that takes optionKeys beside its own.
func (p *Parser) ObjectWithOptions(d *jx.Decoder, at *Path, own []string, field func(at *Path) error) (met []string, err error) {
	var includeCursor *bool
	met, err = Object(d, at, slices.Concat(own, optionKeys), func(at *Path) (err error) {
		switch at.key {
		case "includeRemoved":
			var on bool
			on, err = Bool(d, at)
			p.Request.Form.Set(IncludeRemoved, on)
		case "includeCursor":
			includeCursor = new(bool)
			*includeCursor, err = Bool(d, at)
		case "cursor":
			if d.Next() != jx.String {
				return Mistyped(d, at, "a string")
			}
			p.start.Cursor = new(string)
			*p.start.Cursor, err = d.Str()
		case "fromBlock":
			p.start.FromBlock = new(BlockName)
			*p.start.FromBlock, err = BlockNumber(d, at, Earliest, Safe, Finalized, Latest)
		case "finality":
			p.Request.Finality, err = finality(d, at)
		case "progress":
			p.Request.WantsProgress = true
			p.Request.Progress, err = seconds(d, at)
		default:
			err = field(at)
		}
		return err
	})
	if includeCursor == nil {
		includeCursor = new(p.start != Start{})
	}
	p.Request.Form.Set(IncludeCursor, *includeCursor)
	return met, err
}

// TakeLoneFromBlock is for a subscription that geth has too, where fromBlock is only a bound. Unless the
// keys that were met include another option, it takes fromBlock back from the request's start, and returns it.
func (p *Parser) TakeLoneFromBlock(met []string) (from *BlockName) {
	resumes := slices.ContainsFunc(met, func(key string) bool { return key != "fromBlock" && slices.Contains(optionKeys, key) })
	if p.Via == Pushed && !resumes {
		from, p.start.FromBlock = p.start.FromBlock, nil
		p.Request.Form.Set(IncludeCursor, false)
	}
	return from
}

func seconds(d *jx.Decoder, at *Path) (time.Duration, error) {
	const never = 1e9 // 31 years; much more would overflow a Duration
	n, err := number(d, at, "a number of seconds")
	return time.Duration(min(n, never) * float64(time.Second)), err
}

func finality(d *jx.Decoder, at *Path) (Finality, error) {
	const want = `"latest", "safe", "finalized" or a JSON number of blocks`
	if d.Next() != jx.String {
		depth, err := wholeNumber(d, at, want)
		return Finality{Depth: depth}, err
	}
	name, _ := d.Str() // a string that can't be read is no tag either
	if tag, ok := tagNamed(name, Latest, Safe, Finalized); ok {
		return Finality{Tag: tag}, nil
	}
	return Finality{}, Invalid(at, "want %s, got %s", want, Quote(name))
}
