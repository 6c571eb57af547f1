package probe

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/replay"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/ingest/trace"
)

// ModeAuto is the value of --account-source that leaves the choice to Choose.
const ModeAuto = "auto"

// sources lists them all, best first.
var sources = []struct {
	name string
	// offer is told whether --account-source has named the source.
	offer func(r *Report, named bool) offer
}{
	{replay.Name, (*Report).offerReplay},
	{trace.Name, (*Report).offerTrace},
}

// offer is a source as it would be on one node.
type offer struct {
	// source is nil if it can't work.
	source source.Source
	// reason says why not, or else how it works and what would add to it.
	reason string
}

// Choice is the sources for one node.
type Choice struct {
	// Info describes the first of Sources, or says why there is none.
	Info chain.SourceInfo
	// Sources are the first choice and then its fallbacks.
	Sources []source.Source
	// Final says that the node has all that is of use, so that probing it again can gain nothing.
	Final bool
}

// Off is the choice of a server that was told to have no source.
var Off = off("the server runs with --account-source off; auto would provide account updates and ether transfers")

func off(reason string) Choice {
	return Choice{Info: chain.SourceInfo{Name: chain.SourceOff, Reason: reason}}
}

// Modes returns the values of --account-source.
func Modes() []string {
	modes := []string{ModeAuto}
	for _, s := range sources {
		modes = append(modes, s.name)
	}
	return append(modes, chain.SourceOff)
}

// Choose returns the source that mode asks for, with each later one that can
// work as a fallback, or an error that says why it can't work on this upstream.
// ModeAuto, or "", never fails: at worst its choice is "off".
func (r *Report) Choose(mode string) (choice Choice, err error) {
	mode = cmp.Or(mode, ModeAuto)
	if modes := Modes(); !slices.Contains(modes, mode) {
		return Choice{}, fmt.Errorf("--account-source %q: want %s or %s", mode, strings.Join(modes[:len(modes)-1], ", "), modes[len(modes)-1])
	}
	if mode == chain.SourceOff {
		return Off, nil
	}
	for _, s := range sources {
		named, first := s.name == mode, len(choice.Sources) == 0
		if first && !named && mode != ModeAuto {
			continue
		}
		o := offer{reason: r.lacksState()}
		if r.StateReads {
			o = s.offer(r, named)
		}
		switch {
		case o.source == nil && named:
			return Choice{}, fmt.Errorf("--account-source %s cannot work: %s", mode, o.reason)
		case o.source == nil:
			continue
		case first:
			lacks := o.source.Lacks()
			choice.Info = chain.SourceInfo{
				Name: s.name, Reason: o.reason, Preimages: !lacks.Overlaps(chain.Preimages), SystemCalls: !lacks.Overlaps(chain.SystemCalls),
			}
		}
		choice.Sources = append(choice.Sources, o.source)
	}
	if len(choice.Sources) == 0 {
		return off(r.whyNoSource()), nil
	}
	choice.Final = choice.Info.Preimages && r.Diffs && r.CallTracer
	return choice, nil
}
