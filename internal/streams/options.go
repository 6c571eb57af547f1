package streams

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/go-faster/jx"
)

var (
	// optionKeys are the keys for resuming, finality and markers.
	optionKeys = []string{"includeRemoved", "includeCursor", "includeTimestamp", "cursor", "fromBlock", "fromTime", "finality", "progress"}
	readKeys   = []string{"toBlock", "limit", "wait"}
)

// ObjectWithOptions is Object for a filter that takes optionKeys beside its own, and in a read readKeys, which then come before its own.
func (p *Parser) ObjectWithOptions(d *jx.Decoder, at *Path, own []string, field func(at *Path) error) (met []string, err error) {
	var includeCursor *bool
	met, err = Object(d, at, slices.Concat(own, optionKeys, readKeys), func(at *Path) (err error) {
		switch {
		case at.key == "includeCursor":
			includeCursor = new(bool)
			*includeCursor, err = Bool(d, at)
			return err
		case slices.Contains(optionKeys, at.key):
			return p.option(d, at)
		case slices.Contains(readKeys, at.key) && p.Via == Read:
			return p.readOption(d, at)
		case slices.Contains(own, at.key):
			return field(at)
		}
		return Invalid(at, "only ethpush_read takes this key")
	})
	if includeCursor == nil {
		includeCursor = new(p.start.Cursor != nil || p.start.FromBlock != nil || p.start.FromTime != nil)
	}
	p.Request.Form.Set(IncludeCursor, *includeCursor)
	return met, cmp.Or(err, p.checkStart())
}

func (p *Parser) option(d *jx.Decoder, at *Path) (err error) {
	switch at.key {
	case "includeRemoved":
		err = p.choose(IncludeRemoved, d, at)
	case "includeTimestamp":
		err = p.choose(IncludeTimestamp, d, at)
	case "cursor":
		p.start.Cursor, err = String(d, at)
	case "fromBlock":
		p.start.FromBlock = new(BlockName)
		*p.start.FromBlock, err = AnyBlock(d, at)
	case "fromTime":
		p.start.FromTime = new(uint64)
		*p.start.FromTime, err = unixTime(d, at)
	case "finality":
		p.Request.Finality, err = finality(d, at)
	case "progress":
		p.Request.WantsProgress = true
		p.Request.Progress, err = seconds(d, at)
	}
	return err
}

func (p *Parser) choose(choice Form, d *jx.Decoder, at *Path) error {
	on, err := Bool(d, at)
	p.Request.Form.Set(choice, on)
	return err
}

func (p *Parser) readOption(d *jx.Decoder, at *Path) (err error) {
	switch at.key {
	case "toBlock":
		var to BlockName
		if to, err = AnyBlock(d, at); to.Tag != Latest { // no finality goes further than that
			p.Request.ToBlock = &to
		}
	case "limit":
		p.start.Limit, err = Limit(d, at, math.MaxInt32)
	case "wait":
		p.start.Wait, err = seconds(d, at)
	}
	return err
}

func (p *Parser) checkStart() error {
	from, to := p.start.FromBlock, p.Request.ToBlock
	switch {
	case from == nil:
	case p.start.FromTime != nil:
		return Invalid(Named("fromTime"), "can't be given beside fromBlock")
	case to != nil && to.Tag == Numbered && from.Number > to.Number && p.start.Cursor == nil:
		return Invalid(Named("fromBlock"), "is above toBlock")
	}
	return nil
}

// AnyBlock reads a block number, or any tag.
func AnyBlock(d *jx.Decoder, at *Path) (BlockName, error) {
	return BlockNumber(d, at, Earliest, Safe, Finalized, Latest)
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

// unixTime reads a time, rounded up to a second.
func unixTime(d *jx.Decoder, at *Path) (uint64, error) {
	const (
		want = `Unix seconds, or a time such as "2026-01-02T03:04:05Z"`
		// latest is in the year 5138. As milliseconds it was in 1973.
		latest = 1e11
	)
	var when float64
	if d.Next() != jx.String {
		var err error
		if when, err = number(d, at, want); err != nil {
			return 0, err
		}
	} else {
		text, _ := d.Str() // a string that can't be read is no time either
		if t, err := time.Parse(time.RFC3339, strings.ToUpper(text)); err == nil {
			return uint64(max(t.Add(time.Second-1).Unix(), 0)), nil
		}
		n, err := hexQuantity(text, at, want)
		if err != nil {
			return 0, err
		}
		when = float64(n)
	}
	if when > latest {
		return 0, Invalid(at, "want seconds, but %.0f looks like milliseconds", when)
	}
	return uint64(math.Ceil(when)), nil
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
