package main

import (
	"bytes"
	"fmt"
	"html"
	"os"
	"strings"
)

// drawChart draws the medians: a panel of bars for each scenario and measure. Each panel is to
// scale from zero. The colours read on both light and dark pages.
func drawChart(path string, all []comparison) {
	const (
		labels, panel, bars = 92, 270, 190
		line, heading       = 22, 58
		scenarioHeight      = heading + 3*line + 18
	)
	rows := []struct{ name, colour string }{{gethRow, "#9aa3ad"}, {ethpushRow, "#2f81f7"}, {bareRow, "#3fb950"}}
	measures := []struct {
		measure
		rows int
	}{
		{cpuPerBlock, 3},
		{lastDelivery, 3},
		{residentMemory, 2},
	}
	var svg bytes.Buffer
	text := func(x, y int, style, content string) {
		fmt.Fprintln(&svg, strings.TrimSpace(fmt.Sprintf(`<text x="%d" y="%d" %s`, x, y, style))+">"+html.EscapeString(content)+"</text>")
	}
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#768390">`+"\n",
		labels+len(measures)*panel, len(all)*scenarioHeight)
	for i, c := range all {
		top := i * scenarioHeight
		text(0, top+20, `font-size="15" font-weight="bold"`, c.name+": "+c.about)
		for k, r := range rows {
			text(0, top+heading+k*line+13, "", r.name)
		}
		for j, m := range measures {
			left, most := labels+j*panel, 0.0
			text(left, top+heading-10, `font-weight="bold"`, m.name)
			for _, r := range rows[:m.rows] {
				most = max(most, median(m.values(c.rows[r.name])))
			}
			for k, r := range rows[:m.rows] {
				value, y := median(m.values(c.rows[r.name])), top+heading+k*line
				width := max(1, int(bars*value/most))
				fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%d" height="17" rx="2" fill="%s"/>`+"\n", left, y, width, r.colour)
				text(left+width+6, y+13, "", fmt.Sprintf("%.0f %s", value, m.unit))
			}
		}
	}
	svg.WriteString("</svg>\n")
	check(os.WriteFile(path, svg.Bytes(), 0o644))
}
