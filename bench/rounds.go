package main

import (
	"fmt"
	"log"
	"slices"
)

// chosen returns those of a table's rows that -rows selects.
func (b *bench) chosen(table string, names ...string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !b.rows.MatchString(table + " " + name) })
}

// inRounds runs each row once in each round. The rows take turns, so that a
// machine whose speed drifts treats all alike, and none is always first.
func (b *bench) inRounds(names []string, run func(name string) figures) map[string][]figures {
	runs := map[string][]figures{}
	for round := range b.rounds {
		for turn := range names {
			name := names[(round+turn)%len(names)]
			f := run(name)
			log.Printf("round %d, %s: %s of CPU a block, and %s to the last delivery", round+1, name, ms(f.cpu[0]), ms(f.last))
			runs[name] = append(runs[name], f)
		}
	}
	return runs
}

// measure is a column of a table of runs.
type measure struct {
	name, unit string
	of         func(figures) float64
}

var (
	cpuPerBlock    = measure{"CPU a block", "ms", func(f figures) float64 { return millis(f.cpu[0]) }}
	nodeCPU        = measure{"The node's CPU a block", "ms", func(f figures) float64 { return millis(f.cpu[1]) }}
	medianDelivery = measure{"Median delivery", "ms", func(f figures) float64 { return millis(f.median) }}
	lastDelivery   = measure{"Last delivery", "ms", func(f figures) float64 { return millis(f.last) }}
	residentMemory = measure{"Resident memory", "MB", func(f figures) float64 { return f.memory }}
	quietMarkers   = measure{"Quiet markers", "a run", func(f figures) float64 { return float64(f.quiet) }}
	ownMemory      = measure{"Less mapped files", "MB", func(f figures) float64 { return f.own }}
)

func (m measure) values(runs []figures) (values []float64) {
	for _, f := range runs {
		values = append(values, m.of(f))
	}
	return values
}

func (m measure) spread(runs []figures) string { return spread(m.values(runs), " "+m.unit) }

// spread gives the median, and the range if there is one.
func spread(values []float64, unit string) string {
	switch {
	case slices.Max(values) == 0:
		return "–"
	case len(values) == 1:
		return rounded(values[0]) + unit
	}
	return fmt.Sprintf("%s%s (%s to %s)", rounded(median(values)), unit, rounded(slices.Min(values)), rounded(slices.Max(values)))
}

func rounded(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

func (b *bench) tableOfRuns(title, first string, names []string, runs map[string][]figures, measures ...measure) {
	columns := []string{first}
	for _, m := range measures {
		columns = append(columns, m.name)
	}
	table(fmt.Sprintf("%s (median and range of %d runs)", title, b.rounds), columns...)
	for _, name := range names {
		cells := []string{name}
		for _, m := range measures {
			cells = append(cells, m.spread(runs[name]))
		}
		row(cells...)
	}
}

// ratioRow divides one row by another round by round, if both were run.
func ratioRow(name string, above, below []figures, measures ...measure) {
	if above == nil || below == nil {
		return
	}
	cells := []string{"**" + name + "**"}
	for _, m := range measures {
		ratios := m.values(above)
		for i, f := range below {
			ratios[i] /= m.of(f)
		}
		cells = append(cells, spread(ratios, "×"))
	}
	row(cells...)
}
