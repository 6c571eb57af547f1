package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// compare runs the fan-out rows on this tree's ethpush and on other builds. They
// take turns, so that a machine whose speed drifts treats all alike.
func (b *bench) compare() {
	if len(b.others) == 0 {
		return
	}
	programs, ours := append([]string{b.ethpush}, b.others...), b.ethpush
	defer func() { b.ethpush = ours }()
	for _, s := range []scenario{firehose(), wallets(b.sample())} {
		for _, name := range []string{ethpushRow, cursorsRow} {
			if !b.rows.MatchString(s.name + " " + name) {
				continue
			}
			runs := make([][]figures, len(programs))
			for round := range b.rounds {
				for turn := range programs {
					i := (round + turn) % len(programs) // so that none is always first
					b.ethpush = programs[i]
					runs[i] = append(runs[i], b.runScenario(s, name))
				}
			}
			table(fmt.Sprintf("%s, %s: median and range of %d runs", s.name, name, b.rounds), "Program", "CPU a block", "Last delivery", "Memory less mapped files")
			for i, label := range append([]string{"this tree"}, b.others...) {
				row(label,
					spread(runs[i], ms, func(f figures) time.Duration { return f.cpu[0] }),
					spread(runs[i], ms, func(f figures) time.Duration { return f.last }),
					spread(runs[i], mb, func(f figures) float64 { return f.own }))
			}
		}
	}
}

func spread[T cmp.Ordered](runs []figures, show func(T) string, of func(figures) T) string {
	values := make([]T, len(runs))
	for i, f := range runs {
		values[i] = of(f)
	}
	return fmt.Sprintf("%s (%s to %s)", show(median(values)), show(slices.Min(values)), show(slices.Max(values)))
}
